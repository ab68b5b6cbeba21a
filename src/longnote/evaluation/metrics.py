"""A binary classifier's metrics."""

import pandas as pd
from sklearn import metrics


def classification_metrics(predictions: pd.DataFrame) -> dict[str, float]:
    """Accuracy, precision, recall, F1 and AUC, from the columns `label`, `predicted` and `score`.

    Precision is 0 when nothing is predicted positive.
    """
    label, predicted = predictions["label"], predictions["predicted"]
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        label, predicted, average="binary", zero_division=0
    )
    return {
        "accuracy": metrics.accuracy_score(label, predicted),
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "auc": metrics.roc_auc_score(label, predictions["score"]),
    }


def probability_metrics(predictions: pd.DataFrame) -> dict[str, float]:
    """AUROC, AUPRC and Brier score, from the columns `label` and `score`, a probability.

    With one class, only the Brier score is defined.
    """
    label, score = predictions["label"], predictions["score"]
    has_both = label.nunique() == 2
    return {
        "auroc": metrics.roc_auc_score(label, score) if has_both else float("nan"),
        "auprc": metrics.average_precision_score(label, score) if has_both else float("nan"),
        "brier": ((label - score) ** 2).mean(),
    }
