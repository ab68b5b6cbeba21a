"""The features of a note against a chart, each a function of its support notes: those of the chart most like it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from longnote.matcher.inputs.conflicts import age_on
from longnote.matcher.inputs.notes import NO_PEERS
from longnote.matcher.vectors.prepared import LEXICAL, PreparedNotes
from longnote.schema import Floats, Indices, Scores

SIMILARITIES = ("meaning", *LEXICAL)

MEANING_SCALE = 16  # brings a cosine to about the scale of the others, which are standard deviations


@dataclass(frozen=True)
class Support:
    """The support notes of many comparisons of a note with a chart. A pair is a note and one of its support notes."""

    notes: PreparedNotes
    chart_notes: PreparedNotes
    has_near_copy: NDArray[np.bool_]  # by comparison
    # The rest is by pair.
    comparison: Indices  # in order
    note: Indices  # a row of `notes`
    other: Indices  # a row of `chart_notes`
    similarities: dict[str, Floats]  # for each of `SIMILARITIES`
    cosines: dict[str, Floats]  # for each kind of term

    def ours(self, name: str) -> NDArray[Any]:
        """An attribute of each pair's note."""
        return getattr(self.notes, name)[self.note]

    def theirs(self, name: str) -> NDArray[Any]:
        """An attribute of each pair's support note."""
        return getattr(self.chart_notes, name)[self.other]

    def reduce(self, function: np.ufunc, values: NDArray[Any]) -> Scores:
        """Reduce the pairs' values to one for each comparison, which is 0 where it has no support note."""
        comparisons, starts = self._runs
        reduced = np.zeros(len(self.has_near_copy))
        reduced[comparisons] = function.reduceat(values, starts)
        return reduced

    def mean(self, values: NDArray[Any], among: NDArray[np.bool_] | bool = True) -> Scores:
        """Each comparison's mean, over the pairs that `among` marks."""
        counted = np.broadcast_to(among, values.shape)
        return self.reduce(np.add, values * counted) / np.maximum(self.reduce(np.add, counted), 1)

    def max(self, values: NDArray[Any]) -> Scores:
        return self.reduce(np.maximum, values)

    @cached_property
    def _runs(self) -> tuple[Indices, Indices]:
        return np.unique(self.comparison, return_index=True)


def _mean_similarity(support: Support, kind: str) -> Scores:
    return support.mean(support.similarities[kind])


def _damped_similarity(support: Support, kind: str) -> Scores:
    return support.mean(np.arcsinh(support.similarities[kind]))


def _best_similarity(support: Support, kind: str) -> Scores:
    return np.arcsinh(support.max(support.similarities[kind]) / 4)


def _agreement(support: Support, trait: str) -> Scores:
    """From -1 to 1, with those of the support notes that state the trait."""
    theirs = support.theirs(trait)
    return support.mean(support.ours(trait) * theirs, among=theirs != 0)


def _conflict(support: Support, trait: str) -> Scores:
    return np.minimum(_agreement(support, trait), 0)


def _age_conflict(support: Support) -> Scores:
    """From 0, if a support note implies the age to within a year, to -1, if none does to within five."""
    implied = age_on(support.ours("day"), support.theirs("age"), support.theirs("day"))
    gap = support.reduce(np.fmin, abs(implied - support.ours("age")))
    return -np.clip((np.nan_to_num(gap) - 1) / 4, 0, 1)


def _hubness(support: Support) -> Scores:
    """It means less to resemble a note that resembles all others."""
    return support.mean(1 - support.theirs("hubness"))


def _words_in_common(support: Support) -> Scores:
    """A little in common with every note, as with a peer's own patient."""
    return support.mean(np.sqrt(support.cosines["words"]))


def _phrases_in_common(support: Support) -> Scores:
    """Much in common with one note, as in copied text."""
    return support.max(support.cosines["phrases"])


def _has_peer(support: Support) -> Scores:
    peers = support.ours("peers")
    return support.max((peers == support.theirs("peers")) & (peers != NO_PEERS))


def _has_near_copy(support: Support) -> Scores:
    return support.has_near_copy.astype(float)


# More of any feature is a better fit, so a conflict is negative. A name begins with its kind of evidence.
# Saved matchers list these names, so a name keeps its meaning.
FEATURE_FUNCTIONS: dict[str, Callable[[Support], Scores]] = {
    **{kind: partial(_mean_similarity, kind=kind) for kind in SIMILARITIES},
    **{f"{kind}/damped": partial(_damped_similarity, kind=kind) for kind in SIMILARITIES},
    **{f"{kind}/best": partial(_best_similarity, kind=kind) for kind in SIMILARITIES},
    "sex": partial(_conflict, trait="sex"),
    "age": _age_conflict,
    "side": partial(_agreement, trait="side"),
    "hubness": _hubness,
    "words/cosine": _words_in_common,
    "phrases/cosine": _phrases_in_common,
    "side/conflict": partial(_conflict, trait="side"),
    "peers": _has_peer,
    "copy": _has_near_copy,
}
FEATURES = tuple(FEATURE_FUNCTIONS)


def feature_matrix(support: Support) -> Floats:
    """A row for each comparison, and a column for each of `FEATURES`."""
    return np.stack([function(support) for function in FEATURE_FUNCTIONS.values()], axis=1, dtype=np.float32)
