"""Turn DocumentReferences and DiagnosticReports into rows of notes."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from longnote.corpus.fhir.attachments import Binaries, text_of
from longnote.corpus.fhir.resources import DELETED, Resource, id_in, read_resources
from longnote.corpus.settings import SourceSettings
from longnote.io.database import Database, scalar

log = logging.getLogger(__name__)

FIELDS = ("note_id", "patient_id", "encounter_id", "charttime", "storetime", "category", "text", "version")
OTHERS = ("author", "custodian")  # for --keep-column
COLUMNS = (*FIELDS, *OTHERS, "resource", "reason")


@dataclass(frozen=True)
class FhirExport:
    """FHIR files, which are read together because one may hold the text, or the deletion, of a note in another."""

    path: Path
    files: list[Path]

    def rows(self, binaries: Binaries, settings: SourceSettings) -> Iterator[list[str]]:
        """A row of `COLUMNS` for each note."""
        for path in self.files:
            yield from read_resources(path, _PARTS, partial(_row, binaries, settings))


def reconcile_resources(database: Database) -> None:
    """Settle what no row of the table `raw` can show by itself."""
    reports = "resource = 'DiagnosticReport'"
    documents = "FROM raw WHERE resource = 'DocumentReference'"
    database.execute(f"""
        -- An id is unique only among resources of one type.
        UPDATE raw SET note_id = resource || '/' || note_id WHERE {reports} AND note_id IN (SELECT note_id {documents});
        -- US Core has servers publish a report in both ways.
        UPDATE raw SET reason = 'the text of a DocumentReference' WHERE {reports} AND reason IS NULL
            AND patient_id || text_hash IN (SELECT patient_id || text_hash {documents} AND reason IS NULL)
    """)
    if undated := scalar(
        database, "SELECT count(resource) FROM raw WHERE reason IS NULL AND storetime IS NULL"
    ):
        log.warning(
            f"{undated:,} FHIR notes do not say when they were written, so they pass no cut-off in time."
        )


def _row(binaries: Binaries, settings: SourceSettings, resource: Resource) -> list[str]:
    row = dict.fromkeys(COLUMNS, "") | {
        "note_id": str(resource.get("id") or ""),
        "resource": resource["resourceType"],
    }
    if DELETED in resource:
        return list((row | {"version": "inf", "reason": "a deletion"}).values())
    parts, meta = _PARTS[resource["resourceType"]](resource), resource.get("meta") or {}
    attachments = [binaries.fill(item, resource.get("contained") or []) for item in parts.attachments]
    text, reason = text_of(attachments, settings) if attachments else (resource.get("conclusion") or "", "")
    coding = _first(parts.kind.get("coding"))
    # Never the period's start, which for a discharge summary is the admission.
    written = _first_time(
        parts.written, *(item.get("creation") for item in attachments), parts.period.get("end")
    )
    is_error = "entered-in-error" in (resource.get("status"), resource.get("docStatus"))
    row |= {
        "patient_id": id_in((resource.get("subject") or {}).get("reference"), "Patient"),
        "encounter_id": id_in(parts.encounter.get("reference"), "Encounter"),
        "charttime": _first_time(parts.period.get("start"), written),
        "storetime": written,
        "category": coding.get("display") or parts.kind.get("text") or coding.get("code") or "",
        "text": text,
        "version": meta.get("lastUpdated")
        or (number if (number := meta.get("versionId", "")).isdigit() else "0"),
        "author": _name_of(parts.author),
        "custodian": _name_of(resource.get("custodian") or {}),
        "reason": "entered in error" if is_error else reason,
    }
    return list(row.values())


@dataclass(frozen=True)
class _Parts:
    """What the two kinds of resource keep under different names."""

    attachments: list[Resource]
    kind: Resource
    encounter: Resource
    author: Resource
    period: Resource
    written: str | None


def _of_document(document: Resource) -> _Parts:
    context = document.get("context") or {}
    return _Parts(
        [content["attachment"] for content in document.get("content") or []],
        document.get("type") or {},
        _first(context.get("encounter")),
        _first(document.get("author")),
        context.get("period") or {},
        document.get("date"),
    )


def _of_report(report: Resource) -> _Parts:
    return _Parts(
        report.get("presentedForm") or [],
        report.get("code") or {},
        report.get("encounter") or {},
        _first(report.get("resultsInterpreter") or report.get("performer")),
        report.get("effectivePeriod") or {"start": report.get("effectiveDateTime")},
        report.get("issued"),
    )


_PARTS = {"DocumentReference": _of_document, "DiagnosticReport": _of_report}


def _first(items: list[Resource] | None) -> Resource:
    return items[0] if items else {}


def _first_time(*times: str | None) -> str:
    # A bare year is no date.
    return next((time for time in times if len(time or "") >= len("2000-01-01") and time), "")


def _name_of(reference: Resource) -> str:
    return reference.get("reference") or reference.get("display") or ""
