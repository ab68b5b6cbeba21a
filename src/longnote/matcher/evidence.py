"""The evidence that a note belongs to a chart, from its support notes: those of the chart most like it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from longnote.matcher.lexical import DocumentFrequency, WeightedTerms
from longnote.matcher.notes import Charts, Notes, ranks
from longnote.matcher.semantic import pieces
from longnote.matcher.terms import KINDS
from longnote.schema import Floats, Indices

LEXICAL = ("words", "phrases", "abbreviations", "layout")
SIMILARITIES = ("meaning", *LEXICAL)
CONTRADICTIONS = ("sex", "age")

# The source of each feature. A similarity gives three: its mean over the support notes, the mean once large
# values are damped, and the largest. More of any feature is a better fit, so a contradiction is negative.
FEATURES = (*SIMILARITIES * 3, *CONTRADICTIONS, "side", "hubness")

MEANING_SCALE = 16  # brings a cosine to about the scale of the others, which are standard deviations

_SUPPORT_NOTES = 8
_MOST_CONSIDERED = 256  # of a chart's notes
_COPY = 0.9  # of the shorter note's phrases, by weight


@dataclass(frozen=True)
class PreparedNotes:
    """Notes in the form in which they are compared: vectors, weighted terms and stated traits."""

    vectors: Floats
    metrics: Floats  # (folds, width, width)
    lengths: Floats  # (folds, notes): of the vectors under each metric
    hubness: Floats  # the spread of a note's cosines with unrelated notes; about 1
    terms: dict[str, WeightedTerms]
    sex: Floats
    age: Floats
    side: Floats
    text_key: Indices

    @classmethod
    def of(
        cls,
        notes: Notes,
        vectors: Floats,
        metrics: Floats,
        variances: Floats,
        frequencies: Mapping[str, DocumentFrequency],
    ) -> Self:
        lengths, hubness = (
            np.empty((len(metrics), len(notes)), np.float32),
            np.empty(len(notes), np.float32),
        )
        weights = variances / (np.sum(variances**2, axis=1, keepdims=True) + 1e-12)
        for rows in pieces(len(notes)):
            squares = np.square(vectors[rows] @ metrics)
            lengths[:, rows] = np.sqrt(squares.sum(axis=2)) + 1e-9
            # Over all folds: under one metric it would tell that fold's own charts from the others.
            hubness[rows] = np.mean(np.sqrt(squares @ weights[..., None])[..., 0] / lengths[:, rows], axis=0)
        terms = {
            kind: WeightedTerms.of(notes.terms[kind], frequencies[kind], KINDS[kind].power)
            for kind in LEXICAL
        }
        return cls(
            vectors, metrics, lengths, hubness, terms, notes.sex, notes.age, notes.side, notes.text_key
        )


class Comparison(NamedTuple):
    """The result of comparing one note with several charts, with a row for each chart."""

    features: Floats
    nearest: Indices  # the support note nearest in meaning, or -1 if the chart has none
    has_copy: NDArray[np.bool_]  # of the note, which was left out


class Comparer:
    """Computes the features of a note against charts, from each chart's support notes.

    Neither a note nor a copy of it is ever a support note, in any chart.
    """

    def __init__(self, prepared: PreparedNotes, charts: Charts) -> None:
        self.prepared, self.charts = prepared, charts
        self.blank = np.zeros(max(kind.columns for kind in KINDS.values()), np.float32)

    def queries(self, notes: Indices, folds: Indices) -> Floats:
        """For each note, the vector whose product with another's is their product under its fold's metric."""
        queries = self.prepared.vectors[notes]
        for fold, metric in enumerate(self.prepared.metrics):
            queries[folds == fold] = queries[folds == fold] @ metric @ metric.T
        return queries / self.prepared.lengths[folds, notes][:, None]

    def __call__(self, note: int, fold: int, query: Floats, charts: Indices) -> Comparison:
        """Compare one note with these charts. `query` is its row of `queries`."""
        prepared = self.prepared
        others, group = self.charts.notes_of(charts, _MOST_CONSIDERED)
        meaning = prepared.vectors[others] @ query / prepared.lengths[fold, others]
        order = np.lexsort((-meaning, group))
        others, group, meaning = others[order], group[order], meaning[order]
        chosen, phrases, is_copy = self._support_notes(note, others, group)
        found = Comparison(
            np.zeros((len(charts), len(FEATURES)), np.float32),
            np.full(len(charts), -1),
            np.bincount(group[is_copy & (others != note)], minlength=len(charts)) > 0,
        )
        if len(chosen):
            present, starts = np.unique(group[chosen], return_index=True)
            found.nearest[present] = others[chosen[starts]]
            found.features[present] = self._features(note, others[chosen], starts, meaning[chosen], phrases)
        return found

    def _support_notes(
        self, note: int, others: Indices, group: Indices
    ) -> tuple[Indices, Floats, NDArray[np.bool_]]:
        """The first few of each chart that are no copies, their cosines by phrases, and the copies met."""
        phrases = self.prepared.terms["phrases"]
        is_copy = self.prepared.text_key[others] == self.prepared.text_key[note]
        cosines = np.full(len(others), np.nan, np.float32)
        while True:
            chosen = np.flatnonzero(~is_copy)
            chosen = chosen[ranks(group[chosen]) < _SUPPORT_NOTES]
            if not len(new := chosen[np.isnan(cosines[chosen])]):
                return chosen, cosines[chosen], is_copy
            cosines[new] = phrases.cosines(note, others[new], self.blank)
            is_copy[new] = phrases.containment(note, others[new], cosines[new]) >= _COPY

    def _features(
        self, note: int, others: Indices, starts: Indices, meaning: Floats, phrases: Floats
    ) -> Floats:
        prepared = self.prepared
        columns = [meaning * MEANING_SCALE]
        for kind, terms in prepared.terms.items():
            cosines = phrases if kind == "phrases" else terms.cosines(note, others, self.blank)
            columns.append(terms.z_scores(note, others, cosines))
        similarity = np.stack(columns, axis=1)
        sizes = np.diff(starts, append=len(others))
        age_gap = np.nan_to_num(np.fmin.reduceat(abs(prepared.age[others] - prepared.age[note]), starts))
        return np.column_stack(
            [
                np.add.reduceat(np.hstack([similarity, np.arcsinh(similarity)]), starts) / sizes[:, None],
                np.arcsinh(np.maximum.reduceat(similarity, starts) / 4),
                np.minimum(_agreement(prepared.sex, note, others, starts), 0),
                -np.clip((age_gap - 1) / 4, 0, 1),
                _agreement(prepared.side, note, others, starts),
                1 - np.add.reduceat(prepared.hubness[others], starts) / sizes,
            ]
        )


def _agreement(trait: Floats, note: int, others: Indices, starts: Indices) -> Floats:
    """From -1 to 1, with those of each chart's support notes that state the trait."""
    stated = trait[others]
    return trait[note] * np.add.reduceat(stated, starts) / np.maximum(np.add.reduceat(stated != 0, starts), 1)
