"""A model's test metrics over seeds, and the difference between two models."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from longnote.evaluation.bootstrap import interval, p_value
from longnote.evaluation.paired import paired_test
from longnote.schema import Scores


@dataclass(frozen=True)
class Estimate:
    """How well one model does. Its spread is over seeds, and its interval over patients."""

    by_seed: pd.DataFrame  # a column for each metric
    metric: str  # the main one
    resampled: Scores  # its mean over the seeds, in each bootstrap resample of the patients

    @property
    def means(self) -> dict[str, float]:
        """Each metric's mean, and as `NAME_std` its sample standard deviation."""
        return dict(self.by_seed.mean().to_dict() | self.by_seed.std().add_suffix("_std").to_dict())

    @property
    def bounds(self) -> dict[str, float]:
        """The 95% interval of the main metric."""
        low, high = interval(self.resampled)
        return {f"{self.metric}_low": low, f"{self.metric}_high": high}

    def minus(self, other: "Estimate") -> dict[str, Any]:
        """The difference in the main metric, with its bootstrap test. Both need the same seeds and resamples."""
        by_seed = self.by_seed[self.metric] - other.by_seed[self.metric]
        resampled = self.resampled - other.resampled
        low, high = interval(resampled)
        return {
            "metric": self.metric,
            "seeds": len(by_seed),
            "difference": by_seed.mean(),
            "difference_std": by_seed.std(),
            "ci_low": low,
            "ci_high": high,
            "p_bootstrap": p_value(resampled),
        }

    def t_test(self, other: "Estimate", test_to_train: float) -> dict[str, Any]:
        """The paired t-tests of that difference. They suit only seeds that draw new test patients."""
        return vars(paired_test(self.by_seed[self.metric], other.by_seed[self.metric], test_to_train))
