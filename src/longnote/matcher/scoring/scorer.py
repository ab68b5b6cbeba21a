"""Weigh the evidence: which chart fits a note best, and how likely it is that its filing is wrong.

No weight may be negative. Otherwise shared wording could count against a chart, as it does where
every chart has one note of each type, and the matcher would learn the make-up of charts, not patients.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.special import expit, logsumexp

from longnote.matcher.evidence.extraction import CANDIDATES, OWN, RANDOM, SIMILAR, ChartFeatures
from longnote.matcher.evidence.features import FEATURES
from longnote.optimiser import minimise
from longnote.schema import Floats, Scores

_RIDGE = 0.5
_MISFILED = 0.01  # the share of the training notes that the ranking may ignore
_MOST_MISFILED = 0.1
_FEWEST_EXAMPLES = 20
_NO_CHART = -1e3  # as a score

# A filing model reads the filed chart's features, some contrasts of scores, the best other's features, and a 1.
CONTRASTS = 3
INPUTS = 2 * len(FEATURES) + CONTRASTS + 1


class Scenario(NamedTuple):
    """One way in which notes get misfiled."""

    companions: int  # notes that vouch for it falsely: they moved with it, or copy from it
    share: float  # of all misfiled notes, as assumed
    swaps: slice  # the charts with which it is simulated


def scenarios(with_peers: bool) -> list[Scenario]:
    """A larger share for the rare scenarios finds more of them, and fewer of the notes that moved alone."""
    likely, other = (SIMILAR, RANDOM) if with_peers else (RANDOM, SIMILAR)
    return [
        Scenario(0, 0.88, likely),
        Scenario(0, 0.05, other),
        Scenario(1, 0.05, likely),
        Scenario(2, 0.02, likely),
    ]


class _Contest(NamedTuple):
    """The chart that a note is filed in, against the others."""

    own: Floats  # its features
    own_score: Scores
    others: Floats
    other_scores: Scores

    def alone(self) -> "_Contest":
        """As if no other chart had been searched."""
        return self._replace(others=self.others[:, :1], other_scores=np.full((len(self.own), 1), _NO_CHART))


@dataclass(frozen=True)
class Scorer:
    """Linear models over the features: one ranks charts, and one for each scenario scores a note's filing."""

    ranking: Scores  # a weight for each feature
    weakest_candidates: float  # stands in where a search finds none
    filing: Scores  # (scenarios, INPUTS)
    shares: Scores  # of the scenarios; 0 for one that the notes gave too few examples of

    @classmethod
    def fit(cls, found: ChartFeatures, charts: int, with_peers: bool) -> Self:
        """Fit on notes that have a support note in their own chart, and were also compared with swaps."""
        ranking = _fit_ranking(found, charts)
        cases = scenarios(with_peers)
        scorer = cls(ranking, 0, np.zeros((len(cases), INPUTS)), np.zeros(len(cases)))
        scores = scorer.scores(found)
        best = logsumexp(scores[:, CANDIDATES], axis=1)
        best = best[np.isfinite(best)]
        if len(best):
            scorer = cls(ranking, float(np.quantile(best, 0.01)), scorer.filing, scorer.shares)
        for row, (companions, share, swaps) in enumerate(cases):
            filed = scorer._inputs(_as_filed(found, scores, companions))[found.has_support[:, companions]]
            swapped = np.vstack(
                [scorer._inputs(swap) for swap in _as_swapped(found, scores, swaps, companions)]
            )
            if len(swapped) and len(filed) >= (_FEWEST_EXAMPLES if companions else 1):
                scorer.filing[row] = _fit_filing(filed, swapped)
                scorer.shares[row] = share
        return scorer

    def with_features_placed(self, placement: NDArray[np.bool_]) -> Self:
        """The same weights in other columns. `placement` has a row for each present feature, which marks its column."""
        filing = self.filing @ block_diag(placement, np.eye(CONTRASTS), placement, 1)
        return replace(self, ranking=self.ranking @ placement, filing=filing)

    def scores(self, found: ChartFeatures) -> Scores:
        """How well each chart fits, as a log likelihood ratio up to a constant for the note."""
        return np.where(found.nearest >= 0, found.features @ self.ranking, -np.inf)

    def as_filed(self, found: ChartFeatures) -> Scores:
        """Two columns: the log likelihood ratio of a wrong filing to a right one, and the same without a search."""
        scores = self.scores(found)
        levels = [case.companions for case in scenarios(False)]
        contests = [_as_filed(found, scores, companions) for companions in levels]
        return self._log_ratios(contests, found.has_support[:, levels])

    def if_swapped(self, found: ChartFeatures, swaps: slice) -> Scores:
        """`as_filed`, had each note been filed alone in each of these charts."""
        is_alone = np.array([not case.companions for case in scenarios(False)])
        contests = _as_swapped(found, self.scores(found), swaps, 0)
        return np.vstack([self._log_ratios([contest] * len(is_alone), is_alone) for contest in contests])

    def _log_ratios(self, contests: Sequence[_Contest], is_possible: np.ndarray) -> Scores:
        def mixed(contests: Sequence[_Contest]) -> Scores:
            ratios = [
                self._inputs(contest) @ weights
                for contest, weights in zip(contests, self.filing, strict=True)
            ]
            return logsumexp(np.column_stack(ratios), axis=1, b=self.shares * is_possible + 1e-300)

        return np.column_stack([mixed(contests), mixed([contest.alone() for contest in contests])])

    def _inputs(self, contest: _Contest) -> Scores:
        scores = np.maximum(contest.other_scores, _NO_CHART)
        own = np.maximum(contest.own_score, _NO_CHART)
        others = np.maximum(logsumexp(scores, axis=1), self.weakest_candidates)
        best, runner_up = -np.sort(-np.column_stack([scores, np.full(len(own), _NO_CHART)]), axis=1)[:, :2].T
        # All are damped: a candidate may fit very well merely because the two patients have the same rare disease.
        return np.column_stack(
            [
                -contest.own,
                np.log1p((others - self.weakest_candidates) / 8),
                np.arcsinh((others - own) / 2),
                np.log1p(np.clip(best - np.maximum(runner_up, own), 0, 30)),
                contest.others[np.arange(len(own)), scores.argmax(axis=1)] * (best > _NO_CHART)[:, None],
                np.ones(len(own)),
            ]
        )


def _as_filed(found: ChartFeatures, scores: Scores, companions: int) -> _Contest:
    own = OWN + companions
    return _Contest(
        found.features[:, own], scores[:, own], found.features[:, CANDIDATES], scores[:, CANDIDATES]
    )


def _as_swapped(found: ChartFeatures, scores: Scores, swaps: slice, companions: int) -> list[_Contest]:
    """For each column of `swaps`, the notes as if filed there. The true chart has lost the companions too."""
    columns = [OWN + companions, *range(CANDIDATES.start, scores.shape[1])]
    features = found.features[:, columns]
    contests = []
    for swap in range(swaps.start, swaps.stop):
        others = np.where(found.charts[:, columns] == found.charts[:, [swap]], -np.inf, scores[:, columns])
        others[~found.own_was_found, 0] = -np.inf
        rows = found.has_support[:, swap] & found.has_support[:, OWN + max(companions - 1, 0)]
        contests.append(
            _Contest(found.features[rows, swap], scores[rows, swap], features[rows], others[rows])
        )
    return contests


def _fit_ranking(found: ChartFeatures, charts: int) -> Scores:
    """A softmax over all charts, in which the random ones stand for the many that the search passed over."""
    columns = [OWN, *range(RANDOM.start, RANDOM.stop), *range(CANDIDATES.start, found.charts.shape[1])]
    is_used = found.nearest[:, columns] >= 0
    scale = _scale(found.features[:, columns][is_used])
    features = found.features[:, columns] / scale
    offsets = np.where(is_used, 0.0, -np.inf)
    is_candidate = (found.charts[:, RANDOM, None] == found.charts[:, None, CANDIDATES]).any(axis=2)
    randoms = is_candidate.shape[1]
    offsets[:, 1 : 1 + randoms] += np.where(is_candidate, -np.inf, np.log(charts / randoms))

    def loss(weights: Scores) -> tuple[float, Scores]:
        scores = features @ weights.astype(np.float32) + offsets
        shares = np.exp(scores - scores.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        likelihood = shares[:, OWN] + _MISFILED / charts
        trust = shares[:, OWN] / likelihood
        shares[:, OWN] -= 1
        gradient = np.tensordot((shares * trust[:, None]).astype(np.float32), features)
        return -np.log(likelihood).sum() + _RIDGE * weights @ weights, gradient + 2 * _RIDGE * weights

    return minimise(loss, np.full(len(scale), 0.1), lower=0) / scale


def _fit_filing(filed: Scores, swapped: Scores) -> Scores:
    """Logistic regression of swaps against the notes as filed, of which an unknown share are swaps too."""
    inputs = np.vstack([filed, swapped])
    is_swap = np.arange(len(inputs)) >= len(filed)
    centre = np.append(inputs[:, :-1].mean(axis=0), 0)
    scale = np.append(_scale(inputs[:, :-1]), 1)
    inputs = (inputs - centre) / scale
    weight = np.where(is_swap, len(filed) / max(len(swapped), 1), 1)
    ridge = np.append(np.full(len(scale) - 1, _RIDGE / 10), 0)

    def loss(parameters: Scores) -> tuple[float, Scores]:
        weights = parameters[:-1]
        misfiled = expit(parameters[-1])
        ratio = inputs @ weights
        # The density of the filed notes is a mixture of those of right filings and of swaps.
        mixed = ratio + np.log(misfiled) - np.log1p(-misfiled)
        odds = ratio - np.log1p(-misfiled) - np.logaddexp(0, mixed)
        error = weight * (expit(odds) - is_swap)
        value = weight @ np.logaddexp(0, np.where(is_swap, -odds, odds)) + ridge @ weights**2
        gradient = (error * expit(-mixed)) @ inputs + 2 * ridge * weights
        return value, np.append(gradient, error @ (misfiled - expit(mixed)))

    # The parameters are the weights, the bias, and the log odds that a filed note is a swap.
    start = np.append(np.zeros(len(scale)), np.log(_MISFILED))
    lower = np.append(np.zeros(len(scale) - 1), [-np.inf, -12])
    upper = np.append(np.full(len(scale), np.inf), np.log(_MOST_MISFILED))
    weights = minimise(loss, start, lower, upper)[:-1] / scale
    weights[-1] -= weights @ centre
    return weights


def _scale(inputs: np.ndarray) -> np.ndarray:
    """Each column's spread. One that never varies, such as an age that no note states, gets no weight."""
    spread = inputs.std(axis=0)
    return np.where(spread > 0, spread + 0.01, np.inf).astype(inputs.dtype)
