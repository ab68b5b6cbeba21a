"""Weigh the evidence: which chart fits a note best, and how likely it is that its filing is wrong.

No weight may be negative. Otherwise shared wording could count against a chart, as it does where
every chart has one note of each type, and the matcher would learn the make-up of charts, not patients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

from longnote.matcher.features import CANDIDATES, NEGATIVES, OWN, ChartFeatures
from longnote.schema import Floats, Scores

_RIDGE = 0.5
_MISFILED = 0.01  # the share of the training notes that the ranking may ignore
_MOST_MISFILED = 0.1


@dataclass(frozen=True)
class Fusion:
    """Two linear models over the features: one ranks charts, and one scores whether a note is misfiled."""

    ranking: Scores  # a weight for each feature
    weakest_candidates: float  # stands in where a search finds none
    filing: Scores  # weights for the own chart's features and for the candidates, and a constant

    @classmethod
    def fit(cls, found: ChartFeatures, charts: int) -> Self:
        """Fit on notes that have a support note in their own chart, and were also compared with negatives."""
        ranking = _fit_ranking(found, charts)
        candidates = logsumexp(_scores(found, ranking)[:, CANDIDATES], axis=1)
        weakest = (
            float(np.quantile(candidates[np.isfinite(candidates)], 0.01))
            if np.isfinite(candidates).any()
            else 0
        )
        partial = cls(ranking, weakest, np.empty(0))
        return cls(ranking, weakest, _fit_filing(partial._as_filed(found), partial._as_swapped(found)))

    def scores(self, found: ChartFeatures) -> Scores:
        """How well each chart fits, as a log likelihood ratio up to a constant for the note."""
        return _scores(found, self.ranking)

    def log_ratio_as_filed(self, found: ChartFeatures) -> Scores:
        """The log likelihood ratio of a wrong filing to a right one."""
        return self._as_filed(found) @ self.filing

    def log_ratio_if_swapped(self, found: ChartFeatures) -> Scores:
        """The log likelihood ratio of a wrong filing, had each note been filed in each of its negatives."""
        return self._as_swapped(found) @ self.filing

    def _as_filed(self, found: ChartFeatures) -> Scores:
        return self._inputs(found.features[:, OWN], self.scores(found)[:, CANDIDATES])

    def _as_swapped(self, found: ChartFeatures) -> Scores:
        scores = self.scores(found)
        own = np.where(found.own_was_found, scores[:, OWN], -np.inf)
        swaps = []
        for negative in range(NEGATIVES.start, NEGATIVES.stop):
            others = np.where(
                found.charts[:, CANDIDATES] == found.charts[:, [negative]], -np.inf, scores[:, CANDIDATES]
            )
            inputs = self._inputs(found.features[:, negative], np.column_stack([own, others]))
            swaps.append(inputs[found.has_support[:, negative]])
        return np.vstack(swaps)

    def _inputs(self, features: Floats, candidate_scores: Scores) -> Scores:
        # Damped: a candidate may fit very well merely because the two patients have the same rare disease.
        lead = np.maximum(logsumexp(candidate_scores, axis=1) - self.weakest_candidates, 0)
        return np.column_stack([-features, np.log1p(lead / 8), np.ones(len(features))])


def _scores(found: ChartFeatures, ranking: Scores) -> Scores:
    return np.where(found.has_support, found.features @ ranking, -np.inf)


def _fit_ranking(found: ChartFeatures, charts: int) -> Scores:
    """A softmax over all charts, in which the negatives stand for the many that the search passed over."""
    scale = found.features[found.has_support].std(axis=0) + 1e-3
    features = found.features / scale
    offsets = np.where(found.has_support, 0.0, -np.inf)
    is_candidate = (found.charts[:, NEGATIVES, None] == found.charts[:, None, CANDIDATES]).any(axis=2)
    offsets[:, NEGATIVES] += np.where(is_candidate, -np.inf, np.log(charts / is_candidate.shape[1]))

    def loss(weights: Scores) -> tuple[float, Scores]:
        scores = features @ weights.astype(np.float32) + offsets
        shares = np.exp(scores - scores.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        likelihood = shares[:, OWN] + _MISFILED / charts
        trust = shares[:, OWN] / likelihood
        shares[:, OWN] -= 1
        gradient = np.tensordot((shares * trust[:, None]).astype(np.float32), features)
        return -np.log(likelihood).sum() + _RIDGE * weights @ weights, gradient + 2 * _RIDGE * weights

    return _minimum(loss, np.full(len(scale), 0.1), [(0, None)] * len(scale)) / scale


def _fit_filing(filed: Scores, swapped: Scores) -> Scores:
    """Logistic regression of swaps against the notes as filed, of which an unknown share are swaps too."""
    inputs = np.vstack([filed, swapped])
    is_swap = np.arange(len(inputs)) >= len(filed)
    centre, scale = np.append(inputs[:, :-1].mean(axis=0), 0), np.append(inputs[:, :-1].std(axis=0) + 1e-3, 1)
    inputs = (inputs - centre) / scale
    weight = np.where(is_swap, len(filed) / max(len(swapped), 1), 1)
    ridge = np.append(np.full(len(scale) - 1, _RIDGE / 10), 0)

    def loss(parameters: Scores) -> tuple[float, Scores]:
        weights, misfiled = parameters[:-1], expit(parameters[-1])
        ratio = inputs @ weights
        # The density of the filed notes is a mixture of those of right filings and of swaps.
        mixed = ratio + np.log(misfiled) - np.log1p(-misfiled)
        odds = ratio - np.log1p(-misfiled) - np.logaddexp(0, mixed)
        error = weight * (expit(odds) - is_swap)
        value = weight @ np.logaddexp(0, np.where(is_swap, -odds, odds)) + ridge @ weights**2
        gradient = (error * expit(-mixed)) @ inputs + 2 * ridge * weights
        return value, np.append(gradient, error @ (misfiled - expit(mixed)))

    bounds = [*[(0, None)] * (len(scale) - 1), (None, None), (-12, np.log(_MOST_MISFILED))]
    weights = _minimum(loss, np.append(np.zeros(len(scale)), np.log(_MISFILED)), bounds)[:-1] / scale
    weights[-1] -= weights @ centre
    return weights


def _minimum(
    loss: Callable[[Scores], tuple[float, Scores]],
    start: Scores,
    bounds: Sequence[tuple[float | None, float | None]],
) -> Scores:
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}).x
