"""Compare a corpus with the store: what is left to encode, and where the rest is.

The joins run out of core, and leave a small table for each bucket. The driver keeps only totals.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from longnote.corpus.parts import Corpus, part_name
from longnote.database import open_database, stream_by_bucket
from longnote.schema import Indices
from longnote.settings import DEFAULT_MEMORY_GB
from longnote.storage import Location
from longnote.store import KEYS, Shelf

_SECONDS_PER_SHARD = 20
_FLOPS = {"cpu": 7e10, "cuda": 1e14}  # rough, for a thread and for a card
_BYTES_PER_TOKEN = 4
_MOST_BYTES, _MOST_NOTES = 4_000_000, 4096  # bound a worker's memory
_SHARDS_PER_WORKER = 4

_ROWS_AT_ONCE = 65_536
_VECTORS_AT_ONCE = 1024


class Shard(NamedTuple):
    """A slice of one bucket's missing texts."""

    bucket: int
    start: int
    stop: int
    text_bytes: int


@dataclass(frozen=True)
class Plan:
    """The corpus minus the store. A text that several notes share is planned once."""

    folder: Location
    buckets: list[int]
    notes_reused: int
    notes_left: int
    texts_left: int
    bytes_left: int

    @classmethod
    def make(
        cls, corpus: Corpus, shelf: Shelf | None, folder: Location, memory_gb: float = DEFAULT_MEMORY_GB
    ) -> Self:
        with open_database(folder, memory_gb) as database:
            database.from_arrow(corpus.scan(["patient_id", "text_hash", "text_bytes"])).create("notes")
            database.from_arrow(shelf.keys() if shelf else KEYS.empty_table()).create("stored")
            database.execute("""
                CREATE VIEW missing AS FROM notes ANTI JOIN stored USING (text_hash);
                CREATE TABLE work AS FROM missing
                    QUALIFY row_number() OVER (PARTITION BY text_hash ORDER BY bucket, position) = 1
            """)
            notes, notes_left, texts_left, bytes_left = database.execute("""
                SELECT (SELECT count(*) FROM notes), (SELECT count(*) FROM missing),
                    count(*), coalesce(sum(text_bytes), 0) FROM work
            """).fetchall()[0]
            query = "SELECT bucket, position, patient_id, text_bytes FROM work ORDER BY bucket, position"
            buckets = []
            for bucket, pieces in stream_by_bucket(database, query, _ROWS_AT_ONCE):
                (folder / part_name(bucket)).write_tables(pieces)
                buckets.append(bucket)
        return cls(folder, buckets, notes - notes_left, notes_left, texts_left, bytes_left)

    def shards(
        self, flops_per_token: int, device: str = "cpu", threads: int = 1, workers: int = 1
    ) -> list[Shard]:
        """Shards of well under a minute each, and several a worker, so that all end at about the same time."""
        by_time = _FLOPS[device] * threads * _SECONDS_PER_SHARD / flops_per_token * _BYTES_PER_TOKEN
        target = min(by_time, self.bytes_left / workers / _SHARDS_PER_WORKER, _MOST_BYTES / 2)
        return [shard for bucket in self.buckets for shard in self._cut(bucket, target)]

    def positions(self, shard: Shard) -> Indices:
        """Where the shard's notes are in their bucket."""
        table = (self.folder / part_name(shard.bucket)).read_rows(
            np.arange(shard.start, shard.stop), ["position"]
        )
        return table["position"].to_numpy()

    def _cut(self, bucket: int, target: float) -> Iterator[Shard]:
        """Cut between charts where that can wait, so that text copied forward meets its twin."""
        table = (self.folder / part_name(bucket)).read_table(["patient_id", "text_bytes"])
        patients = table["patient_id"].to_pylist()
        start = size = 0
        for stop, text_bytes in enumerate(table["text_bytes"].to_pylist(), 1):
            size += text_bytes
            is_last = stop == len(patients)
            limit = target if is_last or patients[stop] != patients[stop - 1] else 2 * target
            if is_last or size >= limit or stop - start == _MOST_NOTES:
                yield Shard(bucket, start, stop, size)
                start, size = stop, 0


@dataclass(frozen=True)
class StoredCorpus:
    """A corpus whose notes are all in the store, and where each is. It pickles small."""

    shelf: Shelf
    folder: Location
    buckets: list[int]

    @classmethod
    def locate(
        cls,
        corpus: Corpus,
        shelf: Shelf,
        folder: Location,
        memory_gb: float = DEFAULT_MEMORY_GB,
        without: Sequence[str] = (),
    ) -> Self:
        """`without` holds the hashes of texts to leave out."""
        buckets = []
        with open_database(folder, memory_gb) as database:
            database.from_arrow(corpus.scan(["note_id", "patient_id", "text_hash"])).create("notes")
            database.execute(
                "DELETE FROM notes WHERE list_contains(?::VARCHAR[], text_hash)", [list(without)]
            )
            database.from_arrow(shelf.keys()).create("stored")
            query = """
                SELECT bucket, note_id, patient_id, part, part_row FROM notes LEFT JOIN stored USING (text_hash)
                QUALIFY row_number() OVER (PARTITION BY bucket, position ORDER BY part) = 1
                ORDER BY bucket, position
            """
            for bucket, pieces in stream_by_bucket(database, query, _ROWS_AT_ONCE):
                (folder / part_name(bucket)).write_tables(_all_found(piece, shelf) for piece in pieces)
                buckets.append(bucket)
        return cls(shelf, folder, buckets)

    def read_all(self, columns: Sequence[str], rows: int = _VECTORS_AT_ONCE) -> Iterator[pa.Table]:
        for bucket in self.buckets:
            yield from self.read(bucket, columns, rows)

    def read(self, bucket: int, columns: Sequence[str], rows: int = _VECTORS_AT_ONCE) -> Iterator[pa.Table]:
        """The bucket's notes in pieces, in the corpus's order: their ids, and these columns of the store."""
        with (self.folder / part_name(bucket)).open_parquet() as file:
            for batch in file.iter_batches(rows):
                keys = pa.Table.from_batches([batch])
                stored = self.shelf.get(keys, columns)
                yield pa.table(
                    {name: keys[name] for name in ("note_id", "patient_id")}
                    | {name: stored[name] for name in columns}
                )


def _all_found(keys: pa.Table, shelf: Shelf) -> pa.Table:
    if keys["part"].null_count:
        raise OSError(f"Vectors that were just written are not in {shelf.folder}. Run the command again.")
    return keys
