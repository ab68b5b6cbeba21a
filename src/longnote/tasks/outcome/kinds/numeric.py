"""An outcome that is a number. The output is that number in standard deviations from the training mean."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import metrics
from torch import Tensor

from longnote.evaluation.forecasts import Forecast
from longnote.schema import Indices, Scores
from longnote.tasks.outcome.kinds.base import OutcomeKind


@dataclass(frozen=True)
class Numeric(OutcomeKind):
    mean: float = 0
    deviation: float = 1

    name, score_column, evidence = "numeric", "prediction", "examples that differ from its commonest value"
    boosting: ClassVar = {"objective": "reg:squarederror", "base_score": 0}

    @property
    def metrics(self) -> dict[str, str]:
        return {"r2": "R²", "rmse": "RMSE", "mae": "MAE"}

    def fitted(self, labels: Scores, times: Scores | None) -> Self:
        return replace(self, mean=float(labels.mean()), deviation=float(labels.std()))

    def strata(self, labels: pd.Series) -> pd.Series:
        return labels > labels.median()

    def count(self, labels: Scores) -> int:
        return int(len(labels) - np.unique_counts(labels).counts.max(initial=0))

    def targets(self, labels: Scores) -> Scores:
        return (labels - self.mean) / self.deviation

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs[:, 0] - targets) ** 2 / 2

    def label_columns(self, labels: Scores) -> dict[str, Any]:
        return {"label": labels}

    def predictions(self, outputs: Scores) -> dict[str, Any]:
        return {"score": self.tendency(outputs, outputs)}

    def tendency(self, outputs: Scores, own: Scores) -> Scores:
        return self.mean + self.deviation * outputs[:, 0]

    def measure(self, rows: pd.DataFrame) -> dict[str, float]:
        pair = rows["label"], rows["score"]
        return {
            "r2": metrics.r2_score(*pair) if rows["label"].nunique() > 1 else np.nan,
            "rmse": metrics.root_mean_squared_error(*pair),
            "mae": metrics.mean_absolute_error(*pair),
        }

    def resampled(self, rows: pd.DataFrame, weights: Indices) -> Scores:
        centred, errors = (rows["label"] - rows["label"].mean()).to_numpy(), rows["label"] - rows["score"]
        spread = weights @ centred**2 - (weights @ centred) ** 2 / weights.sum(axis=1)
        return 1 - weights @ errors.to_numpy() ** 2 / np.where(spread > 0, spread, np.nan)

    def baseline(self, labels: Scores) -> str:
        return f"Always predicting the mean has an R² of 0 and an RMSE of {labels.std():,.3f}."

    def forecasts(self, rows: pd.DataFrame) -> dict[float | None, Forecast]:
        return {None: Forecast(rows)}
