"""Notes in the form in which they are compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from longnote.matcher.inputs.notes import Notes
from longnote.matcher.inputs.terms import KINDS
from longnote.matcher.vectors.lexical import DocumentFrequency, PeerFrequency, WeightedTerms
from longnote.schema import Floats, Indices, Scores
from longnote.sharding import row_batches

LEXICAL = ("words", "phrases", "abbreviations", "layout")

_COPIED = ("sex", "age", "side", "text_key", "peers", "day")
_ARRAYS = ("vectors", "lengths", "hubness", *_COPIED)


@dataclass(frozen=True)
class PreparedNotes:
    """Vectors, weighted terms and stated traits. Each row stands alone, so it can be sent to any other notes."""

    metrics: Floats  # (folds, width, width)
    terms: dict[str, WeightedTerms]
    vectors: Floats
    lengths: Floats  # (notes, folds): of the vectors under each metric
    hubness: Floats  # the spread of a note's cosines with unrelated notes; about 1
    sex: Floats
    age: Floats
    side: Floats
    text_key: Indices
    peers: Indices
    day: Scores

    @classmethod
    def of(
        cls,
        notes: Notes,
        vectors: Floats,
        metrics: Floats,
        variances: Floats,
        frequencies: Mapping[str, DocumentFrequency],
        among_peers: Mapping[str, PeerFrequency],
    ) -> Self:
        lengths = np.empty((len(metrics), len(notes)), np.float32)
        hubness = np.empty(len(notes), np.float32)
        weights = variances / (np.sum(variances**2, axis=1, keepdims=True) + 1e-12)
        for rows in row_batches(len(notes), 2048):
            squares = np.square(vectors[rows] @ metrics)
            lengths[:, rows] = np.sqrt(squares.sum(axis=2)) + 1e-9
            # Over all folds: under one metric it would tell that fold's own charts from the others.
            hubness[rows] = np.mean(np.sqrt(squares @ weights[..., None])[..., 0] / lengths[:, rows], axis=0)
        terms = {
            kind: WeightedTerms.of(
                notes.terms[kind], KINDS[kind].power, frequencies[kind], notes.peers, among_peers.get(kind)
            )
            for kind in LEXICAL
        }
        return cls(metrics, terms, vectors, lengths.T, hubness, *(getattr(notes, name) for name in _COPIED))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        terms = {kind: WeightedTerms.joined([part.terms[kind] for part in parts]) for kind in LEXICAL}
        arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS)
        return cls(parts[0].metrics, terms, *arrays)

    def __len__(self) -> int:
        return len(self.text_key)

    def __getitem__(self, rows: Indices) -> Self:
        terms = {kind: weighted[rows] for kind, weighted in self.terms.items()}
        return type(self)(self.metrics, terms, *(getattr(self, name)[rows] for name in _ARRAYS))

    def directions(self, folds: Indices) -> Floats:
        """For each note, the vector whose product with another's is their product under its fold's metric."""
        directions = np.empty_like(self.vectors)
        for fold, metric in enumerate(self.metrics):
            directions[folds == fold] = self.vectors[folds == fold] @ metric @ metric.T
        return directions / self.lengths[np.arange(len(self)), folds][:, None]
