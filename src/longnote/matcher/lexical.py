"""Lexical evidence: the rare terms that two notes share, against what they would share by chance."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from longnote.schema import Floats, Indices

_ROWS_AT_ONCE = 4096

# A term that two notes share is in two at least, whether or not they were counted.
_RAREST = 2


@dataclass(frozen=True)
class DocumentFrequency:
    """How many notes hold each term. It uses no patient ids, so a wrong filing cannot bias it."""

    notes: int
    terms: Indices  # those in more than `_RAREST` notes
    documents: Indices

    @classmethod
    def of(cls, counts: sparse.csr_array, earlier: "DocumentFrequency | None" = None) -> Self:
        """Count the notes that hold each term.

        With `earlier`, the larger of the two counts: the notes may include those, or be a few others.
        """
        documents = document_frequency(counts)
        if earlier is not None:
            documents[earlier.terms] = np.maximum(documents[earlier.terms], earlier.documents)
        terms = np.flatnonzero(documents > _RAREST)
        return cls(max(counts.shape[0], earlier.notes if earlier else 0), terms, documents[terms].astype(int))

    def by_column(self, columns: int) -> Floats:
        """The frequencies as a dense array, with a floor for the terms too rare to be listed."""
        documents = np.full(columns, _RAREST, np.float32)
        documents[self.terms] = self.documents
        return documents


def document_frequency(counts: sparse.csr_array) -> Floats:
    """For each column of a term-count matrix, the number of rows that have the term."""
    documents = np.zeros(counts.shape[1], np.float32)
    np.add.at(documents, counts.indices, np.float32(1))
    return documents


@dataclass(frozen=True)
class WeightedTerms:
    """Notes as TF-IDF unit vectors over terms of one kind."""

    rows: sparse.csr_array  # without the terms that only one note has, which can match nothing
    length: Floats  # of each row before it was scaled
    chance: Floats  # the cosine that a note would have with a random one
    spread: Floats  # and its standard deviation

    @classmethod
    def of(cls, counts: sparse.csr_array, frequencies: DocumentFrequency, power: int) -> Self:
        documents = frequencies.by_column(counts.shape[1])
        can_match = document_frequency(counts) > 1
        pieces = [
            _weigh(counts[start : start + _ROWS_AT_ONCE], documents, frequencies.notes, power, can_match)
            for start in range(0, counts.shape[0], _ROWS_AT_ONCE)
        ]
        length, chance, spread = np.hstack([figures for _, figures in pieces])
        return cls(sparse.vstack([rows for rows, _ in pieces], format="csr"), length, chance, spread)

    def cosines(self, note: int, others: Indices, blank: Floats) -> Floats:
        """The cosine of a note with each of the others.

        `blank` is scratch space: a zero for each column, and left so.
        """
        own = slice(self.rows.indptr[note], self.rows.indptr[note + 1])
        blank[self.rows.indices[own]] = self.rows.data[own]
        cosines = self.rows[others] @ blank[: self.rows.shape[1]]
        blank[self.rows.indices[own]] = 0
        return cosines

    def z_scores(self, note: int, others: Indices, cosines: Floats) -> Floats:
        """The cosines in standard deviations above chance, as both notes see it, to correct hubness."""
        own, theirs = ((cosines - self.chance[side]) / self.spread[side] for side in (note, others))
        return ((own + theirs) / 2).astype(np.float32)

    def containment(self, note: int, others: Indices, cosines: Floats) -> Floats:
        """The share of the shorter note's weight that is also in the longer."""
        ratio = self.length[others] / self.length[note]
        return cosines * np.maximum(ratio, 1 / ratio)


def _weigh(
    counts: sparse.csr_array, documents: Floats, notes: int, power: int, can_match: np.ndarray
) -> tuple[sparse.csr_array, Floats]:
    row = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr))

    def by_row(values: Floats) -> Floats:
        return np.bincount(row, values, counts.shape[0]).astype(np.float32)

    held = documents[counts.indices]
    weight = np.log((max(notes, _RAREST) + 1) / (held + 0.5)) ** power
    values = (1 + np.log(counts.data.astype(np.float32))) * weight
    length = np.sqrt(by_row(values**2)) + 1e-6
    values /= length[row]
    # A random note holds each term independently, and is as long as this one.
    share, product = (held - 1) / notes, values * weight / length[row]
    spread = np.sqrt(by_row(product**2 * share * (1 - share)) + 0.02 / notes)
    rows = sparse.csr_array((values * can_match[counts.indices], counts.indices, counts.indptr), counts.shape)
    rows = rows.copy()  # it shares its indices with the counts
    rows.eliminate_zeros()
    return rows, np.stack([length, by_row(product * share), spread])
