"""A vector for each row of --examples, from the notes that were known at its time."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from longnote.corpus.examples.matching import NOTE_COLUMNS, examples_with_notes, match_notes, write_used_notes
from longnote.corpus.examples.table import KEYS, load_examples
from longnote.corpus.parts import Corpus, part_name
from longnote.encoders.pooling import Pooling, pool, side_by_side
from longnote.engine.encoding.plan import StoredCorpus
from longnote.io.database import Database, open_database, stream_by_bucket
from longnote.io.storage import Location
from longnote.io.workspace import Workspace
from longnote.schema import Floats
from longnote.tasks.embed.settings import EmbedSettings

_ROWS_AT_ONCE = 1024

# A plain list, since some versions of Arrow cannot read a missing list of fixed size.
_VECTOR = pa.list_(pa.float32())


@dataclass(frozen=True)
class BucketedExamples:
    """The rows of the user's table, each in the bucket of its patient's notes. It pickles small."""

    notes: Corpus  # those that any row uses
    folder: Location  # of the rows
    count: int
    lookback_days: int | None

    @classmethod
    def read(cls, corpus: Corpus, settings: EmbedSettings, workspace: Workspace) -> Self | None:
        """Those of --examples, if it is given."""
        if settings.examples is None:
            return None
        folder = workspace.new_scratch()
        with open_database(workspace.scratch, settings.memory_gb) as database:
            count = load_examples(database, settings.examples, settings, corpus)
            database.execute("CREATE TABLE every_example AS FROM examples")
            match_notes(database, corpus, lookback_days=settings.lookback_days)
            notes = write_used_notes(database, corpus, workspace.new_scratch(), settings.lookback_days)
            places = database.from_arrow(notes.scan(["patient_id"]))
            places.project("patient_id, bucket").distinct().create("charts")
            query = f"""
                SELECT every_example.*, coalesce(bucket, {notes.buckets[0]}) AS bucket
                FROM every_example LEFT JOIN charts USING (patient_id) ORDER BY bucket, example
            """
            for bucket, pieces in stream_by_bucket(database, query, 64 * _ROWS_AT_ONCE):
                (folder / part_name(bucket)).write_tables(pieces)
        return cls(notes, folder, count, settings.lookback_days)


@dataclass(frozen=True)
class ExampleExport:
    """Pools the stored vectors of each example's notes, one Ray task a bucket."""

    examples: BucketedExamples
    stored: StoredCorpus
    statistics: list[str]
    pooling: Pooling
    folder: Location

    def write_bucket(self, bucket: int) -> Counter[str]:
        """Write the vectors of one bucket's examples, and count those that have no notes."""
        counts: Counter[str] = Counter()
        with (
            open_database(self.examples.folder) as database,
            (self.examples.folder / part_name(bucket)).open_parquet() as file,
            (self.folder / part_name(bucket)).table_writer() as write,
        ):
            vectors = self._load_notes(database, bucket)
            for rows in file.iter_batches(_ROWS_AT_ONCE):
                table = self._pooled(database, rows, vectors)
                counts["examples"] += len(table)
                counts["examples_without_notes"] += table["vector"].null_count
                write(table)
        return counts

    def _load_notes(self, database: Database, bucket: int) -> Floats:
        """Create the table `notes`, and return the vectors to which its `number` points."""
        ids: list[str] = []
        vectors = []
        has_vectors = bucket in self.stored.buckets  # all its notes may have been skipped
        for piece in self.stored.read(bucket, self.statistics) if has_vectors else ():
            ids += piece["note_id"].to_pylist()
            vectors.append(side_by_side(piece, self.statistics))
        database.register("described", self.examples.notes.part(bucket).read_table(NOTE_COLUMNS))
        numbered = {"note_id": pa.array(ids, pa.string()), "number": np.arange(len(ids))}
        database.register("numbered", pa.table(numbered))
        database.execute("CREATE TABLE notes AS FROM described JOIN numbered USING (note_id)")
        return np.concatenate(vectors) if vectors else np.empty((0, 0), np.float32)

    def _pooled(self, database: Database, rows: pa.RecordBatch, vectors: Floats) -> pa.Table:
        database.register("examples", pa.Table.from_batches([rows]))
        query = f"""
            SELECT example, list(number ORDER BY number)
            FROM {examples_with_notes(self.examples.lookback_days)} GROUP BY example
        """
        found = dict(database.execute(query).fetchall())
        members = [found.get(example, []) for example in rows["example"].to_pylist()]
        pooled = [pool(vectors[own], self.pooling) if own else None for own in members]
        return pa.table(
            {
                "row": rows["example"],
                **{field.name: rows[field.name].cast(field.type) for field in KEYS},
                "note_count": pa.array(map(len, members), pa.int64()),
                "vector": pa.array(pooled, _VECTOR),
            }
        )
