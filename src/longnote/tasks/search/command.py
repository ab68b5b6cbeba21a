"""`longnote search`: answer one query on the terminal, or a table of them in a file."""

import logging
import textwrap

import pyarrow as pa

from longnote.corpus.queries import read_queries
from longnote.errors import list_labels
from longnote.io.outputs import Summary
from longnote.io.workspace import writing
from longnote.progress import progress
from longnote.reports.tables import as_records
from longnote.tasks.search.index import HITS, Index
from longnote.tasks.search.settings import QuerySettings, SearchSettings

log = logging.getLogger(__name__)

_MARKS = {
    "negated": " [negated: it only denies the words]",
    "hypothetical": " [hypothetical: it only says what might happen]",
    "family": " [family: it only speaks of a relative]",
}


def search(settings: SearchSettings) -> Summary:
    """Find each query's patients. One query takes no lock and writes nothing."""
    index = Index.open(settings.out, model=settings.model, allow_stale=settings.allow_stale)
    options = settings.model_dump(include=set(QuerySettings.model_fields))
    if settings.query is not None:
        hits = index.search(settings.query, **options)
        return {"hits": as_records(hits), "absent_words": index.absent_words(settings.query)}
    assert settings.queries is not None
    with writing(settings.out, "search") as workspace:
        queries = read_queries(settings.queries, settings, workspace.scratch, index.parse)
        output = workspace.output("search")
        schema = HITS if settings.excerpts else HITS.remove(HITS.get_field_index("passage"))
        wordless = []
        with (
            progress("Searching", len(queries), delay=2) as advance,
            (output.draft / "hits.parquet").table_writer() as write,
        ):
            for number, (query_id, text) in enumerate(queries.items(), 1):
                hits = index.search(text, **options).assign(query_id=query_id)
                write(pa.Table.from_pandas(hits, schema, preserve_index=False).replace_schema_metadata())
                wordless += [] if hits["has_query_word"].any() else [query_id]
                advance(1, f"{number:,} of {len(queries):,} queries")
        if wordless:
            log.info(
                f"For {len(wordless):,} queries, no hit holds any of their words: %s.",
                list_labels(wordless, 5),
            )
        freshness = index.freshness()
        facts = {
            "queries": len(queries),
            "queries_without_a_word": len(wordless),
            "notes_not_indexed": freshness.notes_lacking,
            "corpus_digest": None if freshness.notes_lacking else freshness.corpus_digest,
        }
        summary = workspace.publish("search", settings, facts)
    log.info("The hits are in %s.", output.folder / "hits.parquet")
    return summary


def describe(summary: Summary) -> str:
    """The hits, for the terminal."""
    if "hits" not in summary:
        return f"Answered {summary['queries']:,} queries."
    absent = _printable(", ".join(summary["absent_words"]))
    absence = f"No note in the index holds: {absent}." if absent else ""
    if not summary["hits"]:
        return f"No note matches. {absence or 'Leave out a filter, or the quotes around a phrase.'}"
    lines = []
    for hit in summary["hits"]:
        about = ", ".join(
            str(value) for value in (f"note {hit['note_id']}", hit["note_date"], hit["category"]) if value
        )
        mark = _MARKS.get(hit["status"], "")
        lines.append(_printable(f"{hit['rank']}. Patient {hit['patient_id']} ({about}){mark}"))
        lines.append(textwrap.indent(textwrap.fill(_printable(hit["passage"]), 96), " " * 4) + "\n")
    if not any(hit["has_query_word"] for hit in summary["hits"]):
        lines.append("No hit holds any word of the query. These passages are only the nearest in meaning.")
    return "\n".join([*lines, absence]).rstrip()


def _printable(text: str) -> str:
    """On one line, and without the control characters that a terminal would obey."""
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())
