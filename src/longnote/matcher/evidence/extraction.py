"""Compare notes with their own chart and their candidate charts. This is the work that runs in shards."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from longnote.matcher.evidence.candidates import CandidateIndex
from longnote.matcher.evidence.comparer import Comparer
from longnote.matcher.inputs.rows import NoteRows
from longnote.matcher.vectors.prepared import PreparedNotes
from longnote.schema import Floats, Indices

# The columns of `ChartFeatures`. First comes the chart that a note is filed in: whole, then without the one and
# the two notes most like it, which may have been misfiled with it. Then come the charts that a swap is simulated
# with, random ones and similar ones, and last those that a search found.
OWN = 0
OWN_LEVELS = 3
RANDOM = slice(3, 7)
SIMILAR = slice(7, 11)
CANDIDATES = slice(11, None)


def chart_columns(own: Indices, found: Indices, swaps: Indices | None = None) -> Indices:
    """Lay out each note's charts as `ChartFeatures` has them."""
    if swaps is None:
        swaps = np.full((len(own), SIMILAR.stop - RANDOM.start), -1)
    return np.column_stack([*[own] * OWN_LEVELS, swaps, np.where(found == own[:, None], -1, found)])


@dataclass(frozen=True)
class ChartFeatures(NoteRows):
    """The features of notes against charts, with a row for each note and a column for each chart."""

    notes: Indices
    folds: Indices
    charts: Indices  # -1 is none
    own_was_found: NDArray[np.bool_]  # by the search, as it would have to be had the note been misfiled
    features: Floats  # (notes, charts, features)
    nearest: Indices
    has_support: NDArray[np.bool_]
    has_copy: NDArray[np.bool_]

    @classmethod
    def of(
        cls,
        comparer: Comparer,
        prepared: PreparedNotes,
        notes: Indices,
        folds: Indices,
        charts: Indices,
        own_was_found: NDArray[np.bool_],
    ) -> Self:
        """Compare these rows of `prepared` with their `chart_columns`."""
        columns = np.arange(charts.shape[1])
        evidence = comparer(
            prepared[notes], folds, charts, without=np.where(columns < OWN_LEVELS, columns, 0)
        )
        return cls(notes, folds, charts, own_was_found, *evidence)


@dataclass(frozen=True)
class FeatureExtractor:
    """Finds each note's candidates among the charts at hand, and computes its features."""

    comparer: Comparer
    index: CandidateIndex
    folds: Indices  # each chart's
    charts_a_route: int

    def extract(self, notes: Indices, swaps: Indices | None = None) -> ChartFeatures:
        """Compare these notes with their own and candidate charts, and for training with those of `swaps`."""
        own = self.index.owner[notes]
        found = self.index.search(self.index.signatures[notes], self.charts_a_route, notes).distinct()
        charts = chart_columns(own, found, swaps)
        was_found = (found == own[:, None]).any(axis=1)
        return ChartFeatures.of(
            self.comparer, self.comparer.prepared, notes, self.folds[own], charts, was_found
        )
