"""SQL that reads a cell as text, and knows when it is missing, for every table that a user gives."""

from collections.abc import Sequence

from longnote.corpus.tables.times import TIME_FIELDS
from longnote.io.database import Database, identifier, literal

ID_FIELDS = ("patient_id", "note_id", "encounter_id", "right_patient_id", "mrn", "query_id")

# How databases, R and pandas write a missing value. Case counts, since Na and Nat are names.
_DATABASE_NULLS = ("NULL", r"\N")
_MISSING = (*_DATABASE_NULLS, "null", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "NAN", "nan", "NaT")
# In prose and names, NA may be meant.
_FREE_TEXT = ("text", "query", "given", "family", "name", "comment", "reviewer")
# Python's None is missing only where it cannot be a class, as it is for smoking.
_NEVER_A_CLASS = (*ID_FIELDS, *TIME_FIELDS, "age", "is_error", "line", "version")

_EXACT_BELOW = {"DOUBLE": 2**53, "FLOAT": 2**24}

_MACROS = r"""
CREATE OR REPLACE MACRO tidy(value) AS nullif(trim(value, ' ' || chr(9) || chr(160)), '');
CREATE OR REPLACE MACRO is_blank(text) AS text IS NULL OR regexp_full_match(text, '[\s\pZ\pC]*');
CREATE OR REPLACE MACRO flag(value) AS coalesce(try_cast(value AS BOOLEAN), try_cast(value AS DOUBLE) <> 0);
"""


def define_value_macros(database: Database) -> None:
    """Define tidy, is_blank and flag."""
    database.execute(_MACROS)


def cell(field: str, column: str, kind: str, nulls: Sequence[str] = ()) -> str:
    """SQL for a column of this DuckDB type as the text of a field, or null. `nulls` are further missing words."""
    written = as_text(column, kind)
    words = [*(_DATABASE_NULLS if field in _FREE_TEXT else _MISSING), *nulls]
    if field in _NEVER_A_CLASS:
        words += ["None", "none", "NONE", "Null"]
    missing = ", ".join(map(literal, words))
    value = written if field == "text" else f"tidy({written})"
    value = f"CASE WHEN {f'trim({value})' if nulls else value} NOT IN ({missing}) THEN {value} END"
    if field == "patient_id":  # without the apostrophe that keeps a spreadsheet from taking it for a formula
        value = rf"regexp_replace({value}, '^''([=+@-])', '\1')"
    if field in ID_FIELDS:
        return without_point_zero(value)
    if field == "is_error":
        return f"coalesce({value}, 'false')"  # so that null means that the table has no such column
    return value


def without_point_zero(value: str) -> str:
    """SQL for an id without the .0 that pandas writes once a column has a gap. A longer one has been rounded."""
    return rf"regexp_replace({value}, '^(\d{{1,15}})\.0$', '\1')"


def as_text(name: str, kind: str) -> str:
    """SQL for a column of this DuckDB type as text."""
    name = identifier(name)
    if kind == "BLOB":
        return f"decode({name})"
    if kind.startswith("DECIMAL"):
        return f"if({name} = trunc({name}), {name}::HUGEINT::VARCHAR, {name}::VARCHAR)"
    if kind not in _EXACT_BELOW:
        return f"{name}::VARCHAR"
    # pandas turns a column of whole numbers into floats as soon as one is missing.
    return f"""CASE WHEN isnan({name}) THEN NULL
        WHEN isfinite({name}) AND abs({name}) >= {_EXACT_BELOW[kind]} THEN printf('%.16e', {name})
        WHEN isfinite({name}) AND {name} = trunc({name}) THEN {name}::BIGINT::VARCHAR
        ELSE {name}::VARCHAR END"""


def in_categories(wanted: Sequence[str], category: str = "category") -> str:
    """SQL for whether a note has one of these categories. If none is given, every note has."""
    names = ", ".join(literal(name.strip().lower()) for name in wanted)
    return f"coalesce(lower({category}), '') IN ({names})" if wanted else "true"


def is_nested(kind: str) -> bool:
    """Whether a DuckDB type holds lists or objects."""
    return kind == "JSON" or kind.endswith("]") or kind.startswith(("STRUCT", "MAP"))
