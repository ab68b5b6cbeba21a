"""Load the user's rows into a database: typed, checked, and each with the reason to skip it, if any."""

import logging
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from longnote.corpus.columns import NAMES
from longnote.corpus.exports import Source, SourceTable, TextFolder, open_notes
from longnote.corpus.faults import explaining_faults
from longnote.corpus.memory import MemoryTable
from longnote.corpus.settings import SourceSettings
from longnote.corpus.sources import check_whole
from longnote.corpus.values import as_text, define_macros, in_categories, is_nested
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, column, identifier, scalar

log = logging.getLogger(__name__)

LONGEST_NOTE_BYTES = 16_000_000

_TIMES = ("charttime", "chartdate", "storetime")

_ROWS = """
CREATE VIEW incoming AS
WITH typed AS (
    SELECT id AS note_id, patient_id, encounter_id, moment(charttime) AS charttime,
        coalesce(day_written(chartdate), day_written(charttime)) AS chartdate,
        coalesce(latest(storetime), latest(charttime)) AS known_time, tidy(category) AS category,
        CASE WHEN has_error_column THEN flag(is_error) END AS is_error, text, text_hash, reason
    FROM raw JOIN ids ON raw.rowid = ids.position
)
SELECT note_id, patient_id, encounter_id, charttime, chartdate,
    coalesce(known_time, end_of_day(chartdate)) AS available_time,
    category, is_error, text, text_hash, strlen(text) AS text_bytes, reason
FROM typed
"""

# A derived id depends on the row alone, so the same note gets the same id in every export.
_IDS = """
CREATE TABLE ids AS
WITH keyed AS (
    SELECT rowid AS position, note_id, left(sha256(to_json(
        [patient_id, encounter_id, moment(charttime)::VARCHAR, moment(chartdate)::VARCHAR, text_hash]
    )::VARCHAR), 20) AS key FROM raw
)
SELECT position, coalesce(note_id, key || '-' || row_number() OVER (PARTITION BY note_id, key ORDER BY position))
    AS id
FROM keyed
"""


def load_rows(
    database: Database,
    files: Sequence[Source],
    settings: SourceSettings,
    earlier_categories: Iterable[str] = (),
) -> set[str]:
    """Create the view `incoming`: the columns of `schema.NOTES`, and `reason`, null for a note to keep.

    Returns the layouts that were recognised.
    """
    define_macros(database, settings.date_format)
    fields = ", ".join(f"{field} VARCHAR" for field in NAMES)
    database.execute(
        f"CREATE TABLE raw ({fields}, has_error_column BOOLEAN, text_hash VARCHAR, reason VARCHAR)"
    )
    layouts = set()
    for source in chain.from_iterable(f.pieces() if isinstance(f, MemoryTable) else [f] for f in files):
        path = source.path if isinstance(source, TextFolder) else source
        first_row = scalar(database, "SELECT count(*) FROM raw")
        with explaining_faults(path):
            if (table := open_notes(database, source, settings)) is None:
                continue
            _check_types(table, path)
            _insert(database, table, settings.category)
            check_whole(source)
        _check_values(database, path, table.columns, first_row)
        layouts.add(table.layout)
    database.execute(_IDS)
    database.execute(_ROWS)
    _check_ids(database)
    _check_categories(database, settings, earlier_categories)
    return layouts


def _insert(database: Database, table: SourceTable, categories: tuple[str, ...]) -> None:
    def value(field: str) -> str:
        if (name := table.columns.get(field)) is None:
            return "NULL::VARCHAR"
        text = as_text(name, table.types[name])
        if field in (*_TIMES, "is_error"):
            return f"stated({text})"
        return f"tidy({text})" if field.endswith("_id") else text

    database.execute(f"""
        INSERT INTO raw BY NAME
        SELECT * EXCLUDE (own_reason), {"is_error" in table.columns} AS has_error_column, sha256(text) AS text_hash,
            CASE WHEN own_reason IS NOT NULL THEN own_reason
                 WHEN is_blank(patient_id) THEN 'no patient id'
                 WHEN is_blank(text) THEN 'no text'
                 WHEN NOT {in_categories(categories, "tidy(category)")} THEN 'category not selected'
                 WHEN strlen(text) > {LONGEST_NOTE_BYTES} THEN 'text over {LONGEST_NOTE_BYTES / 1e6:g} MB' END AS reason
        FROM (SELECT {", ".join(f"{value(field)} AS {field}" for field in NAMES)},
                  {table.own_reason}::VARCHAR AS own_reason
              FROM {table.expression}
              WHERE {" OR ".join(f"{identifier(name)} IS NOT NULL" for name in table.types)})
    """)


def _check_types(table: SourceTable, path: Path | MemoryTable) -> None:
    for field, name in table.columns.items():
        if is_nested(table.types[name]):
            raise InputError(
                f"In {path}, the column '{name}' holds lists or objects. Make each value one string, "
                f"or choose another column with --{field.replace('_', '-')}-column."
            )


def _check_values(
    database: Database, path: Path | MemoryTable, columns: dict[str, str], first_row: int
) -> None:
    date_advice = (
        "is not a clear date. Give its pattern (%y for a short year), as in --date-format '%d/%m/%Y %H:%M'"
    )
    readers = dict.fromkeys(_TIMES, ("moment", date_advice))
    readers["is_error"] = ("flag", "is not a flag. Use 1, 0, true, false, yes, no or nothing")
    for field, (reader, advice) in readers.items():
        query = f"""
            SELECT min(rowid) FROM raw
            WHERE rowid >= {first_row} AND reason IS NULL AND tidy({field}) IS NOT NULL AND {reader}({field}) IS NULL
        """
        if field in columns and (row := database.execute(query).fetchall()[0][0]) is not None:
            raise InputError(
                f"In {path}, row {row - first_row + 1}, the value of '{columns[field]}' {advice}."
            )


def _check_ids(database: Database) -> None:
    query = "SELECT DISTINCT patient_id FROM raw WHERE reason IS NULL AND stated(patient_id) IS NULL"
    for name in column(database, query):
        log.warning("The patient id '%s' is taken as written. If it means unknown, empty those fields.", name)
    if scalar(database, r"SELECT count(*) FROM raw WHERE regexp_full_match(patient_id, '\d+\.0')"):
        log.warning(
            "Some patient ids end in .0, as pandas writes them. They are taken as written: 7.0 is not 7."
        )
    repeated = "FROM ids GROUP BY id HAVING count(*) > 1"
    if count := scalar(database, f"SELECT count(*) FROM (SELECT id {repeated})"):
        examples = list_labels(column(database, f"SELECT id {repeated} ORDER BY id LIMIT 5"))
        raise InputError(
            f"Duplicate note ids: {count} occur more than once, such as {examples}. "
            "Remove the repeats, or name a column of unique ids with --note-id-column."
        )


def _check_categories(database: Database, settings: SourceSettings, earlier: Iterable[str]) -> None:
    if settings.category and scalar(database, "SELECT count(*) FROM raw"):
        query = (
            "SELECT DISTINCT tidy(category) AS name FROM raw WHERE name IS NOT NULL ORDER BY name LIMIT 10000"
        )
        check_categories(sorted({*column(database, query), *earlier}), settings)


def check_categories(present: list[str], settings: SourceSettings) -> None:
    """Refuse a --category that no note has: one misspelt among several would silently lose its notes."""
    wanted = settings.category
    if not present:
        raise InputError(
            "The notes have no categories to filter by. Name their column with --category-column."
        )
    known = {name.lower() for name in present}
    missing = [name for name in wanted if name.strip().lower() not in known]
    if 0 < len(missing) < len(wanted) and not settings.require_categories:
        log.warning("No note has the category %s.", list_labels(missing))
    elif missing:
        raise InputError(
            f"No note has the category '{list_labels(missing[:1])}'. "
            f"Give --category one of these: {list_labels(present)}."
        )
