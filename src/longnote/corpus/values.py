"""SQL macros that read ids, flags and times from text, for every table that a user gives."""

from collections.abc import Sequence

import duckdb

from longnote.errors import InputError
from longnote.io.database import Database, identifier, literal

TO_END_OF_DAY = "INTERVAL '23:59:59'"

_TEXT = r"""
CREATE OR REPLACE MACRO tidy(value) AS nullif(trim(value, ' ' || chr(9) || chr(160)), '');
CREATE OR REPLACE MACRO is_blank(text) AS text IS NULL OR regexp_full_match(text, '[\s\pZ\pC]*');
CREATE OR REPLACE MACRO flag(value) AS CASE
    WHEN tidy(value) IS NULL THEN false
    ELSE coalesce(try_cast(tidy(value) AS BOOLEAN), try_cast(value AS DOUBLE) <> 0) END;
-- How databases, R and pandas write a missing value. Not for ids and text, which stay as written.
CREATE OR REPLACE MACRO stated(value) AS
    CASE WHEN lower(tidy(value)) NOT IN ('null', '\n', 'na', 'n/a', '#n/a', 'nan', 'nat', 'none') THEN value END;
"""

# An offset must not move a date, and a date without a time may mean any time of that day.
_DATES = r"""
CREATE OR REPLACE MACRO day_written(value) AS list_any_value(
    [moment(form) FOR form IN [regexp_replace(value, '(:\d\d(\.\d+)?) ?[+-]\d\d(:?\d\d)?\s*$', '\1'), value]])::DATE;
CREATE OR REPLACE MACRO latest(value) AS
    [if(instant = instant::DATE AND NOT contains(value, ':'), end_of_day(instant), instant)
        FOR instant IN [moment(value)]][1];
CREATE OR REPLACE MACRO version_number(value) AS coalesce(try_cast(value AS DOUBLE), epoch(moment(value)));
"""

# Spellings that can be read one way only: the year comes first, or the month is a word.
_DAYS = "%Y-%m-%d|%Y/%m/%d|%Y.%m.%d|%d %b %Y|%d %B %Y|%d-%b-%Y|%d%b%Y|%b %d, %Y|%B %d, %Y"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_CLEAR_FORMATS = [day + clock for day in _DAYS.split("|") for clock in _CLOCKS] + ["%d%b%Y:%H:%M:%S"]


def define_macros(database: Database, date_formats: tuple[str, ...] = ()) -> None:
    """Define tidy, stated, is_blank, flag, moment, day_written, latest, end_of_day and version_number."""
    database.execute(_TEXT)
    _define_moment(database, date_formats)
    database.execute(f"CREATE OR REPLACE MACRO end_of_day(day) AS day + {TO_END_OF_DAY}")
    database.execute(_DATES)


def as_text(name: str, kind: str, nulls: Sequence[str] = ()) -> str:
    """SQL for a column of this DuckDB type as text. The words in `nulls` count as missing."""
    if nulls:
        text = as_text(name, kind)
        return f"CASE WHEN trim({text}) NOT IN ({', '.join(map(literal, nulls))}) THEN {text} END"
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


def in_categories(wanted: Sequence[str], category: str = "category") -> str:
    """SQL for whether a note has one of these categories. If none is given, every note has."""
    names = ", ".join(literal(name.strip().lower()) for name in wanted)
    return f"coalesce(lower({category}), '') IN ({names})" if wanted else "true"


def is_nested(kind: str) -> bool:
    """Whether a DuckDB type holds lists or objects."""
    return kind == "JSON" or kind.endswith("]") or kind.startswith(("STRUCT", "MAP"))


def _define_moment(database: Database, formats: tuple[str, ...]) -> None:
    """Times with an offset become UTC. A date that could be read two ways needs a format."""
    # DuckDB's %f stops at six digits, where SQL Server writes seven and Oracle nine.
    patterns = dict.fromkeys(form for given in formats for form in (given, given.replace("%f", "%n")))
    readings = [f"try_strptime(written, {literal(pattern)})::TIMESTAMPTZ" for pattern in patterns]
    readings += [
        r"""if(regexp_matches(written, '^\d{4}[-/]'),
            try_cast(regexp_replace(written, ' ([+-]\d\d:?\d\d)$', '\1') AS TIMESTAMPTZ), NULL)""",
        r"if(regexp_full_match(written, '(19|2\d)\d{6}'), try_strptime(written, '%Y%m%d'), NULL)",
        rf"if(regexp_matches(written, '\d'), try_strptime(written, [{', '.join(map(literal, _CLEAR_FORMATS))}]), NULL)",
    ]
    try:
        # A list of one gives a value a name. Without it, each mention would repeat the work, and its planning.
        database.execute(f"""
            CREATE OR REPLACE MACRO moment(value) AS [
                parsed FOR parsed IN [coalesce({", ".join(readings)})::TIMESTAMP FOR written IN [tidy(value)]]
                IF year(parsed) >= 1000  -- %Y takes 20 for the year 20
            ][1]
        """)
        database.execute("SELECT moment('2000-01-01')")
    except duckdb.Error:
        raise InputError(
            "A --date-format is not a strptime pattern. Give one such as '%d/%m/%Y %H:%M'."
        ) from None
