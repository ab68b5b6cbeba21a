"""Read the small tables that go with notes: labels, examples and splits."""

import logging
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa

from longnote.corpus.checks import why_not_a_date
from longnote.corpus.memory import MemoryTable, TableInput
from longnote.corpus.names import PATIENT_NAMES, find, key_of
from longnote.corpus.settings import SourceSettings
from longnote.corpus.small_tables import read_small_tables
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, identifier

log = logging.getLogger(__name__)

# What makes a row one example.
KEYS = pa.schema(
    [("patient_id", pa.string()), ("encounter_id", pa.string()), ("prediction_time", pa.timestamp("us"))]
)
_ALIASES = {
    "patient_id": PATIENT_NAMES,
    "encounter_id": ("encounter_id", "hadm_id", "visit_occurrence_id"),
    "prediction_time": ("prediction_time", "predictiontime"),
}
_BINARY = dict.fromkeys(("true", "yes", "y", "t"), "1") | dict.fromkeys(("false", "no", "n", "f"), "0")
# Row numbers, as pandas and R write them.
_UNNAMED = re.compile(r"\s*|column\d+|Unnamed: \d+|__index_level_\d+__")
_OFFSET = r":\d\d(?:\.\d+)? ?[+-](?!00:?00$|00$)\d\d(?::?\d\d)?$"
_SPLITS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "tuning", "dev"),
    "test": ("test", "held_out"),
}


def as_binary(values: pd.Series) -> pd.Series:
    """Parse labels such as 1, true or no into 1.0 or 0.0, and anything else into NaN."""
    words = values.astype("string").str.lower().replace(_BINARY).str.replace(",", ".")
    numbers = pd.to_numeric(words, errors="coerce").astype(float)
    return numbers.where(numbers.isin([0, 1]))


def read_examples(database: Database, where: TableInput, settings: SourceSettings) -> pd.DataFrame:
    """Read a table of examples: the columns of `KEYS`, null where it lacks one, then the rest as text."""
    files = read_small_tables(database, where, settings, _aliases("patient_id", settings))
    tables = [table for path, rows in files if len(table := _examples(database, path, rows, settings))]
    if not tables:
        raise InputError(f"{where} has no rows: it is empty, or a header alone. Export it again.")
    table = pd.concat(tables, ignore_index=True)
    if table["prediction_time"].isna().nunique() == 2:
        raise InputError(
            f"In {where}, {table['prediction_time'].isna().sum():,} rows have no prediction_time and the others do. "
            "Without one a row would use every note, so fill it in or remove the row."
        )
    if table["prediction_time"].isna().all() and table["encounter_id"].isna().nunique() == 2:
        raise InputError(
            f"In {where}, {table['encounter_id'].isna().sum():,} rows have no encounter_id and the others do. "
            "Without one a row would use every note, so fill it in or remove the row."
        )
    return table


def read_splits(database: Database, where: TableInput, settings: SourceSettings) -> dict[str, str]:
    """Each listed patient's split: train, validation or test."""
    table = read_examples(database, where, settings).rename(columns=key_of)
    if "split" not in table:
        raise InputError(f"{where} has no column 'split'. Give a table of patient_id and split.")
    names = {word: split for split, words in _SPLITS.items() for word in words}
    written = table["split"].fillna("").map(key_of)
    if unknown := sorted(set(written) - set(names)):
        raise InputError(
            f"{where} has the split '{list_labels(unknown[:1]) if unknown[0] else ''}'. "
            "Use train, validation and test, or MEDS's train, tuning and held_out."
        )
    splits = written.map(names).groupby(table["patient_id"])
    if len(twice := splits.nunique().loc[lambda counts: counts > 1].index):
        raise InputError(
            f"{where} puts patients such as {list_labels(twice[:3])} in two splits. Give each one."
        )
    if "test" not in set(splits.first()):
        raise InputError(f"{where} lists no test patient. Mark them as test, or as held_out.")
    return dict(splits.first().items())


def _examples(
    database: Database, path: Path | MemoryTable, rows: pd.DataFrame, settings: SourceSettings
) -> pd.DataFrame:
    keys = {key: find(rows.columns, _aliases(key, settings)) for key in _ALIASES}
    if keys["patient_id"] is None:
        raise InputError(
            f"{path} has no column 'patient_id' or 'subject_id'. Its first row must name the columns."
        )
    text = {key: identifier(name) if name else "NULL::VARCHAR" for key, name in keys.items()}
    values = [f"{text[key]} AS {key}" for key in ("patient_id", "encounter_id")]
    values += [f"moment({text['prediction_time']}) AS prediction_time"]
    values += [f'stated({text["prediction_time"]}) AS "(time written)"']
    others = [name for name in rows if name not in keys.values() and not _UNNAMED.fullmatch(name)]
    values += [f"{_cell(identifier(name))} AS {identifier(name.strip())}" for name in others]
    written = database.from_arrow(pa.Table.from_pandas(rows))
    table = written.project(", ".join(values)).to_arrow_table().to_pandas().dropna(how="all")
    # Parquet's null column is how `predict` writes that there is no time. In text it is a failed export.
    if (
        keys["prediction_time"]
        and isinstance(path, Path)
        and path.suffix != ".parquet"
        and len(table)
        and table["(time written)"].isna().all()
    ):
        raise InputError(
            f"In {path}, prediction_time is empty. Fill it in, or remove the column to use every note."
        )
    return _checked(table, path, settings)


def _cell(text: str) -> str:
    """None is a group like any other, as for smoking."""
    return f"CASE WHEN {text} = 'None' THEN {text} ELSE stated({text}) END"


def _aliases(key: str, settings: SourceSettings) -> tuple[str, ...]:
    """A name that was given for the notes' column is known here too, and comes first."""
    given = getattr(settings, f"{key}_column", None)
    return (*([key_of(given)] if given else []), *_ALIASES[key])


def _checked(table: pd.DataFrame, path: Path | MemoryTable, settings: SourceSettings) -> pd.DataFrame:
    if table["(time written)"].astype("string").str.contains(_OFFSET).any():
        log.warning("The times of %s became UTC. The notes' times must have offsets too, or be in UTC.", path)
    if (nameless := table["patient_id"].isna()).any():
        raise InputError(
            f"In {path}, row {nameless.idxmax() + 1}, there is no patient id. Fill it in, or remove the row."
        )
    if len(unread := table.pop("(time written)")[table["prediction_time"].isna()].dropna()):
        fault = why_not_a_date(unread.iloc[0], settings)
        raise InputError(f"In {path}, row {unread.index[0] + 1}, the prediction_time {fault}.")
    return table
