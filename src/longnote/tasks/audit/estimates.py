"""What a review would find, from the swaps that the matcher simulated and held out."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from longnote.matcher.score_table import suspicion
from longnote.schema import Scores

Estimate = dict[str, float | None]

_SHARES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1)
_SMALLEST_BUDGET = 5  # below it, the cut is too much a matter of chance


@dataclass(frozen=True)
class Estimator:
    """Estimates the recall and precision of reviewing the most suspect notes."""

    log_ratio: Scores  # of each note that could be listed, the most suspect first
    swaps: Mapping[str, Scores]  # `MatcherModel.swaps`
    misfile_rate: float
    cut: float  # the log ratio at the threshold
    share_searched: float = 1

    def at(self, budget: int) -> Estimate:
        """The figures for reading the first `budget` notes. `recall`, which needs no assumed rate, is the lower."""
        recalls: Estimate = dict.fromkeys(("recall", "recall_random", "recall_similar"))
        if not len(self.log_ratio):
            return {"budget": 0, **recalls, "precision": None}
        # Any cut between the last note read and the next gives this list. One rule for all lists keeps them consistent.
        bounds = np.concatenate([[np.inf], self.log_ratio[: budget + 1], [-np.inf]])
        cut = np.clip(self.cut, bounds[budget + 1], bounds[budget])
        found = {
            f"recall_{kind}": float(np.mean((rows[:, 0] >= cut) & (rows[:, 1] <= self.share_searched)))
            for kind, rows in self.swaps.items()
        }
        precision = float(suspicion(self.log_ratio[:budget], self.misfile_rate).mean()) if budget else None
        return {"budget": budget, **recalls, **found, "recall": min(found.values()), "precision": precision}

    def at_usual_budgets(self, listed: int) -> list[Estimate]:
        """The estimates for the list itself, and for reading several fixed shares of the notes."""
        usual = {
            budget for share in _SHARES if (budget := round(share * len(self.log_ratio))) >= _SMALLEST_BUDGET
        }
        return [self.at(budget) for budget in sorted({*usual, listed} - {0})]
