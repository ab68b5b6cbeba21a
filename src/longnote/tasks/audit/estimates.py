"""What a review would find, from the swaps that the matcher simulated and held out."""

from dataclasses import dataclass

import numpy as np

from longnote.matcher.score_table import suspicion
from longnote.schema import Scores

_SHARES = (0.001, 0.005, 0.01, 0.02, 0.05)
_SMALLEST_BUDGET = 5  # below it, the cut is too much a matter of chance


@dataclass(frozen=True)
class Estimator:
    """Estimates the recall and precision of reviewing the most suspect notes."""

    log_ratio: Scores  # of each note that could be listed, the most suspect first
    swaps: Scores  # evenly spaced quantiles of the same, for misfiled notes
    misfile_rate: float

    def at(self, budget: int, cut: float | None = None) -> dict[str, float | None]:
        """The recall and precision of reading the first `budget` notes, which are those from `cut` up.

        Recall needs no assumed rate.
        """
        if not len(self.log_ratio):
            return {"budget": 0, "recall": None, "precision": None}
        recall = float(np.mean(self.swaps >= (self.log_ratio[budget - 1] if cut is None else cut)))
        precision = float(suspicion(self.log_ratio[:budget], self.misfile_rate).mean()) if budget else None
        return {"budget": budget, "recall": recall, "precision": precision}

    def at_usual_budgets(self) -> list[dict[str, float | None]]:
        """The estimates for reading several fixed shares of the notes."""
        budgets = {round(share * len(self.log_ratio)) for share in _SHARES}
        return [self.at(budget) for budget in sorted(budgets) if budget >= _SMALLEST_BUDGET]
