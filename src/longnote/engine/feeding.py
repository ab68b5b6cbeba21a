"""Feed a training through Ray Data. A step's batch depends on its number alone, so any step can be resumed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import ray.data

from longnote.errors import redacted
from longnote.io.database import Database, scalar
from longnote.io.storage import Location
from longnote.schema import Indices

SHUFFLED = "ORDER BY md5(patient_id || '/' || place)"

_ROWS_PER_GROUP = 1024
_ROWS_PER_READ = 16 * _ROWS_PER_GROUP


@dataclass(frozen=True)
class Feed:
    """A file of training examples, a row each, which were shuffled once."""

    file: Location
    count: int

    @classmethod
    def write(cls, database: Database, rows: str, columns: str, file: Location) -> Self:
        """Shuffle these `columns` of `rows` out of core. Each row is known by its `patient_id` and `place`."""
        shuffled = database.sql(f"SELECT {columns} FROM {rows} {SHUFFLED}").to_arrow_reader(_ROWS_PER_GROUP)
        file.write_tables(pa.Table.from_batches([batch]) for batch in shuffled)
        return cls(file, scalar(database, f"SELECT count(*) FROM {rows}"))

    def batches(self, first_step: int, steps: int, batch_size: int, seed: int) -> Iterator[pa.Table]:
        """The global batches from `first_step`, counted from 0, up to `steps`."""
        start, stop = first_step * batch_size, steps * batch_size
        reads = [
            {"start": i, "stop": min(i + _ROWS_PER_READ, stop)} for i in range(start, stop, _ROWS_PER_READ)
        ]
        if not reads:
            return
        dataset = ray.data.from_items(reads, override_num_blocks=len(reads))
        dataset.context.execution_options.preserve_order = True
        dataset.context.enable_progress_bars = False
        dataset.context.execution_no_progress_timeout_s = -1  # a slow model may take hours over one read
        rows = dataset.map_batches(
            partial(_read, file=self.file, count=self.count, seed=seed),
            batch_size=1,
            batch_format="pyarrow",
            num_cpus=0,  # the training workers may hold every one
            compute=ray.data.TaskPoolStrategy(size=1),
        )
        yield from rows.iter_batches(batch_size=batch_size, batch_format="pyarrow")


def load_parts(database: Database, name: str, parts: Iterable[Location], schema: pa.Schema) -> None:
    """Make a table of the files that tasks wrote, reading one at a time."""
    batches = (batch for part in parts for batch in part.read_table().cast(schema).to_batches())
    database.from_arrow(pa.RecordBatchReader.from_batches(schema, batches)).create(name)


def rows_at(start: int, stop: int, count: int, seed: int) -> Indices:
    """The file's rows at these places of the endless stream. Each epoch shuffles row groups, and the rows in each."""
    rows = []
    for epoch in range(start // count, (stop - 1) // count + 1):
        rng = np.random.default_rng([seed, epoch])
        turn_of_group = rng.permutation(count // _ROWS_PER_GROUP + 1)
        order = np.argsort(turn_of_group[np.arange(count) // _ROWS_PER_GROUP] + rng.random(count))
        rows.append(order[max(start - epoch * count, 0) : stop - epoch * count])
    return np.concatenate(rows)


def _read(places: pa.Table, file: Location, count: int, seed: int) -> pa.Table:
    with redacted():
        return file.read_rows(rows_at(**places.to_pylist()[0], count=count, seed=seed))
