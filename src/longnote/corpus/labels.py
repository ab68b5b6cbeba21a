"""Read the tables that go with notes: labels, examples and splits."""

import re
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa

from longnote.corpus.ingest.checks import refuse_ids_as_floats
from longnote.corpus.memory import TableInput
from longnote.corpus.names import key_of
from longnote.corpus.parts import Corpus
from longnote.corpus.settings import NO_COLUMN, SourceSettings
from longnote.corpus.tables.clock import settle_clock
from longnote.corpus.tables.columns import Schema
from longnote.corpus.tables.reader import Table, read_table
from longnote.errors import InputError, list_labels
from longnote.io.database import Database

# What makes a row one example.
KEYS = pa.schema(
    [("patient_id", pa.string()), ("encounter_id", pa.string()), ("prediction_time", pa.timestamp("us"))]
)
_EXAMPLES = Schema(
    "given_examples",
    fields=tuple(KEYS.names),
    required=("patient_id",),
    flagged=("prediction_time",),
    keeps_other_columns=True,
)
_SPLITS = Schema("given_splits", fields=("patient_id", "split"), required=("patient_id", "split"))

_BINARY = dict.fromkeys(("true", "yes", "y", "t"), "1") | dict.fromkeys(("false", "no", "n", "f"), "0")
_SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "tuning", "dev"),
    "test": ("test", "held_out"),
}
_DATE = (
    r"(?i)(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d\d?[- ]?[a-z]{3,9}[- ]?\d\d(\d\d)?"
    r"|[a-z]{3,9} \d\d?, \d{4})([ T:].*)?"
)
_NAME_OF_A_DATE = r"date|dttm|_(dt|ts|at)$"
_COUNTED_DATE = r"(\d{5}|\d{8})([.,]\d+)?"  # as Excel and SAS count days, or YYYYMMDD


def as_binary(values: pd.Series) -> pd.Series:
    """Parse labels such as 1, true or no into 1.0 or 0.0, and anything else into NaN."""
    words = values.astype("string").str.lower().replace(_BINARY).str.replace(",", ".")
    numbers = pd.to_numeric(words, errors="coerce").astype(float)
    return numbers.where(numbers.isin([0, 1]))


def read_examples(
    database: Database, where: TableInput, settings: SourceSettings, corpus: Corpus | None = None
) -> pd.DataFrame:
    """Read a table of examples: the columns of `KEYS`, null where it lacks one, then the rest as text.

    The prediction times are put on the clock of `corpus`.
    """
    if corpus:
        refuse_ids_as_floats(database, corpus)
    table = read_rows_of_patients(database, where, _EXAMPLES, settings)
    settle_clock(table, settings.time_zone, corpus.is_utc if corpus else None)
    rows = table.to_pandas(prediction_time="on_clock(prediction_time)")
    time_column = table.column_of("prediction_time")
    if time_column and rows["prediction_time"].isna().all():
        raise InputError(
            f"In {where}, {time_column} is empty. Fill it in, or give --prediction-time-column {NO_COLUMN} to use "
            "every note."
        )
    limit = "prediction_time" if time_column else "encounter_id"
    unlimited = rows[limit].isna().sum()
    encounter_column = table.column_of("encounter_id")
    if encounter_column and unlimited == len(rows) and not settings.column_of("prediction_time"):
        raise InputError(
            f"In {where}, {encounter_column} is empty. Fill it in, or give --prediction-time-column {NO_COLUMN} to "
            "use every note."
        )
    if 0 < unlimited < len(rows):
        raise InputError(
            f"In {where}, {unlimited:,} rows have no {limit} and the others do. "
            "Without one a row would use every note, so fill it in or remove the row."
        )
    return rows


def refuse_unused_dates(
    examples: pd.DataFrame, unused: Iterable[str], corpus: Corpus, settings: SourceSettings
) -> None:
    """Refuse examples without a cut-off if one of their `unused` columns may have been meant as that."""
    if settings.column_of("prediction_time") or examples["prediction_time"].notna().any():
        return
    dates = [name for name in unused if _holds_dates(name, examples[name].dropna())]
    if dates and corpus.has_times():
        raise InputError(
            f"The rows have no prediction time, so later notes would count, and their dates in {list_labels(dates)} "
            "are not used. Name the cut-off with --prediction-time-column, or give "
            f"--prediction-time-column {NO_COLUMN} if no note can give the outcome away."
        )


def _holds_dates(name: str, values: pd.Series) -> bool:
    if re.search("birth|dob", key_of(name)) or values.empty:
        return False
    is_date = values.str.fullmatch(_DATE)
    if re.search(_NAME_OF_A_DATE, key_of(name)):
        is_date |= values.str.fullmatch(_COUNTED_DATE)
    return bool(is_date.mean() >= 0.5)


def read_splits(database: Database, where: TableInput, settings: SourceSettings) -> dict[str, str]:
    """Each listed patient's split: train, validation or test."""
    rows = read_rows_of_patients(database, where, _SPLITS, settings).to_pandas()
    names = {word: split for split, words in _SPLIT_NAMES.items() for word in words}
    written = rows["split"].fillna("").map(key_of)
    unknown = sorted(set(written) - set(names))
    if unknown:
        raise InputError(
            f"{where} has the split '{list_labels(unknown[:1]) if unknown[0] else ''}'. "
            "Use train, validation and test, or MEDS's train, tuning and held_out."
        )
    splits = written.map(names).groupby(rows["patient_id"])
    twice = splits.nunique().loc[lambda counts: counts > 1].index
    if len(twice):
        raise InputError(
            f"{where} puts patients such as {list_labels(twice[:3])} in two splits. Give each one."
        )
    if "test" not in set(splits.first()):
        raise InputError(f"{where} lists no test patient. Mark them as test, or as held_out.")
    return dict(splits.first().items())


def read_rows_of_patients(
    database: Database, where: TableInput, schema: Schema, settings: SourceSettings
) -> Table:
    """`read_table` for a table that must have rows, each of which names a patient."""
    table = read_table(database, where, schema, settings)
    if not len(table):
        raise InputError(f"{where} has no rows: it is empty, or a header alone. Export it again.")
    table.refuse("patient_id", "patient_id IS NULL", "is missing. Fill it in, or remove the row")
    return table
