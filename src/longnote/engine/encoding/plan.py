"""Compare a corpus with the store: what is left to encode, and where the rest is.

The joins run out of core, and leave a small table for each bucket. The driver keeps only totals.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from longnote.corpus.parts import Corpus, part_name
from longnote.engine.encoding.shards import BYTES_PER_TOKEN, Shard, cut_shards, tokens_of, tokens_per_shard
from longnote.io.database import open_database, stream_by_bucket
from longnote.io.storage import Location
from longnote.io.store import KEYS, VectorSet
from longnote.schema import Indices
from longnote.settings import DEFAULT_MEMORY_GB

_ROWS_AT_ONCE = 65_536
_VECTORS_AT_ONCE = 1024


@dataclass(frozen=True)
class Plan:
    """The texts of a corpus that the store lacks. A text that several notes share is planned once."""

    folder: Location
    buckets: list[int]
    notes_reused: int
    notes_left: int
    texts_left: int
    bytes_left: int

    @classmethod
    def make(
        cls,
        corpus: Corpus,
        vector_set: VectorSet | None,
        folder: Location,
        memory_gb: float = DEFAULT_MEMORY_GB,
    ) -> Self:
        """Find the texts that the vector set lacks, and list them in `folder`, bucket by bucket."""
        with open_database(folder, memory_gb) as database:
            database.from_arrow(corpus.scan(["patient_id", "text_hash", "text_bytes"])).create("notes")
            database.from_arrow(vector_set.keys() if vector_set else KEYS.empty_table()).create("stored")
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
        self,
        flops_per_token: int,
        device: str = "cpu",
        threads: int = 1,
        workers: int | None = 1,
        most_a_note: int | None = None,
        precision: str = "fp32",
    ) -> list[Shard]:
        """Cut the texts that are left into shards, sized for this model and these workers."""
        total = self.bytes_left / BYTES_PER_TOKEN
        if most_a_note is not None:
            total = sum(tokens_of(texts, most_a_note).sum() for _, texts in self._texts())
        full = tokens_per_shard(flops_per_token, device, threads, precision)
        return cut_shards(self._texts(), total, full, workers, most_a_note)

    def positions(self, shard: Shard) -> Indices:
        """Where the shard's notes are in their bucket."""
        table = (self.folder / part_name(shard.bucket)).read_rows(
            np.arange(shard.start, shard.stop), ["position"]
        )
        return table["position"].to_numpy()

    def _texts(self) -> Iterator[tuple[int, pa.Table]]:
        for bucket in self.buckets:
            yield bucket, (self.folder / part_name(bucket)).read_table(["patient_id", "text_bytes"])


@dataclass(frozen=True)
class StoredCorpus:
    """A corpus whose notes are all in the store, and where each is. It pickles small."""

    vector_set: VectorSet
    folder: Location
    buckets: list[int]

    @classmethod
    def locate(
        cls,
        corpus: Corpus,
        vector_set: VectorSet,
        folder: Location,
        memory_gb: float = DEFAULT_MEMORY_GB,
        without: Sequence[str] = (),
    ) -> Self:
        """Look up where each note's vectors are in the store.

        `without` holds the hashes of texts to leave out.
        """
        buckets = []
        with open_database(folder, memory_gb) as database:
            database.from_arrow(corpus.scan(["note_id", "patient_id", "is_error", "text_hash"])).create(
                "notes"
            )
            database.execute(
                "DELETE FROM notes WHERE list_contains(?::VARCHAR[], text_hash)", [list(without)]
            )
            database.from_arrow(vector_set.keys()).create("stored")
            query = """
                SELECT bucket, note_id, patient_id, is_error IS true AS is_error, text_hash, part, part_row
                FROM notes LEFT JOIN stored USING (text_hash)
                QUALIFY row_number() OVER (PARTITION BY bucket, position ORDER BY part) = 1
                ORDER BY bucket, position
            """
            for bucket, pieces in stream_by_bucket(database, query, _ROWS_AT_ONCE):
                (folder / part_name(bucket)).write_tables(map(vector_set.check_found, pieces))
                buckets.append(bucket)
        return cls(vector_set, folder, buckets)

    def read_all(self, columns: Sequence[str], rows: int = _VECTORS_AT_ONCE) -> Iterator[pa.Table]:
        """Yield what `read` does, for every bucket in turn."""
        for bucket in self.buckets:
            yield from self.read(bucket, columns, rows)

    def read(self, bucket: int, columns: Sequence[str], rows: int = _VECTORS_AT_ONCE) -> Iterator[pa.Table]:
        """The bucket's notes in pieces, in the corpus's order: their ids, `is_error`, and these stored columns."""
        keys = (self.folder / part_name(bucket)).read_table()
        for start in range(0, len(keys), rows):
            stored = self.vector_set.get(piece := keys.slice(start, rows), columns)
            yield pa.table(
                {name: piece[name] for name in ("note_id", "patient_id", "is_error")}
                | {name: stored[name] for name in columns}
            )

    def at(self, bucket: int, positions: Indices, columns: Sequence[str]) -> pa.Table:
        """These stored columns of some notes of a bucket, from which no text was left out."""
        return self.vector_set.get(
            (self.folder / part_name(bucket)).read_rows(positions, KEYS.names), columns
        )
