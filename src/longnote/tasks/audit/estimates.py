"""What a review would find, from the swaps that the matcher simulated and held out."""

from dataclasses import dataclass

import numpy as np

from longnote.schema import Scores

_SHARES = (0.001, 0.005, 0.01, 0.02, 0.05)


@dataclass(frozen=True)
class Estimator:
    against: Scores  # of each note that could be listed, the most suspect first
    swaps: Scores  # evenly spaced quantiles of the same, for misfiled notes
    misfile_rate: float

    def at(self, budget: int, cut: float | None = None) -> dict[str, float | None]:
        """For reading the first `budget` notes, which are those from `cut` up. Recall needs no assumed rate."""
        if not len(self.against):
            return {"budget": 0, "recall": None, "precision": None}
        recall = float(np.mean(self.swaps >= (self.against[budget - 1] if cut is None else cut)))
        found = recall * self.misfile_rate * len(self.against)
        return {"budget": budget, "recall": recall, "precision": min(found / budget, 1) if budget else None}

    def at_usual_budgets(self) -> list[dict[str, float | None]]:
        budgets = {round(share * len(self.against)) for share in _SHARES} - {0}
        return [self.at(budget) for budget in sorted(budgets)]
