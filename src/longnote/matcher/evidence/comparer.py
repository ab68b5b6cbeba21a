"""Compare notes with charts: choose each chart's support notes, and measure how alike they are."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from longnote.matcher.evidence.features import MEANING_SCALE, Support, feature_matrix
from longnote.matcher.inputs.notes import Charts, ranks
from longnote.matcher.vectors.prepared import PreparedNotes
from longnote.schema import Floats, Indices
from longnote.sharding import row_batches

_SUPPORT_NOTES = 8
_COPY = 0.9  # of the shorter note's phrases, by weight
_RANKED_BY = ("meaning", "words", "phrases")
_COMPARISONS_AT_ONCE = 4096


class Evidence(NamedTuple):
    """The result of comparing notes with charts, with a row for each note and a column for each of its charts."""

    features: Floats
    nearest: Indices  # the support note that is most like it, else a copy of it, else -1
    has_support: NDArray[np.bool_]
    has_copy: NDArray[np.bool_]


class _Pairs(NamedTuple):
    """Each note with some notes of its charts."""

    comparison: Indices  # in order
    note: Indices
    other: Indices
    meaning: Floats

    def take(self, rows: np.ndarray) -> "_Pairs":
        return _Pairs(*(column[rows] for column in self))


@dataclass(frozen=True)
class Comparer:
    """Computes the features of notes against these charts.

    Neither a note nor a copy of it is ever a support note. That a chart has a copy is a feature of its own.
    """

    prepared: PreparedNotes
    charts: Charts

    def __call__(
        self, notes: PreparedNotes, folds: Indices, charts: Indices, without: Indices | None = None
    ) -> Evidence:
        """Compare each note with its row of `charts`, in which -1 is none.

        `without` says, for each column, how many of the notes most like it to leave out. Copies count as one.
        """
        if without is None:
            without = np.zeros(charts.shape[1], int)
        comparisons = max(int(np.sum(charts >= 0)), 1)
        batches = row_batches(len(notes), max(_COMPARISONS_AT_ONCE * len(notes) // comparisons, 1))
        results = [self._compare(notes[rows], folds[rows], charts[rows], without) for rows in batches]
        return Evidence._make(np.concatenate(arrays) for arrays in zip(*results, strict=True))

    def _compare(self, notes: PreparedNotes, folds: Indices, charts: Indices, without: Indices) -> Evidence:
        left_out = np.tile(without, len(charts))
        pairs = self._pairs(notes, folds, charts)
        is_same = self.prepared.text_key[pairs.other] == notes.text_key[pairs.note]
        supporting, phrases, is_copy = self._support_notes(notes, pairs, is_same, _SUPPORT_NOTES + left_out)
        has_copy = np.bincount(pairs.comparison[is_copy], minlength=charts.size) > 0

        # The very same text may be the note itself, or a form that every chart has.
        near_copies = pairs.take(is_copy & ~is_same)
        nearest = np.full(charts.size, -1)
        nearest[near_copies.comparison] = near_copies.other
        nearest[left_out > 0] = -1
        left_out[np.unique(near_copies.comparison)] -= 1

        support = self._measured(notes, pairs.take(supporting), phrases, left_out, has_near_copy=nearest >= 0)
        supported, starts = np.unique(support.comparison, return_index=True)
        nearest[supported] = support.other[starts]
        has_support = np.bincount(supported, minlength=charts.size) > 0
        arrays = (feature_matrix(support), nearest, has_support, has_copy)
        return Evidence._make(array.reshape(*charts.shape, *array.shape[1:]) for array in arrays)

    def _pairs(self, notes: PreparedNotes, folds: Indices, charts: Indices) -> _Pairs:
        """Each chart's notes, the nearest in meaning first."""
        used = np.flatnonzero(charts >= 0)
        other, place = self.charts.notes_of(charts.ravel()[used])
        note = used[place] // charts.shape[1]
        directions = notes.directions(folds)
        meaning = np.empty(len(other), np.float32)
        for row, (start, stop) in enumerate(pairwise(np.searchsorted(note, np.arange(len(notes) + 1)))):
            meaning[start:stop] = self.prepared.vectors[other[start:stop]] @ directions[row]
        meaning /= self.prepared.lengths[other, folds[note]]
        return _Pairs(used[place], note, other, meaning).take(np.lexsort((-meaning, place)))

    def _support_notes(
        self, notes: PreparedNotes, pairs: _Pairs, is_same: NDArray[np.bool_], wanted: Indices
    ) -> tuple[Indices, Floats, NDArray[np.bool_]]:
        """The first few of each chart that are no copies, their cosines by phrases, and the copies met."""
        ours = notes.terms["phrases"]
        theirs = self.prepared.terms["phrases"]
        is_copy = is_same.copy()
        cosines = np.full(len(is_same), np.nan, np.float32)
        while True:
            first = np.flatnonzero(~is_copy)
            first = first[ranks(pairs.comparison[first]) < wanted[pairs.comparison[first]]]
            new = first[np.isnan(cosines[first])]
            if not len(new):
                return first, cosines[first], is_copy
            cosines[new] = ours.cosines(pairs.note[new], theirs, pairs.other[new])
            is_copy[new] = ours.containment(pairs.note[new], theirs, pairs.other[new], cosines[new]) >= _COPY

    def _measured(
        self,
        notes: PreparedNotes,
        pairs: _Pairs,
        phrases: Floats,
        left_out: Indices,
        has_near_copy: NDArray[np.bool_],
    ) -> Support:
        """The pairs with their similarities, the most alike first, and without the first `left_out`."""
        cosines = {"phrases": phrases}
        similarities = {"meaning": pairs.meaning * MEANING_SCALE}
        for kind, ours in notes.terms.items():
            theirs = self.prepared.terms[kind]
            if kind not in cosines:
                cosines[kind] = ours.cosines(pairs.note, theirs, pairs.other)
            similarities[kind] = ours.z_scores(pairs.note, theirs, pairs.other, cosines[kind])
        likeness = np.sum([np.arcsinh(similarities[kind]) for kind in _RANKED_BY], axis=0)
        order = np.lexsort((-likeness, pairs.comparison))
        rows = order[ranks(pairs.comparison) >= left_out[pairs.comparison]]
        return Support(
            notes=notes,
            chart_notes=self.prepared,
            has_near_copy=has_near_copy,
            comparison=pairs.comparison[rows],
            note=pairs.note[rows],
            other=pairs.other[rows],
            similarities={kind: values[rows] for kind, values in similarities.items()},
            cosines={kind: values[rows] for kind, values in cosines.items()},
        )
