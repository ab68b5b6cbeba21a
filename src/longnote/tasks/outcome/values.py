"""Read the values of a labels table's column, which arrive as text."""

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.values import define_macros
from longnote.errors import InputError, list_labels
from longnote.io.database import open_database
from longnote.io.storage import memory_folder

_DECIMAL_COMMA = r"^(-?\d+),(\d{1,2}|\d{4,})$"  # with three digits it may as well mark thousands
_UNKNOWN = "If these mean that it is unknown, empty them or name them with --null."


def as_numbers(values: pd.Series) -> pd.Series:
    """The values as finite numbers, and NaN for anything else."""
    text = values.astype("string").str.replace(_DECIMAL_COMMA, r"\1.\2", regex=True)
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers))


def as_categories(values: pd.Series) -> pd.Series:
    """The values in one spelling, whatever their case and however their accents are encoded."""
    return values.astype("string").str.normalize("NFKC").str.casefold()


def as_times(values: pd.Series, date_formats: tuple[str, ...]) -> pd.Series:
    """The values as times, read as the notes' times are, and NaT for anything else."""
    with memory_folder() as folder, open_database(folder) as database:
        define_macros(database, date_formats)
        written = database.from_arrow(pa.table({"written": pa.array(values, pa.string())}))
        times = written.project("moment(written) AS time").to_arrow_table()["time"]
    return times.to_pandas().set_axis(values.index)


def is_mostly_numbers(values: pd.Series) -> bool:
    """By distinct values, so that one word for "unknown" does not count for much, however often it comes."""
    distinct = values.dropna().drop_duplicates().astype("string")
    return bool(distinct.str.fullmatch(r"[-+]?[\d,]*\.?\d+([eE][-+]?\d+)?").sum() >= 0.75 * len(distinct))


def refuse_strays(values: pd.Series, parsed: pd.Series, expected: str, advice: str = _UNKNOWN) -> pd.Series:
    """Return `parsed`, unless it lacks a value that was written."""
    if len(strays := values[values.notna() & parsed.isna()]):
        raise InputError(
            f"The column '{values.name}' is not {expected}: {len(strays):,} rows hold values such as "
            f"{list_labels(strays.unique()[:3])}. {advice}"
        )
    return parsed
