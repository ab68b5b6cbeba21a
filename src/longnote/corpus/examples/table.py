"""Read a table of examples, and refuse one whose rows would use notes from their future."""

import re
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa

from longnote.corpus.ingest.checks import refuse_ids_as_floats
from longnote.corpus.labels import read_rows_of_patients
from longnote.corpus.memory import TableInput
from longnote.corpus.names import key_of
from longnote.corpus.parts import Corpus
from longnote.corpus.settings import NO_COLUMN, SourceSettings
from longnote.corpus.tables.clock import settle_clock
from longnote.corpus.tables.columns import Schema
from longnote.corpus.tables.reader import Table
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, column, scalar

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

_DATE = (
    r"(?i)(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d\d?[- ]?[a-z]{3,9}[- ]?\d\d(\d\d)?"
    r"|[a-z]{3,9} \d\d?, \d{4})([ T:].*)?"
)
_NAME_OF_A_DATE = r"date|dttm|_(dt|ts|at)$"
_COUNTED_DATE = r"(\d{5}|\d{8})([.,]\d+)?"  # as Excel and SAS count days, or YYYYMMDD
_VALUES_TO_LOOK_AT = 10_000


def read_examples(
    database: Database, where: TableInput, settings: SourceSettings, corpus: Corpus | None = None
) -> pd.DataFrame:
    """Read a table of examples: the columns of `KEYS`, null where it lacks one, then the rest as text.

    The prediction times are put on the clock of `corpus`.
    """
    table = _read_checked(database, where, settings, corpus)
    return table.to_pandas(prediction_time="on_clock(prediction_time)")


def load_examples(database: Database, where: TableInput, settings: SourceSettings, corpus: Corpus) -> int:
    """Like `read_examples`, for any number of rows, of which only the keys are wanted. It returns their number.

    It creates the table `examples`: the columns of `KEYS`, and `example`, which is the row's place from 0.
    """
    table = _read_checked(database, where, settings, corpus)
    database.execute("""
        CREATE TABLE examples AS
        SELECT row_number() OVER (ORDER BY rowid) - 1 AS example, patient_id, encounter_id,
            on_clock(prediction_time)::TIMESTAMP AS prediction_time
        FROM given_examples
    """)
    if not table.column_of("prediction_time"):
        query = "SELECT {0} FROM given_examples WHERE {0} IS NOT NULL LIMIT ?"
        others = {
            name: pd.Series(column(database, query.format(alias), _VALUES_TO_LOOK_AT), dtype="str")
            for name, alias in table.aliases.items()
        }
        refuse_unused_dates(pd.DataFrame(others).assign(prediction_time=pd.NaT), others, corpus, settings)
    return len(table)


def create_examples(database: Database, rows: pd.DataFrame) -> None:
    """Create the table of `load_examples` from rows that are in memory."""
    keys = pa.Table.from_pandas(rows[KEYS.names], KEYS, preserve_index=False)
    database.from_arrow(keys.append_column("example", pa.arange(0, len(rows)))).create("examples")


def _read_checked(
    database: Database, where: TableInput, settings: SourceSettings, corpus: Corpus | None
) -> Table:
    if corpus:
        refuse_ids_as_floats(database, corpus)
    table = read_rows_of_patients(database, where, _EXAMPLES, settings)
    settle_clock(table, settings.time_zone, corpus.is_utc if corpus else None)
    time_column = table.column_of("prediction_time")
    limit = "prediction_time" if time_column else "encounter_id"
    unlimited = scalar(database, f"SELECT count(*) FROM given_examples WHERE {limit} IS NULL")
    is_empty = unlimited == len(table)
    if is_empty and table.column_of(limit) and (time_column or not settings.column_of("prediction_time")):
        raise InputError(
            f"In {where}, {table.column_of(limit)} is empty. Fill it in, or give --prediction-time-column "
            f"{NO_COLUMN} to use every note."
        )
    if unlimited and not is_empty:
        raise InputError(
            f"In {where}, {unlimited:,} rows have no {limit} and the others do. "
            "Without one a row would use every note, so fill it in or remove the row."
        )
    return table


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
