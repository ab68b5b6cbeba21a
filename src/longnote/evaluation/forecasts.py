"""Whether predictions can be taken at face value, and what acting on them would gain."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from longnote.evaluation import regression
from longnote.evaluation.follow_up import survival_table
from longnote.evaluation.survival import kaplan_meier
from longnote.schema import Indices, Scores

_ROWS_PER_BIN, _MOST_BINS = 30, 10
_LEAST_CHANCE = 1e-12


def rank_groups(scores: ArrayLike, count: int) -> Indices:
    """Groups of about equal size, from the lowest scores up. Equal scores stay together, so one may be empty."""
    ranks = pd.Series(scores).rank().to_numpy()
    return ((ranks - 0.5) * count / len(ranks)).astype(int)


def log_odds(chances: ArrayLike) -> Scores:
    return np.asarray(special.logit(_bounded(chances)))


@dataclass(frozen=True)
class Forecast:
    """Predictions of a number. The rows have a `patient_id`, the prediction as `score`, and its `label`."""

    rows: pd.DataFrame

    def calibration(self) -> pd.DataFrame:
        """`means` in bins of equal size, by the prediction."""
        count = int(np.clip(len(self.rows) // _ROWS_PER_BIN, 2, _MOST_BINS))
        bins = rank_groups(self.rows["score"], count)
        return pd.DataFrame(self._among(bins == each).means() for each in np.unique(bins))

    def means(self) -> dict[str, float]:
        """The mean prediction, and what was observed with its 95% interval."""
        names = ("observed", "observed_low", "observed_high")
        observed = dict(zip(names, self._observed(), strict=True))
        return {"examples": len(self.rows), "predicted": self.rows["score"].mean(), **observed}

    def slope(self) -> dict[str, float | str]:
        """The calibration slope. Below 1 the predictions are too extreme, and above 1 too timid."""
        found = self._regress().iloc[0]
        names = {"slope": "coefficient", "slope_low": "ci_low", "slope_high": "ci_high", "remark": "remark"}
        return {name: found[column] for name, column in names.items()}

    def _among(self, chosen: ArrayLike) -> Self:
        return replace(self, rows=self.rows[chosen])

    def _observed(self) -> tuple[float, float, float]:
        labels = self.rows["label"]
        mean = labels.mean()
        sums = (labels - mean).groupby(self.rows["patient_id"]).sum()
        margin = regression.Z_95 * sums.std() * len(sums) ** 0.5 / len(labels)
        return mean, mean - margin, mean + margin

    def _regress(self) -> pd.DataFrame:
        rows = self.rows
        return regression.linear(rows[["score"]].to_numpy(float), rows["label"], rows["patient_id"])


@dataclass(frozen=True)
class Chances(Forecast):
    """Probabilities that the label is 1."""

    def net_benefit(self, thresholds: Scores) -> Scores:
        """For acting from each threshold up: the true positives less the false ones times its odds, a row."""
        benefits = np.zeros(len(thresholds))
        for place, threshold in enumerate(thresholds):
            is_flagged = self.rows["score"] >= threshold
            if is_flagged.any():
                share = self._among(is_flagged)._share()
                benefits[place] = is_flagged.mean() * (share - threshold) / (1 - threshold)
        return benefits

    def net_benefit_of_all(self, thresholds: Scores) -> Scores:
        return (self._share() - thresholds) / (1 - thresholds)

    def _share(self) -> float:
        return float(self.rows["label"].mean())

    def _observed(self) -> tuple[float, float, float]:
        return self._with_event(np.zeros(len(self.rows)), 0)

    def _with_event(self, times: ArrayLike, horizon: float) -> tuple[float, float, float]:
        free = survival_table(times, self.rows["label"], self.rows["patient_id"], [horizon]).iloc[0]
        return 1 - free["survival"], 1 - free["ci_high"], 1 - free["ci_low"]

    def _regress(self) -> pd.DataFrame:
        rows = self.rows
        return regression.logistic(log_odds(rows[["score"]]), rows["label"], rows["patient_id"])


@dataclass(frozen=True)
class ChancesByHorizon(Chances):
    """Probabilities of an event by the horizon. The rows have a `time`, so observed shares are Kaplan-Meier's."""

    horizon: float

    def _share(self) -> float:
        times = self.rows["time"]
        free = float(kaplan_meier(times, self.rows["label"], self.horizon))
        return 1 - free if free == 0 or times.max() >= self.horizon else np.nan

    def _observed(self) -> tuple[float, float, float]:
        return self._with_event(self.rows["time"], self.horizon)

    def _regress(self) -> pd.DataFrame:
        """Cox's coefficient of the log cumulative hazard, with follow-up cut at the horizon."""
        rows = self.rows
        log_hazards = np.log(-np.log1p(-_bounded(rows[["score"]])))
        events = rows["label"].astype(bool) & (rows["time"] <= self.horizon)
        return regression.cox(log_hazards, rows["time"], events, rows["patient_id"])


def _bounded(chances: ArrayLike) -> Scores:
    return np.asarray(chances, float).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
