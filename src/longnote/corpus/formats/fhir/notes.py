"""Turn DocumentReferences and DiagnosticReports into rows of notes."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from longnote.corpus.formats.fhir.attachments import Binaries, text_of
from longnote.corpus.formats.fhir.pages import lacks_pages
from longnote.corpus.formats.fhir.references import References
from longnote.corpus.formats.fhir.resources import DELETED, Resource, Resources
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError
from longnote.io.characters import without_surrogates
from longnote.io.database import Database, scalar

log = logging.getLogger(__name__)

FIELDS = ("note_id", "patient_id", "encounter_id", "charttime", "storetime", "category", "text", "version")
OTHERS = ("author", "custodian")  # for --keep-column
COLUMNS = (*FIELDS, *OTHERS, "resource", "reason")

_AMENDED = {"amended", "corrected", "appended"}
_WITHDRAWN = {"entered-in-error": "entered in error", "cancelled": "a cancelled report"}

# An id is unique only among resources of one type.
_TYPED_IDS = """
UPDATE raw SET note_id = resource || '/' || note_id
WHERE resource = 'DiagnosticReport' AND note_id IN (SELECT note_id FROM raw WHERE resource = 'DocumentReference')
"""

# US Core has servers publish a report in both ways. A document stands for one report, the nearest in time, since a
# short text may truly recur; and only while it is itself kept.
_TWINS = """
UPDATE raw SET reason = 'the text of a DocumentReference'
WHERE resource = 'DiagnosticReport' AND reason IS NULL AND note_id || text_hash IN (
    WITH current AS (
        SELECT resource, note_id, patient_id, text_hash, reason, try_cast(left(charttime, 10) AS DATE) AS day
        FROM raw WHERE resource IS NOT NULL
        QUALIFY rank() OVER (PARTITION BY note_id ORDER BY version_number(version) DESC) = 1
    )
    SELECT first(report.note_id || text_hash ORDER BY abs(report.day - document.day), report.note_id)
    FROM (FROM current WHERE resource = 'DocumentReference' AND reason IS NULL) AS document
    JOIN (FROM current WHERE resource = 'DiagnosticReport' AND reason IS NULL) AS report
    USING (patient_id, text_hash)
    GROUP BY document.note_id
)
"""


@dataclass(frozen=True)
class FhirExport:
    """FHIR files, which are read together because one may hold the text, or the deletion, of a note in another."""

    path: Path
    files: list[Path]

    def open(self, index: sqlite3.Connection, settings: SourceSettings) -> Callable[[], Iterator[list[str]]]:
        """Check and index the export. The function that this returns yields a row of `COLUMNS` for each note."""
        resources = Resources(self.files, settings.memory_gb)
        if not settings.allow_incomplete and lacks_pages(resources):
            raise InputError(
                f"{self.path} holds only some pages of a FHIR search. Follow each Bundle's `next` link, and give the "
                "folder of all the pages. Or give --allow-incomplete to read these alone."
            )
        binaries = Binaries(resources, index)
        references = References(resources, index, settings.allow_incomplete)
        return partial(resources.read, _PARTS, partial(_row, binaries, references, settings))


def reconcile_resources(database: Database) -> None:
    """Settle what no row of the table `raw` can show by itself."""
    database.execute(_TYPED_IDS)
    database.execute(_TWINS)
    if undated := scalar(
        database, "SELECT count(resource) FROM raw WHERE reason IS NULL AND storetime IS NULL"
    ):
        log.warning(
            f"{undated:,} FHIR notes do not say when they were last written, so no prediction at a cut-off uses them."
        )


def _row(
    binaries: Binaries, references: References, settings: SourceSettings, resource: Resource
) -> list[str]:
    row = dict.fromkeys(COLUMNS, "") | {
        "note_id": str(resource.get("id") or ""),
        "resource": resource["resourceType"],
    }
    if DELETED in resource:
        if not row["note_id"] and not settings.allow_incomplete:
            raise InputError(
                f"A Bundle deletes a {row['resource']} by a search, which does not say which note is to go. "
                "Delete it by its id, or give --allow-incomplete to pass over that deletion."
            )
        return list((row | {"version": "inf", "reason": "a deletion"}).values())
    parts = _PARTS[resource["resourceType"]](resource)
    meta = resource.get("meta") or {}
    contained = resource.get("contained") or []
    attachments = [binaries.fill(item, contained) for item in parts.attachments]
    text, reason = text_of(attachments, settings)
    if not text and resource.get("conclusion"):
        text = resource["conclusion"]
        reason = ""
    coding = _first(parts.kind.get("coding"))
    # Never the period's start, which for a discharge summary is the admission.
    written = _first_time(
        parts.written, *(item.get("creation") for item in attachments), parts.period.get("end")
    )
    statuses = [resource.get("status", ""), resource.get("docStatus", "")]
    # A report's `issued` is by definition that of its present version.
    updated = meta.get("lastUpdated") or resource.get("issued")
    number = str(meta.get("versionId"))
    row |= {
        "patient_id": references.id_of(resource.get("subject") or {}, "Patient", contained),
        "encounter_id": references.id_of(parts.encounter, "Encounter", contained),
        "charttime": _first_time(parts.period.get("start"), written),
        "storetime": _available_from(written, updated, not _AMENDED.isdisjoint(statuses)),
        "category": coding.get("display") or parts.kind.get("text") or coding.get("code") or "",
        "text": text,
        "version": meta.get("lastUpdated") or (number if number.isdigit() else "0"),
        "author": _name_of(parts.author),
        "custodian": _name_of(resource.get("custodian") or {}),
        "reason": next((_WITHDRAWN[status] for status in statuses if status in _WITHDRAWN), reason),
    }
    return list(map(without_surrogates, row.values()))


def _available_from(written: str, updated: str | None, is_amended: bool) -> str:
    """When this text could first be read, as the resource writes it, with its offset. Empty if that is unknown.

    Moving to a new server also updates a resource, so that time counts only where no better one is known.
    """
    if written and not is_amended:
        return written
    if not updated:
        return ""
    try:
        return max(written or updated, updated, key=_instant)
    except ValueError:
        return updated


def _instant(time: str) -> datetime:
    moment = datetime.fromisoformat(time)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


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
