"""Score each note's filing from its features: how likely it is to be wrong, and which charts fit best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from longnote.matcher.evidence import FEATURES
from longnote.matcher.features import CANDIDATES, OWN, ChartFeatures, FeatureExtractor
from longnote.matcher.fusion import Fusion
from longnote.matcher.model import shards
from longnote.matcher.rows import NoteRows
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
    charts: Indices  # -1 is none
    scores: Scores
    nearest: Indices
    features: Floats  # of the own chart and the best candidate only
    copies: Indices  # candidates that hold a copy of the note; -1 is none

    @classmethod
    def of(cls, found: ChartFeatures, fusions: Sequence[Fusion]) -> Self:
        """Score each note's features with the fusion of its fold, and keep its best candidates."""
        log_ratio, scores = np.full(len(found.notes), np.nan), np.full(found.charts.shape, -np.inf)
        for fold, fusion in enumerate(fusions):
            rows = found.folds == fold
            log_ratio[rows], scores[rows] = fusion.log_ratio_as_filed(found[rows]), fusion.scores(found[rows])
        rows = np.arange(len(scores))[:, None]
        best = (
            CANDIDATES.start + np.argsort(-scores[:, CANDIDATES], axis=1, kind="stable")[:, :_CANDIDATES_KEPT]
        )
        kept = np.column_stack([np.full(len(scores), OWN), best])
        copies = np.where(found.has_copy, found.charts, -1)[:, CANDIDATES]
        return cls(
            found.notes,
            np.where(found.has_support[:, OWN], log_ratio, np.nan),
            np.where(found.has_support, found.charts, -1)[rows, kept],
            scores[rows, kept],
            found.nearest[rows, kept],
            found.features[rows, kept[:, :2]],
            -np.sort(-copies, axis=1)[:, :_CANDIDATES_KEPT],
        )

    @classmethod
    def none(cls) -> Self:
        """The scores of no notes."""
        rows, charts = np.empty(0, int), np.empty((0, 1 + _CANDIDATES_KEPT), int)
        features = np.empty((0, 2, len(FEATURES)), np.float32)
        return cls(rows, rows.astype(float), charts, charts.astype(float), charts, features, charts[:, 1:])


def score_notes(
    extractor: FeatureExtractor,
    fusions: Sequence[Fusion],
    notes: Indices,
    shard_map: ShardMap = in_process,
    known: ChartFeatures | None = None,
) -> NoteScores:
    """Score these notes, of which there is at least one. `known` holds features that are computed already."""
    done = [] if known is None else [NoteScores.of(known[np.isin(known.notes, notes)], fusions)]
    left = notes if known is None else np.setdiff1d(notes, known.notes)
    scored = NoteScores.joined([*done, *shard_map(_score_shard, (extractor, fusions), shards(left))])
    return scored[np.argsort(scored.notes)]


def _score_shard(shared: tuple[FeatureExtractor, Sequence[Fusion]], notes: Indices) -> NoteScores:
    extractor, fusions = shared
    return NoteScores.of(extractor.extract(notes), fusions)
