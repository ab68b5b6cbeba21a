"""An outcome that is one of several classes. A label is a class's number, and the outputs are their logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from sklearn import metrics
from torch import Tensor
from torch.nn import functional

from longnote.evaluation.forecasts import Chances, Forecast
from longnote.reports import figures
from longnote.schema import Indices, Scores
from longnote.tasks.outcome.kinds.base import OutcomeKind, Tested


@dataclass(frozen=True)
class Multiclass(OutcomeKind):
    classes: Sequence[str]

    name, score_column, evidence = "multiclass", "probability", "examples outside its commonest class"
    boosting: ClassVar = {"objective": "multi:softprob", "base_score": 0}

    @property
    def width(self) -> int:
        return len(self.classes)

    @property
    def metrics(self) -> dict[str, str]:
        return {"accuracy": "Accuracy", "macro_f1": "Macro F1", "auroc": "AUROC", "log_loss": "Log loss"}

    def count(self, labels: Scores) -> int:
        return int(len(labels) - np.bincount(labels.astype(int), minlength=1).max())

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(outputs, targets.long(), reduction="none")

    def label_columns(self, labels: Scores) -> dict[str, Any]:
        return super().label_columns(labels) | {"true_class": np.take(self.classes, labels.astype(int))}

    def predictions(self, outputs: Scores) -> dict[str, Any]:
        chances = softmax(outputs, axis=1)
        best = {
            "predicted_class": np.take(self.classes, chances.argmax(axis=1)),
            "score": chances.max(axis=1),
        }
        return best | dict(zip(self._columns, chances.T, strict=True))

    def tendency(self, outputs: Scores, own: Scores) -> Scores:
        return outputs[:, own.argmax()] - logsumexp(np.delete(outputs, own.argmax(), axis=1), axis=1)

    def measure(self, rows: pd.DataFrame) -> dict[str, float]:
        chances, labels = rows[self._columns].to_numpy(), rows["label"].to_numpy(int)
        present, predicted = np.unique(labels), chances.argmax(axis=1)
        each = [metrics.roc_auc_score(labels == k, chances[:, k]) for k in present if len(present) > 1]
        return {
            "accuracy": metrics.accuracy_score(labels, predicted),
            "macro_f1": metrics.f1_score(labels, predicted, labels=present, average="macro"),
            "auroc": float(np.mean(each or [np.nan])),
            "log_loss": metrics.log_loss(labels, chances, labels=range(self.width)),
        }

    def resampled(self, rows: pd.DataFrame, weights: Indices) -> Scores:
        return weights @ _is_right(rows).to_numpy(float) / weights.sum(axis=1)

    def baseline(self, labels: Scores) -> str:
        return (
            f"Always choosing the commonest class has an accuracy of {1 - self.count(labels) / len(labels):.3f}. "
            "F1 and AUROC are means over the classes, each against the rest. A lower log loss is better."
        )

    def forecasts(self, rows: pd.DataFrame) -> dict[float | None, Forecast]:
        return {None: Chances(rows.assign(label=_is_right(rows).astype(int)))}

    def plots(self, tested: Tested) -> dict[str, str]:
        caption = "The share of each true class that was given each class."
        return {caption: figures.confusion_matrices(tested, self.classes)}

    @property
    def _columns(self) -> list[str]:
        return [f"probability_{name}" for name in self.classes]


def _is_right(rows: pd.DataFrame) -> pd.Series:
    return rows["true_class"] == rows["predicted_class"]
