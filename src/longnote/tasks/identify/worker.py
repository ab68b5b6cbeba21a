"""What a Ray Tune worker, or for a small study the driver, does with a trial."""

from dataclasses import dataclass

import pyarrow as pa

from longnote.io.storage import Location
from longnote.tasks.identify.distributed import Boosting
from longnote.tasks.identify.features import PairVectors
from longnote.tasks.identify.pairs import Pairs
from longnote.tasks.identify.sources import Source
from longnote.tasks.identify.trial import System, Trial, run_trial

# Workers are reused, and most trials need the same vectors as the one before.
_last_vectors: dict[tuple[str, System, int], PairVectors] = {}


def forget_vectors() -> None:
    """Free the vectors of the last trial that ran in this process."""
    _last_vectors.clear()


@dataclass(frozen=True)
class TrialRunner:
    """Runs a trial, and writes its scored pairs to the cache."""

    pairs: list[Pairs]
    sources: dict[System, Source]
    files: dict[Trial, Location]
    rank: bool
    boosting: Boosting

    def __call__(self, trial: Trial) -> None:
        pairs = self.pairs[trial.seed]
        key = (self.boosting.scratch.path, trial.system, trial.seed)
        if key not in _last_vectors:
            forget_vectors()
            _last_vectors[key] = self.sources[trial.system].vectors(pairs)
        predictions = run_trial(trial, pairs, _last_vectors[key], self.rank, self.boosting)
        self.files[trial].write_table(pa.Table.from_pandas(predictions, preserve_index=False))
