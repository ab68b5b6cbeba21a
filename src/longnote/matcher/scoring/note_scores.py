"""Score each note's filing from its features: how likely it is to be wrong, and which charts fit best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from longnote.matcher.evidence.comparer import FEATURES
from longnote.matcher.evidence.extraction import CANDIDATES, OWN, ChartFeatures, FeatureExtractor
from longnote.matcher.inputs.filing import shards
from longnote.matcher.inputs.rows import NoteRows
from longnote.matcher.scoring.scorer import Scorer
from longnote.schema import Floats, Indices, Scores
from longnote.sharding import ShardMap, in_process

_CANDIDATES_KEPT = 4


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
        log_ratios, scores = (
            np.full((len(found.notes), 2), np.nan),
            np.full(found.charts.shape, -np.inf, np.float32),
        )
        for fold, scorer in enumerate(scorers):
            rows = found.folds == fold
            log_ratios[rows], scores[rows] = scorer.as_filed(part := found[rows]), scorer.scores(part)
        log_ratios[~found.has_support[:, OWN]] = np.nan
        rows = np.arange(len(scores))[:, None]
        best = (
            CANDIDATES.start + np.argsort(-scores[:, CANDIDATES], axis=1, kind="stable")[:, :_CANDIDATES_KEPT]
        )
        kept = np.column_stack([np.full(len(scores), OWN), best])
        copies = np.where(found.has_copy, found.charts, -1)[:, CANDIDATES]
        return cls(
            found.notes,
            log_ratios[:, 0],
            log_ratios[:, 1],
            np.where(found.nearest >= 0, found.charts, -1)[rows, kept].astype(np.int32),
            scores[rows, kept],
            found.nearest[rows, kept].astype(np.int32),
            found.features[rows, kept[:, :2]].astype(np.float16),
            -np.sort(-copies, axis=1)[:, :_CANDIDATES_KEPT].astype(np.int32),
        )

    def explained_away(self, owner: Indices, log_odds: float) -> Self:
        """Allow for each chart's most suspect other note: if that one is misfiled, this one may be right.

        `log_odds` is the prior that it is. It counts for less in a long chart, where other notes are the support.
        """
        charts, ratios = owner[self.notes], np.nan_to_num(self.log_ratio, nan=-np.inf)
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
        ratios, charts = np.empty(0), np.empty((0, 1 + _CANDIDATES_KEPT), np.int32)
        features = np.empty((0, 2, len(FEATURES)), np.float16)
        return cls(
            np.empty(0, int),
            ratios,
            ratios,
            charts,
            charts.astype(np.float32),
            charts,
            features,
            charts[:, 1:],
        )


def score_notes(
    extractor: FeatureExtractor,
    scorers: Sequence[Scorer],
    notes: Indices,
    shard_map: ShardMap = in_process,
    known: ChartFeatures | None = None,
) -> NoteScores:
    """Score these notes. `known` holds features that are computed already."""
    done = (
        [NoteScores.none()] if known is None else [NoteScores.of(known[np.isin(known.notes, notes)], scorers)]
    )
    left = notes if known is None else np.setdiff1d(notes, known.notes)
    scored = NoteScores.joined([*done, *shard_map(_score_shard, (extractor, scorers), shards(left))])
    return scored[np.argsort(scored.notes)]


def _score_shard(shared: tuple[FeatureExtractor, Sequence[Scorer]], notes: Indices) -> NoteScores:
    extractor, scorers = shared
    return NoteScores.of(extractor.extract(notes), scorers)
