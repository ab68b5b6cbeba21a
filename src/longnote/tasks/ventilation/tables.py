"""Load the rows and columns of MIMIC-III that the cohort needs."""

from pathlib import Path

import duckdb

from longnote.corpus.formats.faults import explaining_faults
from longnote.corpus.formats.sources import bulk_expression, table_expression
from longnote.corpus.names import key_of
from longnote.errors import InputError
from longnote.io.database import Database, column, identifier

_SUFFIXES = (".csv.gz", ".csv", ".parquet")
_READERS = {
    "text": "{0}::VARCHAR",
    "number": "{0}::DOUBLE",
    "id": r"regexp_replace({0}::VARCHAR, '\.0$', '')",  # pandas writes 123.0 once a column has a gap
    # DuckDB would take 01/02/03 for a day of the year 1, so such a value is made to fail.
    "time": r"regexp_replace({0}::VARCHAR, '^\s*\d\d?\D', '?')::TIMESTAMP",
}

_COLUMNS = {
    "patients": {"subject_id": "id", "gender": "text", "dob": "time", "dod": "time"},
    "admissions": {"hadm_id": "id", "admission_location": "text", "ethnicity": "text"},
    "icustays": {"icustay_id": "id", "subject_id": "id", "hadm_id": "id", "intime": "time"},
    "diagnoses_icd": {"hadm_id": "id", "icd9_code": "text"},
    "d_icd_diagnoses": {"icd9_code": "text", "long_title": "text"},
    "procedureevents_mv": {"icustay_id": "id", "itemid": "number", "starttime": "time"},
    "chartevents": {
        "icustay_id": "id",
        "itemid": "number",
        "charttime": "time",
        "value": "text",
        "error": "number",
    },
}


TABLE_NAMES = (*_COLUMNS, "noteevents")


def is_needed(file_name: str) -> bool:
    """Whether a file is one of the MIMIC-III tables that the cohort reads."""
    return file_name.lower() in {name + suffix for name in TABLE_NAMES for suffix in _SUFFIXES}


def find_table(folder: Path, name: str) -> Path | None:
    """The file of a named table in the folder, in any case and format, or None."""
    files = {path.name.lower(): path for path in folder.glob("*")}
    return next((files[name + suffix] for suffix in _SUFFIXES if name + suffix in files), None)


def find_tables(folder: Path) -> dict[str, Path]:
    """The file of each table that the cohort reads. A folder that lacks one is refused."""
    paths = {name: path for name in TABLE_NAMES if (path := find_table(folder, name))}
    missing = [name.upper() for name in TABLE_NAMES if name not in paths]
    if missing:
        raise InputError(f"{folder} has no {', '.join(missing)}. Give the folder of MIMIC-III's tables.")
    return paths


def load_tables(database: Database, paths: dict[str, Path], chart_items: list[int]) -> None:
    """Load all but the notes into DuckDB. CHARTEVENTS streams through a filter that keeps `chart_items`."""
    for name in _COLUMNS:
        path = paths[name]
        wanted = (
            f"itemid::INTEGER IN ({', '.join(map(str, chart_items))})" if name == "chartevents" else "true"
        )
        with explaining_faults(path):
            _load(database, name, path, wanted)


def _load(database: Database, name: str, path: Path, wanted: str) -> None:
    columns = _COLUMNS[name]
    read = bulk_expression if name == "chartevents" else table_expression
    source = read(database, path, header_names=columns)
    present = {key_of(found): identifier(found) for found in column(database, f"DESCRIBE FROM {source}")}
    if missing := [field.upper() for field in columns if field not in present]:
        raise InputError(
            f"{path} has no column {', '.join(missing)}. Give MIMIC-III's table as it was published."
        )
    values = [_READERS[kind].format(present[field]) + f" AS {field}" for field, kind in columns.items()]
    try:
        database.execute(f"CREATE TABLE {name} AS SELECT {', '.join(values)} FROM {source} WHERE {wanted}")
    except duckdb.ConversionException:
        raise InputError(
            f"{path} has a time or a number that cannot be read. Times must start with the year, as MIMIC's do."
        ) from None
