"""The evidence that a note belongs to a chart, from its support notes: those of the chart most like it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from longnote.matcher.inputs.notes import NO_PEERS, Charts, ranks
from longnote.matcher.vectors.prepared import LEXICAL, PreparedNotes
from longnote.schema import Floats, Indices, Scores

SIMILARITIES = ("meaning", *LEXICAL)
CONTRADICTIONS = ("sex", "age")

# The source of each feature. A similarity gives three: its mean over the support notes, the mean once large
# values are damped, and the largest. More of any feature is a better fit, so a contradiction is negative.
# Saved matchers rely on the order, so a new feature goes last.
FEATURES = (
    *SIMILARITIES * 3,
    *CONTRADICTIONS,
    "side",
    "hubness",
    "words",
    "phrases",
    "side",
    "peers",
    "copy",
)

MEANING_SCALE = 16  # brings a cosine to about the scale of the others, which are standard deviations

_SUPPORT_NOTES = 8
_COPY = 0.9  # of the shorter note's phrases, by weight


class Comparison(NamedTuple):
    """The result of comparing notes with charts, with a row for each note and a column for each of its charts."""

    features: Floats
    nearest: Indices  # the support note that is most like it, else a copy of it, else -1
    has_support: NDArray[np.bool_]
    has_copy: NDArray[np.bool_]


class _Pairs(NamedTuple):
    """Each note with some notes of its charts."""

    group: Indices  # the number of the comparison, in order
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

    def __call__(self, notes: PreparedNotes, folds: Indices, charts: Indices, without: Indices) -> Comparison:
        """Compare each note with its row of `charts`, in which -1 is none.

        `without` says, for each column, how many of the notes most like it to leave out. Copies count as one.
        """
        found = Comparison(
            np.zeros((charts.size, len(FEATURES)), np.float32),
            np.full(charts.size, -1),
            *np.zeros((2, charts.size), bool),
        )
        left_out = np.tile(without, len(charts))
        pairs = self._pairs(notes, folds, charts)
        is_same = self.prepared.text_key[pairs.other] == notes.text_key[pairs.note]
        chosen, phrases, is_copy = self._support_notes(notes, pairs, is_same, _SUPPORT_NOTES + left_out)
        found.has_copy[pairs.group[is_copy]] = True
        # The very same text may be the note itself, or a form that every chart has.
        copies = pairs.take(is_copy & ~is_same & (left_out[pairs.group] == 0))
        found.features[copies.group, FEATURES.index("copy")], found.nearest[copies.group] = 1, copies.other
        left_out[np.unique(pairs.group[is_copy & ~is_same])] -= 1
        if len(chosen):
            self._add_support(found, notes, pairs.take(chosen), phrases, left_out)
        return Comparison._make(array.reshape(*charts.shape, *array.shape[1:]) for array in found)

    def _pairs(self, notes: PreparedNotes, folds: Indices, charts: Indices) -> _Pairs:
        """Each chart's notes, the nearest in meaning first."""
        used = np.flatnonzero(charts >= 0)
        other, place = self.charts.notes_of(charts.ravel()[used])
        note = used[place] // charts.shape[1]
        directions, meaning = notes.directions(folds), np.empty(len(other), np.float32)
        for row, (start, stop) in enumerate(pairwise(np.searchsorted(note, np.arange(len(notes) + 1)))):
            meaning[start:stop] = self.prepared.vectors[other[start:stop]] @ directions[row]
        meaning /= self.prepared.lengths[other, folds[note]]
        return _Pairs(used[place], note, other, meaning).take(np.lexsort((-meaning, place)))

    def _support_notes(
        self, notes: PreparedNotes, pairs: _Pairs, is_same: NDArray[np.bool_], wanted: Indices
    ) -> tuple[Indices, Floats, NDArray[np.bool_]]:
        """The first few of each chart that are no copies, their cosines by phrases, and the copies met."""
        ours, theirs = notes.terms["phrases"], self.prepared.terms["phrases"]
        is_copy, cosines = is_same.copy(), np.full(len(is_same), np.nan, np.float32)
        while True:
            chosen = np.flatnonzero(~is_copy)
            chosen = chosen[ranks(pairs.group[chosen]) < wanted[pairs.group[chosen]]]
            if not len(new := chosen[np.isnan(cosines[chosen])]):
                return chosen, cosines[chosen], is_copy
            cosines[new] = ours.cosines(pairs.note[new], theirs, pairs.other[new])
            is_copy[new] = ours.containment(pairs.note[new], theirs, pairs.other[new], cosines[new]) >= _COPY

    def _add_support(
        self, found: Comparison, notes: PreparedNotes, pairs: _Pairs, phrases: Floats, left_out: Indices
    ) -> None:
        columns, cosines = [pairs.meaning * MEANING_SCALE], {"phrases": phrases}
        for kind, ours in notes.terms.items():
            theirs = self.prepared.terms[kind]
            if kind not in cosines:
                cosines[kind] = ours.cosines(pairs.note, theirs, pairs.other)
            columns.append(ours.z_scores(pairs.note, theirs, pairs.other, cosines[kind]))
        similarity = np.stack(columns, axis=1)
        order = np.lexsort((-np.arcsinh(similarity[:, :3]).sum(axis=1), pairs.group))
        kept = order[ranks(pairs.group) >= left_out[pairs.group]]
        pairs = pairs.take(kept)
        groups, starts = np.unique(pairs.group, return_index=True)
        if len(kept):
            found.nearest[groups], found.has_support[groups] = pairs.other[starts], True
            found.features[groups, :-1] = self._features(
                notes, pairs, starts, similarity[kept], cosines["words"][kept], phrases[kept]
            )

    def _features(
        self,
        notes: PreparedNotes,
        pairs: _Pairs,
        starts: Indices,
        similarity: Floats,
        words: Floats,
        phrases: Floats,
    ) -> Scores:
        """All of `FEATURES` but the last, with a row for each run of pairs."""
        theirs, note, other = self.prepared, pairs.note, pairs.other
        sizes = np.diff(starts, append=len(other))

        def mean(values: np.ndarray) -> np.ndarray:
            return (np.add.reduceat(values, starts).T / sizes).T

        def agreement(own: Floats, stated: Floats) -> Scores:
            """From -1 to 1, with those of the support notes that state the trait."""
            stating = np.add.reduceat(stated[other] != 0, starts)
            return own[note[starts]] * np.add.reduceat(stated[other], starts) / np.maximum(stating, 1)

        years_apart = np.nan_to_num(theirs.day[other] - notes.day[note]) / 365.25
        age_gap = np.fmin.reduceat(abs(theirs.age[other] - notes.age[note] - years_apart), starts)
        is_peer = (theirs.peers[other] == notes.peers[note]) & (notes.peers[note] != NO_PEERS)
        side = agreement(notes.side, theirs.side)
        return np.column_stack(
            [
                mean(similarity),
                mean(np.arcsinh(similarity)),
                np.arcsinh(np.maximum.reduceat(similarity, starts) / 4),
                np.minimum(agreement(notes.sex, theirs.sex), 0),
                -np.clip((np.nan_to_num(age_gap) - 1) / 4, 0, 1),
                side,
                1 - mean(theirs.hubness[other]),
                mean(np.sqrt(words)),  # a little in common with every note, as with a peer's own patient
                np.maximum.reduceat(phrases, starts),  # much in common with one, as in copied text
                np.minimum(side, 0),
                np.maximum.reduceat(is_peer, starts),
            ]
        )
