"""Read the tables that go with notes: labels and splits."""

import pandas as pd

from longnote.corpus.memory import TableInput
from longnote.corpus.names import key_of
from longnote.corpus.settings import SourceSettings
from longnote.corpus.tables.columns import Schema
from longnote.corpus.tables.reader import Table, read_table
from longnote.errors import InputError, list_labels
from longnote.io.database import Database

_SPLITS = Schema("given_splits", fields=("patient_id", "split"), required=("patient_id", "split"))

_BINARY = dict.fromkeys(("true", "yes", "y", "t"), "1") | dict.fromkeys(("false", "no", "n", "f"), "0")
_SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "tuning", "dev"),
    "test": ("test", "held_out"),
}


def as_binary(values: pd.Series) -> pd.Series:
    """Parse labels such as 1, true or no into 1.0 or 0.0, and anything else into NaN."""
    words = values.astype("string").str.lower().replace(_BINARY).str.replace(",", ".")
    numbers = pd.to_numeric(words, errors="coerce").astype(float)
    return numbers.where(numbers.isin([0, 1]))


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
