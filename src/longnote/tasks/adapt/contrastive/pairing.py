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
from longnote.tasks.adapt.cleaning import Cleaner
from longnote.tasks.adapt.contrastive.objective import Pairs
from longnote.tasks.adapt.sample import Sample, along

_PAIRS = pa.schema(
    [("patient_id", pa.string()), ("place", pa.int64()), ("pair", pa.list_(pa.list_(pa.int32())))]
)
_FEWEST_CHARTS = 20_000  # of a large corpus, so that each bucket has enough to tell its templates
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
        """Write one bucket's share of the pairs."""
        rng = np.random.default_rng([self.seed, bucket])
        drawn = self._notes_of(bucket, rng)
        clean = Cleaner.fit(drawn.values(), drops_templates=True)
        charts = {patient: clean(notes) for patient, notes in drawn.items()}
        charts = {patient: texts for patient, texts in charts.items() if len(texts) > 1}
        count = math.ceil(self.count / len(self.charts.corpus.buckets))
        file = self.folder / part_name(bucket)
        file.write_table(_draw(charts, count, self.recipe, rng))
        return file

    def _notes_of(self, bucket: int, rng: np.random.Generator) -> dict[str, list[str]]:
        """No more of a large corpus than the pairs can use, as cleaning takes a second for each megabyte."""
        pairs_a_patient = self.count / len(self.charts.patients)
        share = max(self.count, _FEWEST_CHARTS) / len(self.charts.patients)
        return {
            patient: along(notes, math.ceil(2 * pairs_a_patient))
            for patient, notes in self.charts.in_bucket(bucket)
            if rng.random() < share
        }


def sampled_pairs(sample: Sample, count: int, recipe: Recipe, seed: int) -> Pairs:
    """Shuffled pairs from a sample. It has the templates that training leaves out, and that the metric must see."""
    rng = np.random.default_rng(seed)
    rows = _draw({str(owner): texts for owner, texts in enumerate(sample.charts())}, count, recipe, rng)
    return pairs_in(rows.take(rng.permutation(len(rows))))


def _draw(charts: dict[str, list[str]], count: int, recipe: Recipe, rng: np.random.Generator) -> pa.Table:
    segmenter = Segmenter(recipe)
    rows = [
        {"patient_id": patient, "place": place, "pair": pair}
        for patient, share in _shares(charts, count, recipe.window, rng).items()
        for place, pair in enumerate(_pairs_of(charts[patient], share, segmenter, rng))
    ]
    return pa.Table.from_pylist(rows, _PAIRS)


def _shares(charts: dict[str, list[str]], most: int, window: int, rng: np.random.Generator) -> Counter[str]:
    """How many pairs each patient gives, in proportion to the text that is their own."""
    if not charts:
        return Counter()
    sizes = np.minimum([sum(map(len, texts)) for texts in charts.values()], _LONGEST_CHART)
    in_one_pass = max(sizes.sum() / _CHARACTERS_A_TOKEN / (2 * window), len(charts))
    count = min(most, math.ceil(_MOST_PASSES * in_one_pass))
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
