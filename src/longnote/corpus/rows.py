"""Load the user's rows into a database: typed, checked, and each with the reason to skip it, if any."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from longnote.corpus.checks import TIMES, check_categories, check_ids, check_values, words_for_nothing
from longnote.corpus.exports import Source, SourceTable, open_notes
from longnote.corpus.faults import explaining_faults
from longnote.corpus.fhir.notes import reconcile_resources
from longnote.corpus.markup import define_plain_text
from longnote.corpus.memory import MemoryTable
from longnote.corpus.names import LINE_NAMES, NAMES, find
from longnote.corpus.repeats import joined_lines, keep_last_versions
from longnote.corpus.settings import SourceSettings
from longnote.corpus.sources import check_whole
from longnote.corpus.values import as_text, define_macros, in_categories, is_nested
from longnote.errors import InputError
from longnote.io.database import Database, column, identifier, scalar

LONGEST_NOTE_BYTES = 16_000_000

_OWN_COLUMNS = "has_error_column BOOLEAN, resource VARCHAR, own_reason VARCHAR, written_hash VARCHAR"

# A FHIR note's chart time may be the start of its stay, so it does not stand in for the time saved.
_ROWS = """
CREATE VIEW incoming AS
WITH typed AS (
    SELECT id AS note_id, patient_id, encounter_id, moment(charttime) AS charttime,
        coalesce(day_written(chartdate), day_written(charttime)) AS chartdate,
        resource, version_number(version) AS version,
        latest(storetime) AS saved, latest(charttime) AS charted, tidy(category) AS category,
        CASE WHEN has_error_column THEN flag(is_error) END AS is_error, text, text_hash, reason,
        COLUMNS('^(kept_.*|position)$')
    FROM raw JOIN ids ON raw.rowid = ids.position
)
SELECT note_id, patient_id, encounter_id, charttime, chartdate,
    if(resource IS NULL, coalesce(saved, charted, end_of_day(chartdate)), saved) AS available_time,
    category, is_error, text, text_hash, strlen(text) AS text_bytes, reason, version, resource{kept}
FROM typed
"""

# A derived id depends on the row alone, as it was written, so the same note gets the same id in every export.
_IDS = """
CREATE TABLE ids AS
WITH keyed AS (
    SELECT rowid AS position, note_id, left(sha256(to_json([
        patient_id, encounter_id, moment(charttime)::VARCHAR, moment(chartdate)::VARCHAR,
        coalesce(written_hash, text_hash)
    ])::VARCHAR), 20) AS key FROM raw
)
SELECT position, coalesce(note_id, key || '-' || row_number() OVER (PARTITION BY note_id, key ORDER BY position))
    AS id
FROM keyed
"""


@dataclass(frozen=True)
class Loaded:
    """What a corpus's summary says of the files."""

    layouts: list[str]
    rows_in_files: int
    notices: dict[str, int]  # each with its level. They wait, so that a refusal is the only message


def load_rows(
    database: Database,
    files: Sequence[Source],
    settings: SourceSettings,
    kept: Sequence[str] = (),
    earlier_categories: Iterable[str] = (),
) -> Loaded:
    """Create the view `incoming`: the columns of `schema.NOTES`, those `kept`, and the `reason` to skip a row."""
    define_macros(database, settings.date_format)
    define_plain_text(database)
    aliases = {name: f"kept_{number}" for number, name in enumerate(kept)}
    fields = ", ".join(f"{field} VARCHAR" for field in [*NAMES, *aliases.values(), "text_hash", "reason"])
    database.execute(f"CREATE TABLE raw ({fields}, {_OWN_COLUMNS})")
    notices: dict[str, int] = {}
    tables = _read_files(database, files, settings, aliases, notices)
    loaded = Loaded(sorted({table.columns.layout.name for table in tables}), _count(database), notices)
    if "FHIR" in loaded.layouts:
        reconcile_resources(database)
    if superseded := keep_last_versions(database):
        notices[f"Left out {superseded:,} rows that are earlier versions of a note, or repeats."] = (
            logging.INFO
        )
    if settings.line_column is not None:
        lines = _count(database)
        for notes in joined_lines(database, settings.memory_gb):
            _insert(database, notes, settings, is_whole=True)
        notices[f"Joined {lines:,} lines into {_count(database):,} notes."] = logging.INFO
    if marked_up := scalar(database, "SELECT count(written_hash) FROM raw"):
        notices[f"Removed the RTF or HTML markup of {marked_up:,} notes. --keep-markup keeps it."] = (
            logging.INFO
        )
    database.execute(_IDS)
    database.execute(
        _ROWS.format(kept="".join(f", {alias} AS {identifier(name)}" for name, alias in aliases.items()))
    )
    notices |= dict.fromkeys(words_for_nothing(database), logging.WARNING)
    check_ids(database, find(chain.from_iterable(table.columns.left_out for table in tables), LINE_NAMES))
    if settings.category and _count(database):
        query = (
            "SELECT DISTINCT tidy(category) AS name FROM raw WHERE name IS NOT NULL ORDER BY name LIMIT 10000"
        )
        check_categories(sorted({*column(database, query), *earlier_categories}), settings)
    return loaded


def _read_files(
    database: Database,
    files: Sequence[Source],
    settings: SourceSettings,
    aliases: dict[str, str],
    notices: dict[str, int],
) -> list[SourceTable]:
    tables = []
    for source in chain.from_iterable(f.pieces() if isinstance(f, MemoryTable) else [f] for f in files):
        path, first_row = source if isinstance(source, Path | MemoryTable) else source.path, _count(database)
        with explaining_faults(path), open_notes(database, source, settings, list(aliases)) as table:
            if table is None:
                continue
            _check_types(table, path)
            _insert(database, _fields_of(table, settings, aliases), settings, settings.line_column is None)
            check_whole(source)
        if path is source:  # the other kinds have no columns to choose among
            notices[table.columns.describe()] = logging.INFO
        warnings = check_values(database, path, table.columns, first_row, settings)
        notices |= dict.fromkeys([*table.columns.warnings(table.types), *warnings], logging.WARNING)
        tables.append(table)
    return tables


def _fields_of(table: SourceTable, settings: SourceSettings, aliases: dict[str, str]) -> str:
    """A query for the table's rows as text, under the names of `raw`."""
    names = table.columns.fields | {aliases[name]: found for name, found in table.columns.kept.items()}

    def value(field: str) -> str:
        if (name := names.get(field)) is None:
            return "NULL::VARCHAR"
        text = as_text(name, table.types[name], settings.null)
        if field in (*TIMES, "is_error", "line", "version"):
            return f"stated({text})"
        return text if field in ("text", "category") else f"tidy({text})"

    own = (
        "resource, reason"
        if table.columns.layout.name == "FHIR"
        else "NULL::VARCHAR AS resource, NULL::VARCHAR"
    )
    return f"""
        SELECT {", ".join(f"{value(field)} AS {field}" for field in [*NAMES, *aliases.values()])},
            {"is_error" in names} AS has_error_column, NULL::VARCHAR AS written_hash, {own} AS own_reason
        FROM {table.expression} WHERE {" OR ".join(f"{identifier(name)} IS NOT NULL" for name in table.types)}
    """


def _insert(database: Database, rows: str, settings: SourceSettings, is_whole: bool) -> None:
    """Add rows to `raw`, with their hashes and reasons. A line of a note is no document, so it keeps its markup."""
    if is_whole and not settings.keep_markup:
        rows = f"""
            SELECT * EXCLUDE (is_document) REPLACE (
                if(is_document, plain_text(text), text) AS text, if(is_document, sha256(text), NULL) AS written_hash)
            FROM (SELECT *, is_marked_up(text) AS is_document FROM ({rows}))
        """
    database.execute(f"""
        INSERT INTO raw BY NAME
        SELECT *, sha256(text) AS text_hash,
            CASE WHEN own_reason IS NOT NULL THEN own_reason
                 WHEN is_blank(patient_id) THEN 'no patient id'
                 WHEN is_blank(text) THEN 'no text'
                 WHEN NOT {in_categories(settings.category, "tidy(category)")} THEN 'category not selected'
                 WHEN strlen(text) > {LONGEST_NOTE_BYTES} THEN 'text over {LONGEST_NOTE_BYTES / 1e6:g} MB' END AS reason
        FROM ({rows})
    """)


def _count(database: Database) -> int:
    return scalar(database, "SELECT count(*) FROM raw")


def _check_types(table: SourceTable, path: Path | MemoryTable) -> None:
    for field, name in table.columns.fields.items():
        if is_nested(table.types[name]):
            raise InputError(
                f"In {path}, the column '{name}' holds lists or objects. Make each value one string, "
                f"or choose another column with --{field.replace('_', '-')}-column."
            )
