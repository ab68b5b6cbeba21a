"""Load the user's notes into a database: typed, checked, and each with the reason to skip it, if any."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from longnote.corpus.formats.fhir.notes import reconcile_resources
from longnote.corpus.formats.markup import define_plain_text
from longnote.corpus.ingest.checks import (
    check_categories,
    check_ids,
    check_values,
    refuse_cut_texts,
    refuse_ids_as_floats,
)
from longnote.corpus.ingest.repeats import joined_lines, keep_last_versions
from longnote.corpus.names import NAMES
from longnote.corpus.parts import Corpus
from longnote.corpus.settings import NO_COLUMN, SourceSettings
from longnote.corpus.tables.clock import settle_clock
from longnote.corpus.tables.exports import NOTES_SCHEMA, Source
from longnote.corpus.tables.reader import Table, read_table
from longnote.corpus.tables.times import TO_END_OF_DAY
from longnote.corpus.tables.values import in_categories
from longnote.io.database import Database, column, identifier, scalar

LONGEST_NOTE_BYTES = 16_000_000

# A derived id depends on the row alone, as it was written, so the same note gets the same id in every export.
# A FHIR note's chart time may be the start of its stay, so it does not stand in for the time saved.
_IDS_AND_TIMES = """
-- SQL Server, Excel and MUMPS write a day of 1900 or before for no time, and that would pass every cut-off.
CREATE MACRO unless_placeholder(value) AS [time FOR time IN [value] IF year(time) > 1900][1];
CREATE TABLE ids AS
WITH keyed AS (
    SELECT rowid AS position, note_id, on_clock(raw.charttime) AS charttime,
        coalesce(day_written(raw.chartdate), day_written(raw.charttime)) AS chartdate,
        coalesce(unless_placeholder(latest(storetime)), if(resource IS NULL, coalesce(
            unless_placeholder(latest(raw.charttime)), unless_placeholder(end_of_day(day_written(raw.chartdate)))
        ), NULL)) AS available_time,
        version_number(raw.version) AS version,
        if(note_id IS NULL, left(sha256(to_json([
            patient_id, encounter_id, moment(raw.charttime)::VARCHAR, moment(raw.chartdate)::VARCHAR,
            coalesce(written_hash, text_hash)
        ])::VARCHAR), 20), note_id) AS key
    FROM raw
)
SELECT * EXCLUDE (note_id, key),
    coalesce(note_id, key || '-' || row_number() OVER (PARTITION BY note_id, key ORDER BY position)) AS id
FROM keyed
"""

_ROWS = """
CREATE VIEW incoming AS
SELECT id AS note_id, patient_id, encounter_id, ids.charttime, ids.chartdate, available_time, category,
    flag(is_error) AS is_error, text, text_hash, strlen(text) AS text_bytes, reason, ids.version, resource{kept}
FROM raw JOIN ids ON raw.rowid = ids.position
"""
_DERIVED_ID = r"[0-9a-f]{20}-\d+"

# A column whose every time is midnight holds dates, as OMOP's often does. Such a note may be of any hour.
_DATES_AT_MIDNIGHT = f"""
UPDATE raw SET storetime = (moment({{name}}) + {TO_END_OF_DAY})::VARCHAR || if(has_offset({{name}}), '+00', '')
WHERE {{condition}} AND contains({{name}}, ':') AND part IN (
    SELECT part FROM raw GROUP BY part
    HAVING bool_and([time = time::DATE FOR time IN [as_written({{name}})]][1]))
"""


@dataclass(frozen=True)
class Loaded:
    """What a corpus records of the files."""

    layouts: list[str]
    rows_in_files: int
    is_utc: bool
    notices: list[str]  # they wait, so that a refusal is the only message


def load_rows(
    database: Database,
    files: Sequence[Source],
    settings: SourceSettings,
    kept: Sequence[str] = (),
    corpus: Corpus | None = None,
) -> Loaded:
    """Create the view `incoming`: the columns of `schema.NOTES`, those `kept`, and the `reason` to skip a row.

    `corpus` is the one that the rows add to, or continue.
    """
    define_plain_text(database)
    extended = corpus if settings.append else None
    if extended:
        refuse_ids_as_floats(database, extended)
    schema = replace(NOTES_SCHEMA, names=_names(database, settings, corpus))
    with_reasons = partial(_with_reasons, settings=settings, is_whole=not settings.joins_lines)
    table = read_table(database, files, schema, settings, kept, with_reasons)
    check_values(table, settings)
    refuse_cut_texts(table, settings)
    is_utc = settle_clock(table, settings.time_zone, extended.is_utc if extended else None)
    layouts = sorted({part.columns.layout.name for part in table.parts})
    rows_in_files = len(table)

    _move_midnights(table)
    if "FHIR" in layouts:
        reconcile_resources(database)
    notices = [*_describe_columns(table), *_make_whole_notes(table, settings)]
    database.execute(_IDS_AND_TIMES)
    others = "".join(f", {alias} AS {identifier(name)}" for name, alias in table.aliases.items())
    database.execute(_ROWS.format(kept=others))
    check_ids(database)
    if settings.category and len(table):
        query = "SELECT DISTINCT category FROM raw WHERE category IS NOT NULL ORDER BY ALL LIMIT 10000"
        earlier = extended.categories() if extended else []
        check_categories(sorted({*column(database, query), *earlier}), settings)
    return Loaded(layouts, rows_in_files, is_utc, notices)


def _names(database: Database, settings: SourceSettings, corpus: Corpus | None) -> dict[str, tuple[str, ...]]:
    """The names of each field. Rows are read as the corpus's were, or they would come twice or lose their times."""
    names = dict(NAMES)
    if corpus is None:
        return names
    needs_ids = settings.joins_lines or settings.version_column not in (None, NO_COLUMN)
    named = corpus.named_columns if settings.append else {}
    if not needs_ids and _has_derived_ids(database, corpus):
        names["note_id"] = ("note_id",) if named.get("note_id") == NO_COLUMN else ("note_id", "row_id")
    for name, earlier_column in named.items():
        if earlier_column != NO_COLUMN:
            names[name] = (earlier_column, *names.get(name, ()))
    return names


def _has_derived_ids(database: Database, corpus: Corpus) -> bool:
    ids = database.from_arrow(corpus.scan(["note_id"]))
    return bool(ids.aggregate(f"bool_and(regexp_full_match(note_id, '{_DERIVED_ID}'))").fetchall()[0][0])


def _describe_columns(table: Table) -> list[str]:
    """FHIR and text files have no columns to choose among."""
    described = (part.columns.describe() for part in table.parts if part.columns.layout.has_header)
    return list(dict.fromkeys(described))


def _move_midnights(table: Table) -> None:
    conditions = {"storetime": "true", "charttime": "storetime IS NULL AND resource IS NULL"}
    for name in table.present(list(conditions)):
        table.database.execute(_DATES_AT_MIDNIGHT.format(name=name, condition=conditions[name]))


def _make_whole_notes(table: Table, settings: SourceSettings) -> list[str]:
    """Leave one row in `raw` for each note, and say what that took."""
    database = table.database
    notices = []
    superseded = keep_last_versions(database)
    if superseded:
        notices.append(f"Left out {superseded:,} rows that are earlier versions of a note, or repeats.")
    if settings.joins_lines:
        lines = len(table)
        for notes in joined_lines(database, settings):
            database.execute(f"INSERT INTO raw BY NAME {_with_reasons(notes, settings, is_whole=True)}")
        notices.append(f"Joined {lines:,} lines into {len(table):,} notes.")
    marked_up = scalar(database, "SELECT count(written_hash) FROM raw")
    if marked_up:
        notices.append(f"Removed the RTF or HTML markup of {marked_up:,} notes. --keep-markup keeps it.")
    return notices


def _with_reasons(rows: str, settings: SourceSettings, is_whole: bool) -> str:
    """A query for rows with their hashes and reasons. A line of a note is no document, so it keeps its markup."""
    if is_whole and not settings.keep_markup:
        rows = f"""
            SELECT * EXCLUDE (is_document) REPLACE (if(is_document, plain_text(text), text) AS text),
                if(is_document, sha256(text), NULL) AS written_hash
            FROM (SELECT *, is_marked_up(text) AS is_document FROM ({rows}))
        """
    else:
        rows = f"SELECT *, NULL::VARCHAR AS written_hash FROM ({rows})"
    return f"""
        SELECT *, sha256(text) AS text_hash,
            CASE WHEN own_reason IS NOT NULL THEN own_reason
                 WHEN is_blank(patient_id) THEN 'no patient id'
                 WHEN is_blank(text) THEN 'no text'
                 WHEN NOT {in_categories(settings.category)} THEN 'category not selected'
                 WHEN strlen(text) > {LONGEST_NOTE_BYTES} THEN 'text over {LONGEST_NOTE_BYTES / 1e6:g} MB' END AS reason
        FROM ({rows})
    """
