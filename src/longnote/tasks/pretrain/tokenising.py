"""Cut the corpus into pretraining sequences, one Ray task a bucket, and shuffle them out of core."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from longnote.corpus.parts import part_name
from longnote.encoders.recipe import Recipe
from longnote.encoders.segments import Segmenter
from longnote.engine.shard_map import map_on_ray
from longnote.io.database import open_database, scalar
from longnote.io.storage import Location
from longnote.schema import Indices
from longnote.tasks.pretrain.charts import PretrainingCharts
from longnote.tasks.pretrain.distributed import ROWS_PER_GROUP, Sequences

_SEQUENCES = pa.schema(
    [
        ("patient_id", pa.string()),
        ("place", pa.int64()),
        ("held_out", pa.bool_()),
        ("tokens", pa.list_(pa.int32())),
    ]
)
_MOST_HELD_OUT = 512


@dataclass(frozen=True)
class Tokenising:
    """The step that turns charts into pretraining sequences."""

    charts: PretrainingCharts
    recipe: Recipe
    folder: Location

    def run(self, memory_gb: float) -> Sequences:
        """Tokenise every bucket on Ray, then shuffle the training sequences into one file."""
        counts = np.sum(list(map_on_ray(Tokenising.write_bucket, self, self.charts.corpus.buckets)), axis=0)
        with open_database(self.folder, memory_gb) as database:
            database.from_arrow(pa.RecordBatchReader.from_batches(_SEQUENCES, self._written())).create("cut")
            shuffled = "SELECT tokens FROM cut WHERE {} ORDER BY md5(patient_id || '/' || place)"
            training = database.sql(shuffled.format("NOT held_out")).to_arrow_reader(ROWS_PER_GROUP)
            file = self.folder / "training.parquet"
            file.write_tables(pa.Table.from_batches([batch]) for batch in training)
            held_out = database.sql(f"{shuffled.format('held_out')} LIMIT {_MOST_HELD_OUT}").fetchall()
            count = scalar(database, "SELECT count(*) FROM cut WHERE NOT held_out")
        return Sequences(file, count, [np.array(tokens) for (tokens,) in held_out], counts)

    def write_bucket(self, bucket: int) -> Indices:
        """Write one bucket's sequences, and return how often each token occurs in those for training."""
        with (self.folder / part_name(bucket)).table_writer() as write:
            segmenter = Segmenter(self.recipe)
            counts, rows = np.zeros(len(segmenter.tokenizer), np.int64), []
            for patient, text in self.charts.documents(bucket):
                cut = segmenter([text])
                held_out = patient in self.charts.held_out
                for place, tokens in enumerate(filter(None, (cut.distinct[i] for i in cut.sequence))):
                    rows.append((patient, place, held_out, np.array(tokens, np.int32)))
                    np.add.at(counts, rows[-1][-1], int(not held_out))
            write(
                pa.table(list(map(list, zip(*rows, strict=True))), _SEQUENCES)
                if rows
                else _SEQUENCES.empty_table()
            )
        return counts

    def _written(self) -> Iterator[pa.RecordBatch]:
        for bucket in self.charts.corpus.buckets:
            yield from (self.folder / part_name(bucket)).read_table().cast(_SEQUENCES).to_batches()
