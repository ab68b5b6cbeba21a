"""`longnote find`: write which patients match each query, and every mention that was found."""

import logging
from collections.abc import Collection, Mapping

import pandas as pd
import pyarrow as pa

from longnote.commands import FOLDERS
from longnote.corpus.examples.table import KEYS
from longnote.corpus.names import NAMES
from longnote.corpus.names import find as find_column
from longnote.corpus.parts import Corpus
from longnote.corpus.queries import read_queries
from longnote.engine.on_demand import Runtime
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, open_database, scalar, write_query
from longnote.io.outputs import Summary, read_summary
from longnote.io.storage import Location
from longnote.io.workspace import writing
from longnote.reports.tables import to_csv
from longnote.tasks.find.cohorts import Cohort, Cohorts, Forms
from longnote.tasks.find.language import Language
from longnote.tasks.find.notes import charts_as_known, whole_charts
from longnote.tasks.find.scanning import Scanner, collect_mentions
from longnote.tasks.find.settings import FindSettings
from longnote.text.query import Node, Term, parse_criteria, terms_of, wanted_terms
from longnote.text.status import STATUS_LANGUAGES, Status

log = logging.getLogger(__name__)

_ONLY_QUERY = "match"


class _WithForms(Summary):
    """A summary that brings the forms to the terminal. They are words of the notes, so they are none of its items."""

    forms: Mapping[str, dict[str, Forms]] = {}


def find(settings: FindSettings) -> Summary:
    cut_off = settings.cut_off()
    root = Location.parse(settings.out)
    if Corpus.open(root / FOLDERS["ingest"]) is None:
        raise InputError(f"{root} holds no corpus. Run `longnote ingest NOTES --out {root}` first.")
    with (
        writing(settings.out, "find") as workspace,
        open_database(workspace.scratch, settings.memory_gb) as database,
    ):
        corpus = Corpus(workspace.output("ingest").folder)
        queries = _parsed_queries(settings, workspace.scratch)
        language = Language.of(corpus, settings)
        counted = _counted_statuses(settings, language)
        if settings.examples is None:
            examples = whole_charts(database, corpus, settings)
        else:
            examples = charts_as_known(database, corpus, settings, cut_off)
        _refuse_taken_names(queries, examples.columns)
        notes = scalar(database, "SELECT count(*) FROM chosen")
        if not notes:
            raise InputError(
                "No note is left to look in. Check the filters. With dates, undated notes are left out."
            )

        terms = list(dict.fromkeys(term for query in queries.values() for term in terms_of(query)))
        with Runtime(settings.cpus) as runtime:
            collect_mentions(database, Scanner(corpus, terms, language), runtime)
        cohorts = Cohorts(database, len(examples), terms, counted)
        columns = {}
        counts = {}
        for query_id, query in queries.items():
            cohort = cohorts.of(query)
            columns[query_id] = cohort.matching.astype("int8")
            counts[query_id] = _counts(cohorts, cohort, query)

        output = workspace.output("find")
        _write_patients(examples.join(pd.DataFrame(columns)), corpus.is_utc, output.draft / "patients.csv")
        _write_mentions(database, queries, terms, output.draft / "mentions.parquet")
        facts = {
            "notes": notes,
            "patients": examples["patient_id"].nunique(),
            "rows": len(examples),
            "rows_without_notes": int((~cohorts.has_notes).sum()),
            "language": language.code,
            "counted": counted,
            "queries": counts,
            "corpus_digest": (read_summary(corpus.folder) or {})["digest"],
        }
        summary = _WithForms(workspace.publish("find", settings, facts))
        if settings.forms:
            summary.forms = {
                query_id: {str(term): cohorts.forms(term) for term in terms_of(query)}
                for query_id, query in queries.items()
            }
    log.info("The patients are in %s.", output.folder / "patients.csv")
    return summary


def _parsed_queries(settings: FindSettings, scratch: Location) -> dict[str, Node]:
    if settings.queries is None:
        return {_ONLY_QUERY: parse_criteria(settings.query or "")}
    texts = read_queries(settings.queries, settings, scratch, parse_criteria)
    return {query_id: parse_criteria(text) for query_id, text in texts.items()}


def _counted_statuses(settings: FindSettings, language: Language) -> list[str]:
    counted = [status.value for status in Status if {status.value, "all"} & set(settings.status)]
    if not language.has_statuses and len(counted) < len(Status):
        doubt = "" if settings.language else " If the notes are in one of those, give it as --language."
        raise InputError(
            f"longnote can tell a finding from its denial in {', '.join(STATUS_LANGUAGES)}, and the notes are in "
            f"{language.code}.{doubt} Give --status all to count every mention, or that language's cues as --cues FILE."
        )
    return counted


def _refuse_taken_names(query_ids: Collection[str], columns: Collection[str]) -> None:
    taken = {name.casefold() for name in columns}
    for query_id in query_ids:
        if query_id.casefold() in taken or any(find_column([query_id], NAMES[key]) for key in KEYS.names):
            raise InputError(
                f"The column '{list_labels([query_id])}' of patients.csv would have two meanings. "
                "Give the query another query_id in --queries, or rename that column of --examples."
            )
        taken.add(query_id.casefold())


def _counts(cohorts: Cohorts, cohort: Cohort, query: Node) -> dict[str, int]:
    return cohort.counts() | {
        "notes": cohorts.count_notes(cohort.matching, query, cohorts.counted),
        "notes_denying": cohorts.count_notes(cohort.only_denied, query, [Status.NEGATED]),
    }


def _write_patients(rows: pd.DataFrame, is_utc: bool, file: Location) -> None:
    if "prediction_time" in rows:  # in full, so that it is read again as the same moment
        offset = "+00:00" if is_utc else ""
        rows = rows.assign(
            prediction_time=[f"{time.isoformat(' ')}{offset}" for time in rows["prediction_time"]]
        )
    file.write_bytes(to_csv(rows).encode())


def _write_mentions(database: Database, queries: dict[str, Node], terms: list[Term], file: Location) -> None:
    asked = [
        {"query_id": query_id, "term": terms.index(term), "excludes": term not in wanted_terms(query)}
        for query_id, query in queries.items()
        for term in terms_of(query)
    ]
    database.register("asked", pa.Table.from_pylist(asked))
    rows = """
        SELECT DISTINCT query_id, patient_id, note_id, note_date, start, "end", status, excludes
        FROM mentions JOIN asked USING (term) ORDER BY query_id, patient_id, note_date, note_id, start, "end"
    """
    write_query(database, rows, file)


def describe(summary: Summary) -> str:
    """The counts and the forms, for the terminal."""
    unit = "patient" if summary["settings"]["examples"] is None else "example"
    is_every_status = len(summary["counted"]) == len(Status)
    counted = "every mention" if is_every_status else f"{' and '.join(summary['counted'])} mentions"
    lines = [
        f"Looked in {_number(summary['notes'], 'note')} (language: {summary['language']}), counting {counted}."
    ]
    if summary["rows_without_notes"]:
        lines.append(
            f"A 0 goes to the {_number(summary['rows_without_notes'], unit)} without a note to look in."
        )
    for query_id, counts in summary["queries"].items():
        notes = _number(counts["notes"], "note")
        lines += ["", f"{query_id}: {counts['matching']:,} of {_number(summary['rows'], unit)}, in {notes}"]
        if Status.NEGATED not in summary["counted"]:
            notes = _number(counts["notes_denying"], "note")
            lines.append(f"  Only denied: {_number(counts['only_denied'], unit)}, in {notes}")
        if counts["only_uncounted"]:
            others = [status for status in Status if status not in (*summary["counted"], Status.NEGATED)]
            lines.append(f"  Only {' or '.join(others)}: {_number(counts['only_uncounted'], unit)}")
        if counts["excluded"]:
            lines.append(f"  Excluded by NOT: {_number(counts['excluded'], unit)}")
        for term, forms in getattr(summary, "forms", {}).get(query_id, {}).items():
            lines.append(f"  Forms of {term}: {forms}")
    # A terminal would obey control characters.
    return "\n".join("".join(filter(str.isprintable, line)) for line in lines)


def _number(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
