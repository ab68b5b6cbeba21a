"""A yes-or-no outcome. The output is a logit."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from longnote.evaluation.bootstrap import weighted_auc
from longnote.evaluation.forecasts import Chances, Forecast, log_odds
from longnote.evaluation.metrics import probability_metrics
from longnote.evaluation.regression import logistic
from longnote.reports import figures
from longnote.schema import Indices, Scores
from longnote.tasks.outcome.kinds.base import OutcomeKind, Tested


@dataclass(frozen=True)
class Binary(OutcomeKind):
    name, score_column, evidence = "binary", "probability", "examples of its rarer class"
    boosting: ClassVar = {"objective": "binary:logistic", "base_score": 0.5}
    ratio = "odds ratio"
    regression = "logistic regression"

    @property
    def metrics(self) -> dict[str, str]:
        return {"auroc": "AUROC", "auprc": "AUPRC", "brier": "Brier score"}

    def count(self, labels: Scores) -> int:
        return int(min(labels.sum(), (1 - labels).sum()))

    def sizes(self, labels: Scores) -> dict[str, int]:
        return {"positives": int(labels.sum())}

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(outputs[:, 0], targets, reduction="none")

    def predictions(self, outputs: Scores) -> dict[str, Any]:
        return {"score": expit(outputs[:, 0])}

    def measure(self, rows: pd.DataFrame) -> dict[str, float]:
        return probability_metrics(rows)

    def resampled(self, rows: pd.DataFrame, weights: Indices) -> Scores:
        return weighted_auc(rows["label"], rows["score"], weights)

    def baseline(self, labels: Scores) -> str:
        return (
            f"Chance is an AUROC of 0.5 and an AUPRC of {labels.mean():.3f}. A lower Brier score is better."
        )

    def forecasts(self, rows: pd.DataFrame) -> dict[float | None, Forecast]:
        return {None: Chances(rows)}

    def log_ratios(self, rows: pd.DataFrame) -> Scores:
        return log_odds(rows["score"])

    def regress(self, terms: Scores, rows: pd.DataFrame) -> pd.DataFrame:
        return logistic(terms, rows["label"], rows["patient_id"])

    def plots(self, tested: Tested) -> dict[str, str]:
        has_seeds = any(rows["seed"].nunique() > 1 for rows in tested.values())
        caption = "ROC curves, averaged over seeds." if has_seeds else "ROC curves."
        return {caption: figures.roc_curves({"": tested}, figures.LARGE)}
