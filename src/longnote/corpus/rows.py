"""Load the user's rows into a database: typed, checked, and each with the reason to skip it, if any."""

from collections.abc import Iterable
from pathlib import Path

import duckdb

from longnote.corpus.columns import NAMES, match_columns
from longnote.corpus.settings import SourceSettings
from longnote.corpus.sources import check_whole, explaining_faults, is_empty, table_expression
from longnote.database import Database, column, identifier, literal, scalar
from longnote.errors import InputError, list_labels

_TIMES = ("charttime", "chartdate", "storetime")

_MACROS = r"""
CREATE MACRO tidy(value) AS nullif(trim(value, ' ' || chr(9) || chr(160)), '');
CREATE MACRO is_blank(text) AS text IS NULL OR regexp_full_match(text, '[\s\pZ\pC]*');
CREATE MACRO flag(value) AS CASE
    WHEN tidy(value) IS NULL THEN false
    ELSE coalesce(try_cast(tidy(value) AS BOOLEAN), try_cast(value AS DOUBLE) <> 0) END;
"""

# An offset must not move a date, and a date without a time may mean any time of that day.
_DATES = r"""
CREATE MACRO day_written(value) AS coalesce(
    moment(regexp_replace(value, '(:\d\d(\.\d+)?) ?[+-]\d\d(:?\d\d)?\s*$', '\1')), moment(value))::DATE;
CREATE MACRO latest(value) AS CASE WHEN moment(value) = moment(value)::DATE AND NOT contains(value, ':')
    THEN moment(value) + INTERVAL '23:59:59' ELSE moment(value) END;
"""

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
    coalesce(known_time, chartdate + INTERVAL '23:59:59') AS available_time,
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
    database: Database, files: list[Path], settings: SourceSettings, earlier_categories: Iterable[str] = ()
) -> None:
    """Create the view `incoming`: the columns of `schema.NOTES`, and `reason`, null for a note to keep."""
    database.execute(_MACROS)
    _define_moment(database, settings.date_format)
    database.execute(_DATES)
    fields = ", ".join(f"{field} VARCHAR" for field in NAMES)
    database.execute(
        f"CREATE TABLE raw ({fields}, has_error_column BOOLEAN, text_hash VARCHAR, reason VARCHAR)"
    )
    for path in files:
        first_row = scalar(database, "SELECT count(*) FROM raw")
        with explaining_faults(path):
            columns = _load_file(database, path, settings)
        _check_values(database, path, columns, first_row)
    database.execute(_IDS)
    database.execute(_ROWS)
    _check_ids(database)
    _check_categories(database, settings.category, earlier_categories)


def _define_moment(database: Database, formats: tuple[str, ...]) -> None:
    """Times with an offset become UTC. A date that could be read two ways needs a format."""
    readings = [f"try_strptime(tidy(value), {literal(pattern)})::TIMESTAMPTZ" for pattern in formats]
    readings.append(
        r"CASE WHEN regexp_matches(tidy(value), '^\d{4}[-/]') THEN try_cast(tidy(value) AS TIMESTAMPTZ) END"
    )
    try:
        database.execute(f"CREATE MACRO parsed(value) AS coalesce({', '.join(readings)})::TIMESTAMP")
        # %Y takes 20 for the year 20.
        database.execute(
            "CREATE MACRO moment(value) AS CASE WHEN year(parsed(value)) >= 1000 THEN parsed(value) END"
        )
        database.execute("SELECT moment('2000-01-01')")
    except duckdb.Error:
        raise InputError(
            "A --date-format is not a strptime pattern. Give one such as '%d/%m/%Y %H:%M'."
        ) from None


def _load_file(database: Database, path: Path, settings: SourceSettings) -> dict[str, str]:
    if is_empty(path):
        return {}
    table = table_expression(database, path, settings.encoding, settings.quotes)
    types = {name: kind for name, kind, *_ in database.execute(f"DESCRIBE FROM {table}").fetchall()}
    columns = match_columns(list(types), settings, path)
    values = [
        f"{_as_text(columns[field], types[columns[field]]) if field in columns else 'NULL::VARCHAR'} AS {field}"
        for field in NAMES
    ]
    wanted = [literal(name.strip().lower()) for name in settings.category]
    unwanted = f"coalesce(lower(tidy(category)), '') NOT IN ({', '.join(wanted)})" if wanted else "false"
    database.execute(f"""
        INSERT INTO raw BY NAME
        SELECT * REPLACE (
                tidy(note_id) AS note_id, tidy(patient_id) AS patient_id, tidy(encounter_id) AS encounter_id),
            {"is_error" in columns} AS has_error_column, sha256(text) AS text_hash,
            CASE WHEN is_blank(patient_id) THEN 'no patient id'
                 WHEN is_blank(text) THEN 'no text'
                 WHEN {unwanted} THEN 'category not selected' END AS reason
        FROM (SELECT {", ".join(values)} FROM {table}
              WHERE {" OR ".join(f"{identifier(name)} IS NOT NULL" for name in types)})
    """)
    check_whole(database, path, settings.encoding, settings.quotes)
    return columns


def _as_text(name: str, kind: str) -> str:
    name = identifier(name)
    if kind == "BLOB":
        return f"decode({name})"
    if kind in ("DOUBLE", "FLOAT") or kind.startswith("DECIMAL"):
        # pandas turns a column of whole numbers into floats as soon as one is missing.
        whole = f"{name} = trunc({name}) AND isfinite({name})"
        return (
            f"CASE WHEN {whole} THEN {name}::HUGEINT::VARCHAR WHEN NOT isnan({name}) THEN {name}::VARCHAR END"
        )
    return f"{name}::VARCHAR"


def _check_values(database: Database, path: Path, columns: dict[str, str], first_row: int) -> None:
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
    repeated = "FROM ids GROUP BY id HAVING count(*) > 1"
    if count := scalar(database, f"SELECT count(*) FROM (SELECT id {repeated})"):
        examples = list_labels(column(database, f"SELECT id {repeated} ORDER BY id LIMIT 5"))
        raise InputError(
            f"Duplicate note ids: {count} occur more than once, such as {examples}. "
            "Remove the repeats, or name a column of unique ids with --note-id-column."
        )


def _check_categories(database: Database, wanted: tuple[str, ...], earlier: Iterable[str]) -> None:
    """One misspelt category among several would silently lose its notes, so each must match."""
    if not wanted or not scalar(database, "SELECT count(*) FROM raw"):
        return
    query = "SELECT DISTINCT tidy(category) AS name FROM raw WHERE name IS NOT NULL ORDER BY name LIMIT 10000"
    present = sorted({*column(database, query), *earlier})
    if not present:
        raise InputError(
            "The notes have no categories to filter by. Name their column with --category-column."
        )
    known = {name.lower() for name in present}
    if missing := [name for name in wanted if name.strip().lower() not in known]:
        raise InputError(
            f"No note has the category '{missing[0]}'. Give --category one of these: {list_labels(present)}."
        )
