"""Intervals for a metric by resampling patients, whose rows are not independent."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from longnote.schema import Indices, Scores

_WEIGHTS_AT_ONCE = 2_000_000


def weighted_auc(labels: ArrayLike, scores: ArrayLike, weights: Indices) -> Scores:
    """The AUC under each row of `weights`, (resamples, examples). NaN where a class has no weight."""
    order = np.argsort(scores)
    positive = np.asarray(labels, bool)[order]
    ties = np.unique(np.asarray(scores)[order], return_index=True)[1]
    positives, negatives = (
        np.add.reduceat(weights[:, order] * kind, ties, axis=1) for kind in (positive, ~positive)
    )
    wins = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    with np.errstate(invalid="ignore"):
        return wins / (positives.sum(axis=1) * negatives.sum(axis=1))


class PatientBootstrap:
    """A bootstrap over patients. All systems and seeds share its resamples, so differences are paired."""

    def __init__(self, patients: ArrayLike, resamples: int = 2000) -> None:
        self.patients = pd.Index(np.unique(patients))
        count = len(self.patients)
        rng, chances = np.random.default_rng(0), np.full(count, 1 / count)
        self.counts = np.array([rng.multinomial(count, chances).astype(np.int16) for _ in range(resamples)])

    def mean_auc(self, predictions: pd.DataFrame, patient_column: str) -> Scores:
        """For each resample, the mean over `seed` of the AUC of `score` against `label`."""
        return self.mean(
            lambda rows, weights: weighted_auc(rows["label"], rows["score"], weights),
            predictions,
            patient_column,
        )

    def mean(
        self,
        metric: Callable[[pd.DataFrame, Indices], Scores],
        predictions: pd.DataFrame,
        patient_column: str,
    ) -> Scores:
        """For each resample, the mean over `seed` of a metric of the rows under weights."""
        by_seed = []
        for _, rows in predictions.groupby("seed"):
            owners = self.patients.get_indexer(rows[patient_column])
            parts = np.array_split(self.counts, 1 + len(self.counts) * len(rows) // _WEIGHTS_AT_ONCE)
            with np.errstate(invalid="ignore"):  # a resample may hold none of these rows
                by_seed.append(np.concatenate([metric(rows, part[:, owners].astype(int)) for part in parts]))
        return np.mean(by_seed, axis=0)


def p_value(differences: Scores) -> float:
    """The two-sided bootstrap p-value: how often the resampled difference lies on the other side of 0."""
    known = differences[~np.isnan(differences)]
    return min(1.0, 2 * (1 + min(int((known <= 0).sum()), int((known >= 0).sum()))) / (1 + len(known)))


def interval(resampled: Scores) -> tuple[float, float]:
    """The 95% percentile interval."""
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return float(low), float(high)
