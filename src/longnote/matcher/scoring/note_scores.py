"""Score each note's filing from its features: how likely it is to be wrong, and which charts fit best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from longnote.matcher.evidence.comparer import Comparer
from longnote.matcher.evidence.extraction import CANDIDATES, OWN, ChartFeatures, FeatureExtractor
from longnote.matcher.evidence.features import FEATURES
from longnote.matcher.inputs.filing import shards
from longnote.matcher.inputs.rows import NoteRows
from longnote.matcher.scoring.scorer import Scorer
from longnote.schema import Floats, Indices, Scores
from longnote.sharding import ShardMap, in_process

_BEST_CANDIDATES = 4


@dataclass(frozen=True)
class NoteScores(NoteRows):
    """The matcher's result, with a row for each note.

    Where there are columns, the first is the note's own chart, and then come the best candidates.
    """

    notes: Indices
    log_ratio: Scores  # the log likelihood ratio of a wrong filing; NaN if the chart has no support note
    misfit: Scores  # the same, from its own chart alone
    # Narrow types, since the driver holds these for every note.
    charts: NDArray[np.int32]  # -1 is none
    scores: Floats
    nearest: NDArray[np.int32]
    features: NDArray[np.float16]  # of the own chart and the best candidate only
    copies: NDArray[np.int32]  # candidates that hold a copy of the note; -1 is none

    @classmethod
    def of(cls, found: ChartFeatures, scorers: Sequence[Scorer]) -> Self:
        """Score each note's features with the scorer of its fold, and keep its best candidates."""
        log_ratios = np.full((len(found.notes), 2), np.nan)
        for fold, scorer in enumerate(scorers):
            in_fold = found.folds == fold
            log_ratios[in_fold] = scorer.as_filed(found[in_fold])
        log_ratios[~found.has_support[:, OWN]] = np.nan
        is_compared = found.nearest >= 0
        scores = np.where(is_compared, chart_scores(found.features, found.folds, scorers), -np.inf)
        best = np.argsort(-scores[:, CANDIDATES], axis=1, kind="stable")[:, :_BEST_CANDIDATES]
        columns = np.column_stack([np.full(len(scores), OWN), CANDIDATES.start + best])
        rows = np.arange(len(scores))[:, None]
        copies = np.where(found.has_copy, found.charts, -1)[:, CANDIDATES]
        return cls(
            notes=found.notes,
            log_ratio=log_ratios[:, 0],
            misfit=log_ratios[:, 1],
            charts=np.where(is_compared, found.charts, -1)[rows, columns].astype(np.int32),
            scores=scores[rows, columns],
            nearest=found.nearest[rows, columns].astype(np.int32),
            features=found.features[rows, columns[:, :2]].astype(np.float16),
            copies=-np.sort(-copies, axis=1)[:, :_BEST_CANDIDATES].astype(np.int32),
        )

    def explained_away(self, owner: Indices, log_odds: float) -> Self:
        """Allow for each chart's most suspect other note: if that one is misfiled, this one may be right.

        `log_odds` is the prior that it is. It counts for less in a long chart, where other notes are the support.
        """
        charts = owner[self.notes]
        ratios = np.nan_to_num(self.log_ratio, nan=-np.inf)
        order = np.lexsort((-ratios, charts))
        first = np.searchsorted(charts[order], charts)
        mate = order[np.minimum(first + (order[first] == np.arange(len(order))), len(order) - 1)]
        # Two notes that point to the same chart have moved together, and neither excuses the other.
        is_rival = (charts[mate] == charts) & (self.charts[mate, 1] != self.charts[:, 1])
        others = np.maximum(np.bincount(owner)[charts] - 1, 1)
        return replace(
            self, log_ratio=self.log_ratio - is_rival * np.logaddexp(0, ratios[mate] + log_odds) / others
        )

    def renumbered(self, notes: Indices, charts: Indices) -> Self:
        """With a block's numbers for its notes and charts replaced by the corpus's."""
        note, chart = (np.append(numbers, -1).astype(np.int32) for numbers in (notes, charts))
        return replace(
            self,
            notes=notes[self.notes],
            charts=chart[self.charts],
            nearest=note[self.nearest],
            copies=chart[self.copies],
        )

    @classmethod
    def none(cls) -> Self:
        """The scores of no notes."""
        charts = np.empty((0, 1 + _BEST_CANDIDATES), np.int32)
        return cls(
            notes=np.empty(0, int),
            log_ratio=np.empty(0),
            misfit=np.empty(0),
            charts=charts,
            scores=charts.astype(np.float32),
            nearest=charts,
            features=np.empty((0, 2, len(FEATURES)), np.float16),
            copies=charts[:, 1:],
        )


def chart_scores(features: Floats, folds: Indices, scorers: Sequence[Scorer]) -> Floats:
    """How well each note (a row) fits each of its charts (a column), by the scorer of its fold."""
    weights = np.stack([scorer.ranking for scorer in scorers])[folds]
    return np.einsum("ncf,nf->nc", features, weights).astype(np.float32)


def score_notes(
    extractor: FeatureExtractor,
    scorers: Sequence[Scorer],
    notes: Indices,
    shard_map: ShardMap = in_process,
    known: ChartFeatures | None = None,
) -> NoteScores:
    """Score these notes. `known` holds features that are computed already."""
    done = [NoteScores.none()]
    if known is not None:
        done.append(NoteScores.of(known[np.isin(known.notes, notes)], scorers))
        notes = np.setdiff1d(notes, known.notes)
    done += shard_map(_score_shard, (extractor, scorers), shards(notes))
    scored = NoteScores.joined(done)
    return scored[np.argsort(scored.notes)]


def _score_shard(shared: tuple[FeatureExtractor, Sequence[Scorer]], notes: Indices) -> NoteScores:
    extractor, scorers = shared
    return NoteScores.of(extractor.extract(notes), scorers)


def score_pairs(
    comparer: Comparer, scorers: Sequence[Scorer], notes: Indices, folds: Indices, charts: Indices
) -> Scores:
    """How well each of the comparer's `notes` fits the one chart given for it. A copy there counts for nothing."""
    scores = np.empty(len(notes))
    for rows in shards(np.arange(len(notes))):
        features = comparer(comparer.prepared[notes[rows]], folds[rows], charts[rows, None]).features
        features[..., FEATURES.index("copy")] = 0
        scores[rows] = chart_scores(features, folds[rows], scorers)[:, 0]
    return scores
