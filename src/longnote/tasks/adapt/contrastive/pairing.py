"""Draw the pairs of passages to train on, one Ray task a bucket, and shuffle them out of core."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from longnote.corpus.parts import part_name
from longnote.encoders.inputs.batching import Segment
from longnote.encoders.recipe import Recipe
from longnote.encoders.segments import Segmenter
from longnote.engine.feeding import Feed, load_parts
from longnote.engine.shard_map import map_on_ray
from longnote.io.database import open_database
from longnote.io.storage import Location
from longnote.tasks.adapt.charts import Charts
from longnote.tasks.adapt.contrastive.cleaning import Cleaner
from longnote.tasks.adapt.contrastive.objective import Pairs

_PAIRS = pa.schema(
    [("patient_id", pa.string()), ("place", pa.int64()), ("pair", pa.list_(pa.list_(pa.int32())))]
)
_MOST_PASSES = 4  # over a small corpus
_CHARACTERS_A_TOKEN = 4
_LONGEST_CHART = 20_000  # characters. A longer one is drawn no more often


def pairs_in(rows: pa.Table) -> Pairs:
    """The pairs in some rows of the file."""
    passages = [tuple(passage) for pair in rows["pair"].to_pylist() for passage in pair]
    patients = np.unique(rows["patient_id"].to_numpy(), return_inverse=True)[1]
    return Pairs(passages, patients.repeat(2))


@dataclass(frozen=True)
class Pairing:
    """The step that turns charts into pairs of passages from two of their notes, or two halves of their one."""

    charts: Charts
    recipe: Recipe  # its windows are the passages
    count: int  # of the pairs wanted
    seed: int
    folder: Location

    def run(self, memory_gb: float) -> Feed:
        """Draw from every bucket on Ray, then shuffle the pairs into one file."""
        parts = list(map_on_ray(Pairing.write_bucket, self, self.charts.corpus.buckets))
        with open_database(self.folder, memory_gb) as database:
            load_parts(database, "pairs", parts, _PAIRS)
            return Feed.write(database, "pairs", "patient_id, pair", self.folder / "pairs.parquet")

    def write_bucket(self, bucket: int) -> Location:
        """Write one bucket's share of the pairs. A chart is drawn in proportion to the text that is its own."""
        clean = Cleaner.fit(notes for _, notes in self.charts.in_bucket(bucket))
        charts = {patient: clean(notes) for patient, notes in self.charts.in_bucket(bucket)}
        charts = {patient: texts for patient, texts in charts.items() if len(texts) > 1}
        segmenter = Segmenter(self.recipe)
        rng = np.random.default_rng([self.seed, bucket])
        rows = [
            {"patient_id": patient, "place": place, "pair": pair}
            for patient, count in self._shares(charts, rng).items()
            for place, pair in enumerate(_pairs_of(charts[patient], count, segmenter, rng))
        ]
        file = self.folder / part_name(bucket)
        file.write_table(pa.Table.from_pylist(rows, _PAIRS))
        return file

    def _shares(self, charts: dict[str, list[str]], rng: np.random.Generator) -> Counter[str]:
        """How many pairs each patient gives."""
        if not charts:
            return Counter()
        sizes = np.minimum([sum(map(len, texts)) for texts in charts.values()], _LONGEST_CHART)
        in_one_pass = max(sizes.sum() / _CHARACTERS_A_TOKEN / (2 * self.recipe.window), len(charts))
        count = math.ceil(min(self.count / len(self.charts.corpus.buckets), _MOST_PASSES * in_one_pass))
        # At even steps through the text, so that chance leaves out no chart that is due a pair.
        places = (np.arange(count) + rng.random()) * sizes.sum() / count
        patients = list(charts)
        return Counter(patients[i] for i in np.searchsorted(sizes.cumsum(), places))


def _pairs_of(
    texts: list[str], count: int, segmenter: Segmenter, rng: np.random.Generator
) -> Iterator[list[Segment]]:
    sizes = np.array([len(text) for text in texts])
    chosen = [rng.choice(len(texts), 2, replace=False, p=sizes / sizes.sum()) for _ in range(count)]
    needed, pairs = np.unique(chosen, return_inverse=True)
    cut = segmenter([texts[i] for i in needed])
    for pair in pairs.reshape(-1, 2):
        windows = cut.sequence[cut.starts[pair] + rng.integers(cut.counts["segments"][pair])]
        if all(passages := [cut.distinct[i] for i in windows]):
            yield passages
