"""From the trials' scores to what every study reports: the winners of searches, and each trial's figures."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, Generic

import numpy as np
import pandas as pd

from longnote.studies.trial import Grid, T


@dataclass(frozen=True)
class BaseResults(ABC, Generic[T]):
    """A study's tables. They are computed from the scores alone, and know nothing of the models."""

    grid: Grid[T]
    scored: Mapping[T, pd.DataFrame]  # the table of each finished trial, whose rows have a `split`

    @abstractmethod
    def main_metric(self, trial: T) -> str:
        """The name of the metric by which the trial is chosen and compared. Higher is better."""

    @abstractmethod
    def main_score(self, trial: T, rows: pd.DataFrame) -> float:
        """That metric, of some of the trial's rows."""

    @cached_property
    def validation(self) -> dict[T, float]:
        """The main metric on the validation patients, for each finished trial that has any."""
        scores = {}
        for trial, rows in self.scored.items():
            held_out = rows[rows["split"] == "validation"]
            if len(held_out):
                scores[trial] = self.main_score(trial, held_out)
        return scores

    @cached_property
    def finals(self) -> list[T]:
        """The trial that is reported for each cell. If every candidate of a search failed, the first stands in.

        Each cell chooses for itself, since one seed's validation patients may be another's test patients.
        """
        finals = []
        for cell in self.grid:
            finished = [trial for trial in cell if trial in self.validation]
            finals.append(max(finished, key=self.validation.__getitem__).final if finished else cell[0])
        return finals

    @property
    def search(self) -> pd.DataFrame:
        """Each candidate of each hyperparameter search, with its validation score."""
        candidates = [trial for cell in self.grid if len(cell) > 1 for trial in cell]
        return pd.DataFrame(trial.row | self._mean_validation([trial]) for trial in candidates)

    def test_rows(self, trial: T) -> pd.DataFrame:
        rows = self.scored[trial]
        return rows[rows["split"] == "test"]

    def figures_of(self, trials: Sequence[T], measured: Mapping[str, Any] | None) -> dict[str, Any]:
        """The end of a row of metrics.csv, for one trial or for a seed's folds. A failure has no `measured`."""
        return {
            **(measured or {}),
            **self._mean_validation(trials),
            "parameters": "; ".join(dict.fromkeys(trial.parameters_text for trial in trials)),
            "status": "failed" if measured is None else "done",
        }

    def _mean_validation(self, trials: Sequence[T]) -> dict[str, float]:
        mean = fmean(self.validation.get(trial, np.nan) for trial in trials)
        return {f"validation_{self.main_metric(trials[0])}": mean}
