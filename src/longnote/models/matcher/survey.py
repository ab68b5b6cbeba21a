"""Compare notes with their own chart and its rivals. This is the work that is spread over shards."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from longnote.models.matcher.candidates import Candidates
from longnote.models.matcher.evidence import FEATURES, Comparer, Profiles
from longnote.models.matcher.notes import Charts
from longnote.schema import Floats, Indices

# The columns of `Findings`: the chart that a note is filed in, random others, and those that a search found.
OWN, DECOYS, RIVALS = 0, slice(1, 5), slice(5, None)


@dataclass(frozen=True)
class Findings:
    """A row a note, and a column a chart."""

    notes: Indices
    folds: Indices
    charts: Indices  # -1 is none
    features: Floats  # (notes, charts, features)
    nearest: Indices
    has_copy: NDArray[np.bool_]
    own_was_found: NDArray[np.bool_]  # by the search, as it would have to be had the note been misfiled

    @classmethod
    def joined(cls, pieces: Sequence["Findings"]) -> Self:
        return cls(*(np.concatenate([getattr(p, field.name) for p in pieces]) for field in fields(cls)))

    def __getitem__(self, rows: NDArray[np.bool_]) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def has_witness(self) -> NDArray[np.bool_]:
        return self.nearest >= 0


@dataclass(frozen=True)
class Survey:
    profiles: Profiles
    candidates: Candidates
    owner: Indices  # each note's chart
    charts: Charts
    folds: Indices  # each chart's
    rivals: int

    def find(self, notes: Indices, with_decoys: bool = False) -> Findings:
        comparer, folds = Comparer(self.profiles, self.charts), self.folds[self.owner[notes]]
        shape = len(notes), RIVALS.start + self.rivals
        found = Findings(
            notes,
            folds,
            np.full(shape, -1),
            np.zeros((*shape, len(FEATURES)), np.float32),
            np.full(shape, -1),
            np.zeros(shape, bool),
            np.zeros(len(notes), bool),
        )
        queries = comparer.queries(notes, folds)
        for row, near in enumerate(self.candidates.charts(self.profiles, notes, self.owner, self.rivals)):
            note, charts = notes[row], found.charts[row]
            charts[OWN] = own = self.owner[note]
            found.own_was_found[row] = own in near
            charts[RIVALS][: np.sum(near != own)] = near[near != own]
            if with_decoys and len(self.charts) > 1:
                rng = np.random.default_rng(self.profiles.text_key[note])
                charts[DECOYS] = (own + rng.integers(1, len(self.charts), len(charts[DECOYS]))) % len(
                    self.charts
                )
            used = row, charts >= 0
            compared = comparer(note, folds[row], queries[row], found.charts[used])
            found.features[used], found.nearest[used], found.has_copy[used] = compared
        return found
