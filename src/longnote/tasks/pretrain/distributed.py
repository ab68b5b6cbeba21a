"""Feed pretraining through Ray Data. A step's batch depends on its number alone, so any step can be resumed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import ray.data

from longnote.errors import redacted
from longnote.io.storage import Location
from longnote.schema import Indices

ROWS_PER_GROUP = 1024
_ROWS_PER_READ = 16 * ROWS_PER_GROUP


@dataclass(frozen=True)
class Sequences:
    """The tokenised corpus: a file of training sequences, and the held-out ones in memory."""

    file: Location  # the training sequences, shuffled once
    count: int
    held_out: list[Indices]
    token_counts: Indices

    def batches(self, first_step: int, steps: int, batch_size: int, seed: int) -> Iterator[list[Indices]]:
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
        for batch in rows.iter_batches(batch_size=batch_size, batch_format="pyarrow"):
            yield [tokens.astype(np.int64) for tokens in batch["tokens"].to_numpy()]


def rows_at(start: int, stop: int, count: int, seed: int) -> Indices:
    """The file's rows at these places of the endless stream. Each epoch shuffles row groups, and the rows in each."""
    rows = []
    for epoch in range(start // count, (stop - 1) // count + 1):
        rng = np.random.default_rng([seed, epoch])
        turn_of_group = rng.permutation(count // ROWS_PER_GROUP + 1)
        order = np.argsort(turn_of_group[np.arange(count) // ROWS_PER_GROUP] + rng.random(count))
        rows.append(order[max(start - epoch * count, 0) : stop - epoch * count])
    return np.concatenate(rows)


def _read(places: pa.Table, file: Location, count: int, seed: int) -> pa.Table:
    with redacted():
        return file.read_rows(rows_at(**places.to_pylist()[0], count=count, seed=seed))
