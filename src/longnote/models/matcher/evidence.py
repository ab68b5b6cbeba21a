"""The evidence that a note belongs to a chart, from the chart's notes that are most like it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from longnote.models.matcher.lexical import Rarity, WeightedTerms
from longnote.models.matcher.notes import Charts, Notes, ranks
from longnote.models.matcher.semantic import pieces
from longnote.models.matcher.terms import KINDS
from longnote.schema import Floats, Indices

LEXICAL = ("words", "phrases", "abbreviations", "layout")
SIMILARITIES = ("meaning", *LEXICAL)
CONTRADICTIONS = ("sex", "age")

# The source of each feature. A similarity gives three: its mean over the witnesses, the mean once large
# values are damped, and the largest. More of any feature is a better fit, so a contradiction is negative.
FEATURES = (*SIMILARITIES * 3, *CONTRADICTIONS, "side", "blandness")

MEANING_SCALE = 16  # brings a cosine to about the scale of the others, which are standard deviations

_WITNESSES = 8
_MOST_CONSIDERED = 256  # of a chart's notes
_COPY = 0.9  # of the shorter note's phrases, by weight


@dataclass(frozen=True)
class Profiles:
    """Notes, made ready for comparing."""

    vectors: Floats
    metrics: Floats  # (folds, width, width)
    lengths: Floats  # (folds, notes): of the vectors under each metric
    blandness: Floats  # how widely a note's cosines with strangers spread; about 1
    terms: dict[str, WeightedTerms]
    sex: Floats
    age: Floats
    side: Floats
    text_key: Indices

    @classmethod
    def of(
        cls, notes: Notes, vectors: Floats, metrics: Floats, variances: Floats, rarity: Mapping[str, Rarity]
    ) -> Self:
        lengths, blandness = (
            np.empty((len(metrics), len(notes)), np.float32),
            np.empty(len(notes), np.float32),
        )
        weights = variances / (np.sum(variances**2, axis=1, keepdims=True) + 1e-12)
        for rows in pieces(len(notes)):
            squares = np.square(vectors[rows] @ metrics)
            lengths[:, rows] = np.sqrt(squares.sum(axis=2)) + 1e-9
            # Over all folds: under one metric it would tell that fold's own charts from the others.
            blandness[rows] = np.mean(
                np.sqrt(squares @ weights[..., None])[..., 0] / lengths[:, rows], axis=0
            )
        terms = {
            kind: WeightedTerms.of(notes.terms[kind], rarity[kind], KINDS[kind].power) for kind in LEXICAL
        }
        return cls(
            vectors, metrics, lengths, blandness, terms, notes.sex, notes.age, notes.side, notes.text_key
        )


class Comparison(NamedTuple):
    """A row a chart."""

    features: Floats
    nearest: Indices  # the witness nearest in meaning, or -1 if the chart has none
    has_copy: NDArray[np.bool_]  # of the note, which was left out


class Comparer:
    """Neither a note nor a copy of it is ever a witness, in any chart."""

    def __init__(self, profiles: Profiles, charts: Charts) -> None:
        self.profiles, self.charts = profiles, charts
        self.blank = np.zeros(max(kind.columns for kind in KINDS.values()), np.float32)

    def queries(self, notes: Indices, folds: Indices) -> Floats:
        """For each note, the vector whose product with another's is their product under its fold's metric."""
        queries = self.profiles.vectors[notes]
        for fold, metric in enumerate(self.profiles.metrics):
            queries[folds == fold] = queries[folds == fold] @ metric @ metric.T
        return queries / self.profiles.lengths[folds, notes][:, None]

    def __call__(self, note: int, fold: int, query: Floats, charts: Indices) -> Comparison:
        profiles = self.profiles
        others, group = self.charts.notes_of(charts, _MOST_CONSIDERED)
        meaning = profiles.vectors[others] @ query / profiles.lengths[fold, others]
        order = np.lexsort((-meaning, group))
        others, group, meaning = others[order], group[order], meaning[order]
        chosen, phrases, is_copy = self._witnesses(note, others, group)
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

    def _witnesses(
        self, note: int, others: Indices, group: Indices
    ) -> tuple[Indices, Floats, NDArray[np.bool_]]:
        """The first few of each chart that are no copies, their cosines by phrases, and the copies met."""
        phrases = self.profiles.terms["phrases"]
        is_copy = self.profiles.text_key[others] == self.profiles.text_key[note]
        cosines = np.full(len(others), np.nan, np.float32)
        while True:
            chosen = np.flatnonzero(~is_copy)
            chosen = chosen[ranks(group[chosen]) < _WITNESSES]
            if not len(new := chosen[np.isnan(cosines[chosen])]):
                return chosen, cosines[chosen], is_copy
            cosines[new] = phrases.cosines(note, others[new], self.blank)
            is_copy[new] = phrases.containment(note, others[new], cosines[new]) >= _COPY

    def _features(
        self, note: int, others: Indices, starts: Indices, meaning: Floats, phrases: Floats
    ) -> Floats:
        profiles = self.profiles
        columns = [meaning * MEANING_SCALE]
        for kind, terms in profiles.terms.items():
            cosines = phrases if kind == "phrases" else terms.cosines(note, others, self.blank)
            columns.append(terms.surprise(note, others, cosines))
        similarity = np.stack(columns, axis=1)
        sizes = np.diff(starts, append=len(others))
        age_gap = np.nan_to_num(np.fmin.reduceat(abs(profiles.age[others] - profiles.age[note]), starts))
        return np.column_stack(
            [
                np.add.reduceat(np.hstack([similarity, np.arcsinh(similarity)]), starts) / sizes[:, None],
                np.arcsinh(np.maximum.reduceat(similarity, starts) / 4),
                np.minimum(_agreement(profiles.sex, note, others, starts), 0),
                -np.clip((age_gap - 1) / 4, 0, 1),
                _agreement(profiles.side, note, others, starts),
                1 - np.add.reduceat(profiles.blandness[others], starts) / sizes,
            ]
        )


def _agreement(trait: Floats, note: int, others: Indices, starts: Indices) -> Floats:
    """From -1 to 1, with those of each chart's witnesses that state the trait."""
    stated = trait[others]
    return trait[note] * np.add.reduceat(stated, starts) / np.maximum(np.add.reduceat(stated != 0, starts), 1)
