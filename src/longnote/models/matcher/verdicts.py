"""From findings to a verdict on each note's filing."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from longnote.models.matcher.evidence import FEATURES
from longnote.models.matcher.fusion import Fusion
from longnote.models.matcher.matcher import Spread, here, shards
from longnote.models.matcher.survey import OWN, RIVALS, Findings, Survey
from longnote.schema import Floats, Indices, Scores

_RIVALS_KEPT = 4


@dataclass(frozen=True)
class Verdicts:
    """A row a note. Where there are columns, the first is its own chart, and then come the best rivals."""

    notes: Indices
    against: Scores  # the log likelihood ratio of a wrong filing; NaN if the chart has no witness
    charts: Indices  # -1 is none
    scores: Scores
    nearest: Indices
    features: Floats  # of the own chart and the best rival only
    copies: Indices  # rivals that hold a copy of the note; -1 is none

    @classmethod
    def of(cls, found: Findings, fusions: Sequence[Fusion]) -> Self:
        against, scores = np.full(len(found.notes), np.nan), np.full(found.charts.shape, -np.inf)
        for fold, fusion in enumerate(fusions):
            rows = found.folds == fold
            against[rows], scores[rows] = fusion.against_filing(found[rows]), fusion.scores(found[rows])
        rows = np.arange(len(scores))[:, None]
        best = RIVALS.start + np.argsort(-scores[:, RIVALS], axis=1, kind="stable")[:, :_RIVALS_KEPT]
        kept = np.column_stack([np.full(len(scores), OWN), best])
        copies = np.where(found.has_copy, found.charts, -1)[:, RIVALS]
        return cls(
            found.notes,
            np.where(found.has_witness[:, OWN], against, np.nan),
            np.where(found.has_witness, found.charts, -1)[rows, kept],
            scores[rows, kept],
            found.nearest[rows, kept],
            found.features[rows, kept[:, :2]],
            -np.sort(-copies, axis=1)[:, :_RIVALS_KEPT],
        )

    @classmethod
    def none(cls) -> Self:
        rows, charts = np.empty(0, int), np.empty((0, 1 + _RIVALS_KEPT), int)
        features = np.empty((0, 2, len(FEATURES)), np.float32)
        return cls(rows, rows.astype(float), charts, charts.astype(float), charts, features, charts[:, 1:])

    @classmethod
    def joined(cls, pieces: Sequence["Verdicts"]) -> Self:
        """In the order of the notes."""
        joined = cls(*(np.concatenate([getattr(p, field.name) for p in pieces]) for field in fields(cls)))
        return joined[np.argsort(joined.notes)]

    def __getitem__(self, rows: Indices | NDArray[np.bool_]) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def judge(
    survey: Survey,
    fusions: Sequence[Fusion],
    notes: Indices,
    spread: Spread = here,
    known: Findings | None = None,
) -> Verdicts:
    """The verdicts on these notes, one at least. `known` holds findings that need not be made again."""
    done = [] if known is None else [Verdicts.of(known[np.isin(known.notes, notes)], fusions)]
    left = notes if known is None else np.setdiff1d(notes, known.notes)
    return Verdicts.joined([*done, *spread(_judge_shard, (survey, fusions), shards(left))])


def _judge_shard(shared: tuple[Survey, Sequence[Fusion]], notes: Indices) -> Verdicts:
    survey, fusions = shared
    return Verdicts.of(survey.find(notes), fusions)
