"""Lexical evidence: the rare terms that two notes share, against what they would share by chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from longnote.schema import Floats, Indices
from longnote.text.tfidf import document_frequency, weigh_entries, with_values

_ROWS_AT_ONCE = 1024

# A term that two notes share is in two at least, whether or not they were counted.
_RAREST = 2
_PEERS_COUNTED = 100  # in a larger group, a term's count is scaled to one of this size
_EVERY_NOTE = 2**24 - 1  # no kind has this term, so it serves to count a group's notes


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


@dataclass(frozen=True)
class PeerFrequency:
    """How many notes of each group of peers hold each term. Like `DocumentFrequency`, it knows no filing."""

    keys: Indices  # of a group and a term, in order
    documents: Indices

    @classmethod
    def of(cls, counts: sparse.csr_array, peers: Indices, earlier: "PeerFrequency | None" = None) -> Self:
        """Count the terms of each group. With `earlier`, the larger of the two counts."""
        held = np.append(
            _keys(peers.repeat(np.diff(counts.indptr)), counts.indices), _keys(peers, _EVERY_NOTE)
        )
        keys, documents = np.unique(held[held >= 0], return_counts=True)
        keys, documents = keys[documents > 1], documents[documents > 1]
        if earlier is None:
            return cls(keys, documents)
        both = np.union1d(keys, earlier.keys)
        return cls(both, np.maximum(cls(keys, documents)._at(both), earlier._at(both)))

    def among(self, counts: sparse.csr_array, peers: Indices) -> tuple[Floats, Floats]:
        """For each entry of `counts`: how many of its note's peers hold the term, and how many peers it has."""
        terms = np.diff(counts.indptr)
        held, sizes = (
            self._at(_keys(peers.repeat(terms), counts.indices)),
            self._at(_keys(peers, _EVERY_NOTE)),
        )
        return held.astype(np.float32), sizes.repeat(terms).astype(np.float32)

    def _at(self, keys: Indices) -> Indices:
        if not len(self.keys):
            return np.ones(len(keys), int)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.documents[places], 1)


def _keys(peers: Indices, terms: Indices | int) -> Indices:
    return peers * (_EVERY_NOTE + 1) + terms  # negative for a note without peers


@dataclass(frozen=True)
class WeightedTerms:
    """Notes as TF-IDF unit vectors over terms of one kind. Among peers, a term weighs less the more of them use it."""

    rows: sparse.csr_array
    length: Floats  # of each row before it was scaled
    chance: Floats  # the cosine that a note would have with a random one, or with a peer
    spread: Floats  # and its standard deviation

    @classmethod
    def of(
        cls,
        counts: sparse.csr_array,
        power: int,
        frequencies: DocumentFrequency,
        peers: Indices,
        among_peers: PeerFrequency | None = None,
    ) -> Self:
        documents = frequencies.by_column(counts.shape[1])
        weighted = []
        for start in range(0, counts.shape[0], _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            piece = counts[rows]
            local = among_peers.among(piece, peers[rows]) if among_peers else None
            weighted.append(cls(*_weigh(piece, documents[piece.indices], frequencies.notes, power, local)))
        return cls.joined(weighted)

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        figures = (
            np.concatenate([getattr(piece, name) for piece in pieces])
            for name in ("length", "chance", "spread")
        )
        return cls(sparse.vstack([piece.rows for piece in pieces], format="csr"), *figures)

    def __getitem__(self, notes: Indices) -> Self:
        return type(self)(self.rows[notes], self.length[notes], self.chance[notes], self.spread[notes])

    def cosines(self, notes: Indices, theirs: Self, others: Indices) -> Floats:
        """The cosine of each of `notes`, which are in order, with the same place of `others` in `theirs`."""
        products, own = theirs.rows[others], self.rows
        dense = np.zeros(own.shape[1], np.float32)  # holds one note at a time
        distinct, starts = np.unique(notes, return_index=True)
        for note, (start, stop) in zip(
            distinct, pairwise(products.indptr[[*starts, len(notes)]]), strict=True
        ):
            terms = slice(own.indptr[note], own.indptr[note + 1])
            dense[own.indices[terms]] = own.data[terms]
            products.data[start:stop] *= dense.take(products.indices[start:stop])
            dense[own.indices[terms]] = 0
        return products.sum(axis=1)

    def z_scores(self, notes: Indices, theirs: Self, others: Indices, cosines: Floats) -> Floats:
        """The cosines in standard deviations above chance, as both notes see it, to correct hubness."""
        own = (cosines - self.chance[notes]) / self.spread[notes]
        return ((own + (cosines - theirs.chance[others]) / theirs.spread[others]) / 2).astype(np.float32)

    def containment(self, notes: Indices, theirs: Self, others: Indices, cosines: Floats) -> Floats:
        """The share of the shorter note's weight that is also in the longer."""
        ratio = theirs.length[others] / self.length[notes]
        return cosines * np.maximum(ratio, 1 / ratio)


def _weigh(
    counts: sparse.csr_array, held: Floats, notes: int, power: int, local: tuple[Floats, Floats] | None
) -> tuple[sparse.csr_array, Floats, Floats, Floats]:
    """The fields of `WeightedTerms`. `held` and `local` give, for each count, the notes and peers with its term."""
    weight = np.log((max(notes, _RAREST) + 1) / (held + 0.5)) ** power
    share = (held - 1) / notes
    if local is not None:
        held, peers = local
        weight /= 1 + np.maximum(held - _RAREST, 0) * np.minimum(_PEERS_COUNTED / peers, 1)
        share = np.maximum(share, (held - 1) / peers)
    rows, length = weigh_entries(counts, weight)
    length += np.float32(1e-6)
    # A random note holds each term independently, and is as long as this one.
    product = rows.data * weight / length.repeat(np.diff(counts.indptr))
    chance = with_values(counts, product * share).sum(axis=1)
    spread = np.sqrt(with_values(counts, product**2 * share * (1 - share)).sum(axis=1) + 0.02 / notes)
    return rows, length, chance, spread
