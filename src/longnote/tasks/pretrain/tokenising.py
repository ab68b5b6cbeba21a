"""Cut the corpus into pretraining sequences, one Ray task a bucket, and shuffle them out of core."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from longnote.corpus.parts import part_name
from longnote.encoders.recipe import Recipe
from longnote.encoders.segments import Segmenter
from longnote.engine.feeding import SHUFFLED, Feed, load_parts
from longnote.engine.shard_map import map_on_ray
from longnote.io.database import open_database
from longnote.io.storage import Location
from longnote.schema import Indices
from longnote.tasks.pretrain.charts import PretrainingCharts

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
class Sequences:
    """The tokenised corpus: a file of training sequences, and the held-out ones in memory."""

    training: Feed
    held_out: list[Indices]
    token_counts: Indices


@dataclass(frozen=True)
class Tokenising:
    """The step that turns charts into pretraining sequences."""

    charts: PretrainingCharts
    recipe: Recipe
    folder: Location

    def run(self, memory_gb: float) -> Sequences:
        """Tokenise every bucket on Ray, then shuffle the training sequences into one file."""
        buckets = self.charts.corpus.buckets
        counts = np.sum(list(map_on_ray(Tokenising.write_bucket, self, buckets)), axis=0)
        with open_database(self.folder, memory_gb) as database:
            load_parts(database, "cut", (self.folder / part_name(bucket) for bucket in buckets), _SEQUENCES)
            training = Feed.write(
                database, "cut WHERE NOT held_out", "tokens", self.folder / "training.parquet"
            )
            query = f"SELECT tokens FROM cut WHERE held_out {SHUFFLED} LIMIT {_MOST_HELD_OUT}"
            held_out = database.sql(query).fetchall()
        return Sequences(training, [np.array(tokens) for (tokens,) in held_out], counts)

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
