"""Compare notes with their own chart and their candidate charts. This is the work that runs in shards."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from longnote.matcher.candidates import CandidateIndex
from longnote.matcher.evidence import FEATURES, Comparer, PreparedNotes
from longnote.matcher.notes import Charts
from longnote.matcher.rows import NoteRows
from longnote.schema import Floats, Indices

# The columns of `ChartFeatures`: the chart that a note is filed in, random others, and those that a search found.
OWN, NEGATIVES, CANDIDATES = 0, slice(1, 5), slice(5, None)


@dataclass(frozen=True)
class ChartFeatures(NoteRows):
    """The features of notes against charts, with a row for each note and a column for each chart."""

    notes: Indices
    folds: Indices
    charts: Indices  # -1 is none
    features: Floats  # (notes, charts, features)
    nearest: Indices
    has_copy: NDArray[np.bool_]
    own_was_found: NDArray[np.bool_]  # by the search, as it would have to be had the note been misfiled

    @property
    def has_support(self) -> NDArray[np.bool_]:
        return self.nearest >= 0


@dataclass(frozen=True)
class FeatureExtractor:
    """Finds each note's candidate charts, and computes its features against them and its own chart."""

    prepared: PreparedNotes
    index: CandidateIndex
    owner: Indices  # each note's chart
    charts: Charts
    folds: Indices  # each chart's
    most_candidates: int

    def extract(self, notes: Indices, with_negatives: bool = False) -> ChartFeatures:
        """Compare these notes with their own and candidate charts, and for training with random negatives."""
        comparer, folds = Comparer(self.prepared, self.charts), self.folds[self.owner[notes]]
        shape = len(notes), CANDIDATES.start + self.most_candidates
        found = ChartFeatures(
            notes,
            folds,
            np.full(shape, -1),
            np.zeros((*shape, len(FEATURES)), np.float32),
            np.full(shape, -1),
            np.zeros(shape, bool),
            np.zeros(len(notes), bool),
        )
        queries = comparer.queries(notes, folds)
        for row, near in enumerate(self.index.charts(self.prepared, notes, self.owner, self.most_candidates)):
            note, charts = notes[row], found.charts[row]
            charts[OWN] = own = self.owner[note]
            found.own_was_found[row] = own in near
            charts[CANDIDATES][: np.sum(near != own)] = near[near != own]
            if with_negatives and len(self.charts) > 1:
                rng = np.random.default_rng(self.prepared.text_key[note])
                charts[NEGATIVES] = (own + rng.integers(1, len(self.charts), len(charts[NEGATIVES]))) % len(
                    self.charts
                )
            used = row, charts >= 0
            compared = comparer(note, folds[row], queries[row], found.charts[used])
            found.features[used], found.nearest[used], found.has_copy[used] = compared
        return found
