"""A time to an event, with censoring. The output is a log hazard ratio, as in Cox's model.

For fitting, the baseline hazard is fixed as that of all training examples. This turns the likelihood into a Poisson
one with a term for each example, whereas Cox's partial likelihood ties every example to all the others.
It also shrinks strong effects, so a fitted model's outputs get one slope by Cox's likelihood, and then a new baseline.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import optimize
from torch import Tensor

from longnote.evaluation.forecasts import ChancesByHorizon, Forecast
from longnote.evaluation.regression import cox
from longnote.evaluation.survival import kaplan_meier, survival_metrics, weighted_concordance
from longnote.schema import Indices, Scores
from longnote.tasks.outcome.kinds.base import OutcomeKind

_KNOTS = 101
_LEAST_HAZARD, _LEAST_SURVIVAL = 1e-4, 1e-3
_LARGEST_OUTPUT = 20  # beyond it the loss would overflow in fp32 arithmetic
_SLOPES = (0.01, 20)  # positive, so that the order of the patients is that of the fitted model


@dataclass(frozen=True)
class Survival(OutcomeKind):
    horizons: Sequence[float]
    knots: Sequence[float] = ()
    cumulative_hazard: Sequence[float] = ()  # at the knots
    slope: float = 1  # from an output to a log hazard ratio

    name, score_column, evidence = "survival", "risk", "events"
    boosting: ClassVar = {"objective": "count:poisson", "base_score": 1}
    ratio = "hazard ratio"
    regression = "Cox regression with Efron's method for ties"

    @property
    def metrics(self) -> dict[str, str]:
        at_horizons = {
            "auroc": "AUROC",
            "brier": "Brier score",
            "observed": "Observed",
            "predicted": "Predicted",
        }
        return {"c_index": "C-index", "uno_c_index": "Uno's C-index"} | {
            f"{name}_{horizon:g}": f"{title} at {horizon:g}"
            for horizon in self.horizons
            for name, title in at_horizons.items()
        }

    def fitted(self, labels: Scores, times: Scores | None) -> Self:
        assert times is not None
        knots = np.union1d(np.quantile(times, np.linspace(0, 1, _KNOTS), method="nearest"), self.horizons)
        hazard = -np.log(kaplan_meier(times, labels, knots).clip(_LEAST_SURVIVAL))
        return replace(self, knots=knots.tolist(), cumulative_hazard=hazard.clip(_LEAST_HAZARD).tolist())

    def with_slope(self, outputs: Scores, rows: pd.DataFrame) -> Self:
        """Cox's coefficient of outputs that a model gave for rows which it was not fitted on.

        A normal prior about 1, with a deviation of 1, keeps it sensible where the events are few.
        """
        output = outputs[:, 0].astype(float)

        def penalised_loss(slope: float) -> float:
            events, log_at_risk = _risk_sets(slope * output, rows)
            log_likelihood = slope * output @ rows["label"].to_numpy() - events @ log_at_risk
            return float((slope - 1) ** 2 / 2 - log_likelihood)

        return replace(self, slope=float(optimize.minimize_scalar(penalised_loss, bounds=_SLOPES).x))

    def with_baseline(self, outputs: Scores, rows: pd.DataFrame) -> Self:
        """Breslow's baseline hazard, under which the model expects as many events as there were."""
        events, log_at_risk = _risk_sets(self.slope * outputs[:, 0].astype(float), rows)
        total = (events * np.exp(-log_at_risk)).cumsum()
        hazard = np.append(0, total)[total.index.searchsorted(self.knots, "right")]
        return replace(self, cumulative_hazard=hazard.clip(np.finfo(float).tiny).tolist())

    def count(self, labels: Scores) -> int:
        return int(labels.sum())

    def sizes(self, labels: Scores) -> dict[str, int]:
        return {"events": self.count(labels)}

    def exposure(self, times: Scores) -> Scores:
        return np.log(np.interp(times, self.knots, self.cumulative_hazard))

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        bounded = outputs[:, 0].clamp(max=_LARGEST_OUTPUT)
        return bounded.exp() * (1 + outputs[:, 0] - bounded) - targets * outputs[:, 0]

    def predictions(self, outputs: Scores) -> dict[str, Any]:
        risks = self.slope * outputs
        hazards = np.exp(risks + self.exposure(np.array(self.horizons)))
        probabilities = dict(zip(self._columns.values(), -np.expm1(-hazards.T), strict=True))
        return {"score": risks[:, 0]} | probabilities

    def tendency(self, outputs: Scores, own: Scores) -> Scores:
        return self.slope * outputs[:, 0]

    def measure(self, rows: pd.DataFrame) -> dict[str, float]:
        return survival_metrics(rows, self._columns)

    def resampled(self, rows: pd.DataFrame, weights: Indices) -> Scores:
        return weighted_concordance(rows["time"], rows["label"], rows["score"], weights)

    def baseline(self, labels: Scores) -> str:
        return (
            "Chance is 0.5 for the C-indexes and the AUROC, and a lower Brier score is better. Uno's C-index counts "
            "events before the last horizon. Observed and Predicted are the shares with the event by a horizon."
        )

    def forecasts(self, rows: pd.DataFrame) -> dict[float | None, Forecast]:
        return {
            horizon: ChancesByHorizon(rows.assign(score=rows[column]), horizon)
            for horizon, column in self._columns.items()
        }

    def log_ratios(self, rows: pd.DataFrame) -> Scores:
        return rows["score"].to_numpy(float)

    def regress(self, terms: Scores, rows: pd.DataFrame) -> pd.DataFrame:
        return cox(terms, rows["time"], rows["label"], rows["patient_id"])

    @property
    def _columns(self) -> dict[float, str]:
        return {horizon: f"probability_{horizon:g}" for horizon in self.horizons}


def _risk_sets(risks: Scores, rows: pd.DataFrame) -> tuple[pd.Series, Scores]:
    """At each time, in order: the number of events, and the log of the summed hazards of all who are still followed."""
    times = rows["time"].to_numpy()
    events = rows.groupby("time")["label"].sum()
    order = np.argsort(times)
    from_each_on = np.logaddexp.accumulate(risks[order][::-1])[::-1]
    return events, from_each_on[np.searchsorted(times[order], events.index)]
