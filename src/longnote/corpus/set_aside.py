"""The files in `set-aside/`, where earlier releases kept the notes of a corpus that they replaced."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from longnote.io.database import Database
from longnote.io.storage import Location
from longnote.schema import Indices

FOLDER = "set-aside"
_NAME = re.compile(r"longnote-\d{8}T\d{6}-[0-9a-f]{8}(-replaced)?\.parquet")
_ROWS_AT_ONCE = 4096


def is_set_aside(file: Location) -> bool:
    """Whether longnote wrote this file to keep the notes of a replaced corpus."""
    return file.parent.name == FOLDER and bool(_NAME.fullmatch(file.name))


def set_aside_files(root: Location) -> list[Location]:
    files = [root / FOLDER / name for name in (root / FOLDER).files()]
    return [file for file in files if is_set_aside(file)]


def load_set_aside(database: Database, root: Location) -> None:
    """Create the table `set_aside`: each note's ids, time and `text_hash`, and its `position` in its `file`."""
    database.execute("""
        CREATE TABLE set_aside (
            note_id VARCHAR, patient_id VARCHAR, charttime TIMESTAMP, text_hash VARCHAR, file VARCHAR, position BIGINT)
    """)
    insert = (
        "INSERT INTO set_aside SELECT note_id, patient_id, charttime, sha256(text), ?, position FROM batch"
    )
    for file in set_aside_files(root):
        for batch, positions in _batches(file):
            notes = batch.select(["note_id", "patient_id", "charttime", "text"])
            database.register("batch", notes.append_column("position", pa.array(positions)))
            database.execute(insert, [file.name])


def remove_rows(root: Location, name: str, gone: Sequence[int], draft: Location) -> None:
    """Write a file again without the rows at these positions, or delete it if no other is left."""
    file = root / FOLDER / name
    positions_gone = np.array(gone)
    remaining = (batch.filter(~np.isin(positions, positions_gone)) for batch, positions in _batches(file))
    draft.write_tables(batch for batch in remaining if len(batch))
    if draft.exists():
        draft.move_to(file)
    else:
        file.delete()


def _batches(file: Location) -> Iterator[tuple[pa.Table, Indices]]:
    """A file's rows, a few at a time, with their positions."""
    start = 0
    with file.open_parquet() as rows:
        for batch in rows.iter_batches(_ROWS_AT_ONCE):
            yield pa.table(batch), np.arange(start, start + len(batch))
            start += len(batch)
