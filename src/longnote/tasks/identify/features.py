"""From note vectors to the features of a pair."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.preprocessing import normalize

from longnote.encoders.pooling import REDUCTIONS
from longnote.schema import Indices, Scores
from longnote.tasks.identify.pairs import TRAINING, Pairs
from longnote.training.matrices import Matrix, beside, reduce_groups


@dataclass(frozen=True)
class PairVectors:
    """The vectors of each example's history and target note.

    A target is pooled as a chart of one note, so the two are like for like.
    """

    histories: Matrix
    targets: Matrix
    note_width: int  # of the leading part of a target that is the note's own vector
    fit_on: tuple[str, ...] = TRAINING  # the splits that a classifier may be fitted on
    notes: Matrix = None  # a row for each note of the cohort, where the vectors were pooled from those

    @classmethod
    def pooled(cls, notes: Matrix, pairs: Pairs, pooling: str) -> Self:
        """Pool note vectors into those of each example's history and target."""
        histories = [pairs.history(example) for example in range(len(pairs.target))]
        reductions = REDUCTIONS[pooling]
        return cls(
            beside([reduce_groups(notes, histories, reduction) for reduction in reductions]),
            beside([notes[pairs.target]] * len(reductions)),
            notes.shape[1],
            notes=notes,
        )

    @cached_property
    def own_targets(self) -> Matrix:
        return self.targets[:, : self.note_width]

    def features(self, kind: str, histories: Indices, targets: Indices) -> Matrix:
        """A classifier's input for these pairs: the two vectors, or their absolute difference and product."""
        if kind == "concat":
            return beside([self.histories[histories], self.own_targets[targets]])
        history, target = self.histories[histories], self.targets[targets]
        return beside([abs(history - target), history * target])

    def cosine(self, histories: Indices, targets: Indices) -> Scores:
        return np.asarray(
            (normalize(self.histories[histories]) * normalize(self.targets[targets])).sum(axis=1)
        )
