"""The few charts worth comparing a note with. The search is exhaustive, but reads only each note's signature."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from longnote.matcher.inputs.notes import NO_PEERS
from longnote.matcher.inputs.terms import KINDS
from longnote.matcher.vectors.lexical import DocumentFrequency
from longnote.matcher.vectors.prepared import PreparedNotes
from longnote.schema import Floats, Indices, Scores, normalised, vector_column, vector_matrix
from longnote.sharding import row_batches

_WIDTH = 256
_MOST_TERMS = {"words": 256, "phrases": 192}
_COLUMNS = sum(KINDS[kind].columns for kind in _MOST_TERMS)
# A term is left out if more notes hold it than both of these. It would weigh little, and cost the most.
_FEW_DOCUMENTS = 64
_COMMON_SHARE = 0.03
_PRODUCTS_AT_ONCE = 2**22

SIGNATURE_COLUMNS = ("vector", "terms", "weights")


@dataclass(frozen=True)
class Signatures:
    """What a search needs of each note: a short vector, its weightiest terms, its peers and its time."""

    vectors: Floats
    terms: sparse.csr_array
    peers: Indices
    day: Scores

    @classmethod
    def of(cls, notes: PreparedNotes, frequencies: Mapping[str, DocumentFrequency]) -> Self:
        terms = [
            _weightiest(notes.terms[kind].rows, frequencies[kind], most) for kind, most in _MOST_TERMS.items()
        ]
        vectors = normalised(notes.vectors @ notes.metrics[0][:, :_WIDTH])
        return cls(vectors, sparse.hstack(terms, format="csr"), notes.peers, notes.day)

    @classmethod
    def from_table(cls, table: pa.Table, peers: Indices, day: Scores) -> Self:
        """The inverse of `to_table`."""
        terms, weights = (table[name].combine_chunks() for name in ("terms", "weights"))
        starts = np.append(0, terms.value_lengths().to_numpy().cumsum()).astype(np.int32)
        entries = weights.flatten().to_numpy().astype(np.float32), terms.flatten().to_numpy(), starts
        vectors = vector_matrix(table["vector"]).astype(np.float32)
        return cls(vectors, sparse.csr_array(entries, (len(table), _COLUMNS)), peers, day)

    def to_table(self) -> pa.Table:
        """The `SIGNATURE_COLUMNS`, in half precision."""
        vectors = vector_column(self.vectors).cast(pa.list_(pa.float16(), self.vectors.shape[1]))
        entries = self.terms.indices.astype(np.int32), self.terms.data.astype(np.float16)
        lists = (pa.ListArray.from_arrays(self.terms.indptr, values) for values in entries)
        return pa.table([vectors, *lists], names=SIGNATURE_COLUMNS)

    def __getitem__(self, rows: Indices) -> Self:
        return type(self)(self.vectors[rows], self.terms[rows], self.peers[rows], self.day[rows])


class Hits(NamedTuple):
    """The best charts for each note by each route of the search, as arrays of (notes, routes, charts)."""

    scores: Floats
    charts: Indices  # -1 is none

    @classmethod
    def none(cls, *shape: int) -> "Hits":
        return cls(np.full(shape, -np.inf, np.float32), np.full(shape, -1))

    def merged_with(self, other: "Hits") -> "Hits":
        """The best of two searches for the same notes."""
        scores = np.dstack([self.scores, other.scores])
        charts = np.dstack([self.charts, other.charts])
        best = np.argsort(-scores, axis=2, kind="stable")[..., : self.scores.shape[2]]
        return Hits(np.take_along_axis(scores, best, 2), np.take_along_axis(charts, best, 2))

    def distinct(self) -> Indices:
        """A row of charts for each note, with -1 in place of a repeat."""
        charts = -np.sort(-self.charts.reshape(len(self.charts), -1), axis=1)
        charts[:, 1:][charts[:, 1:] == charts[:, :-1]] = -1
        return charts


@dataclass(frozen=True)
class CandidateIndex:
    """Finds the charts with the nearest note: in meaning, in rare terms and, among peers, in terms and in time."""

    signatures: Signatures
    owner: Indices  # each note's chart

    def search(self, queries: Signatures, count: int, themselves: Indices) -> Hits:
        """The `count` best charts by each route. `themselves` gives the queries' own rows here, or -1."""
        routes = 4 if (queries.peers != NO_PEERS).any() else 2
        shape = len(queries.peers), routes, count
        hits = Hits.none(*shape)
        order, charts, starts = self._by_chart
        # Only the terms that the queries have are looked at, which for a few queries is next to none.
        used, columns = np.unique(queries.terms.indices, return_inverse=True)
        asked = sparse.csr_array((queries.terms.data, columns, queries.terms.indptr), (shape[0], len(used)))
        postings = self.signatures.terms[:, used][order].T.tocsr()
        vectors, peers, day = (getattr(self.signatures, name)[order] for name in ("vectors", "peers", "day"))
        for rows in row_batches(shape[0], max(_PRODUCTS_AT_ONCE // len(order), 1)):
            meaning = queries.vectors[rows] @ vectors.T
            terms = (asked[rows] @ postings).toarray()
            by_route = [meaning, terms]
            here = np.flatnonzero(themselves[rows] >= 0)
            if routes > 2:
                is_peer = (queries.peers[rows, None] == peers) & (peers != NO_PEERS)
                nearness = np.nan_to_num(-abs(queries.day[rows, None] - day), nan=-np.inf)
                by_route += [np.where(is_peer, scores, -np.inf) for scores in (terms, nearness)]
            for route, scores in enumerate(by_route):
                scores[here, self._places[themselves[rows[here]]]] = -np.inf
                of_charts = np.maximum.reduceat(scores, starts, axis=1)
                best = np.argpartition(-of_charts, min(count, len(charts)) - 1, axis=1)[:, :count]
                hits.scores[rows, route, : best.shape[1]] = np.take_along_axis(of_charts, best, 1)
                hits.charts[rows, route, : best.shape[1]] = charts[best]
        hits.charts[hits.scores == -np.inf] = -1
        return hits

    @cached_property
    def _by_chart(self) -> tuple[Indices, Indices, Indices]:
        order = np.argsort(self.owner, kind="stable")
        return order, *np.unique(self.owner[order], return_index=True)

    @cached_property
    def _places(self) -> Indices:
        return np.argsort(self._by_chart[0])


def _weightiest(rows: sparse.csr_array, frequencies: DocumentFrequency, most: int) -> sparse.csr_array:
    """Of equal weights the lowest hashes stay, so two notes keep the same ones of the terms that they share."""
    is_rare = frequencies.by_column(rows.shape[1]) <= max(_FEW_DOCUMENTS, _COMMON_SHARE * frequencies.notes)
    rare = rows.copy()
    rare.data *= is_rare[rare.indices]
    rare.eliminate_zeros()
    for row in np.flatnonzero(np.diff(rare.indptr) > most):
        weights = rare.data[rare.indptr[row] : rare.indptr[row + 1]]
        weights[np.argsort(-weights, kind="stable")[most:]] = 0
    rare.eliminate_zeros()
    return rare
