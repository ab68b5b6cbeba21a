"""What a corpus knows of its rows besides the notes: their versions, FHIR types and moves, and those it skipped."""

import pyarrow as pa

from longnote.corpus.parts import Corpus
from longnote.io.database import Database, write_query
from longnote.io.storage import Location
from longnote.schema import HISTORY

_HISTORY, _SKIPPED = "history.parquet", "skipped.parquet"


def load_history(database: Database, corpus: Corpus, table: str) -> None:
    """Create a table of `schema.HISTORY`. A corpus from before that file knows only which rows it skipped."""
    database.from_arrow(HISTORY.empty_table()).create(table)
    name = _HISTORY if (corpus.folder / _HISTORY).exists() else _SKIPPED
    with (corpus.folder / name).open_parquet() as file:
        database.register("stored", pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches()))
        database.execute(f"INSERT INTO {table} BY NAME FROM stored")
        database.unregister("stored")


def write_history(database: Database, folder: Location) -> None:
    """Write the table or view `history`, and the user's list of the rows in it that were skipped."""
    says_something = (
        "coalesce(reason, resource, version::VARCHAR) IS NOT NULL OR len(earlier_patient_ids) > 0"
    )
    rows = f"SELECT {', '.join(HISTORY.names)} FROM history WHERE {says_something} ORDER BY note_id, reason"
    write_query(database, rows, folder / _HISTORY)
    skipped = "SELECT note_id, reason FROM history WHERE reason IS NOT NULL ORDER BY ALL"
    write_query(database, skipped, folder / _SKIPPED)
