"""The few charts worth comparing a note with: those of the notes nearest in meaning and in rare terms."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from longnote.matcher.evidence import PreparedNotes
from longnote.matcher.index import Index
from longnote.matcher.lexical import document_frequency
from longnote.matcher.semantic import pieces, unit
from longnote.matcher.settings import Search
from longnote.schema import Floats, Indices

_INDEX_WIDTH = 256
_NEIGHBOURS_PER_CHART = 4

# A term is rare if few notes hold it, or a small share of a large corpus.
_FEW_DOCUMENTS, _RARE_SHARE = 64, 0.004
# Bounds the work for a note, however large the corpus: beyond the rarest, its terms count while this lasts.
_MOST_POSTINGS = 8192
_RARE_KINDS = ("words", "phrases")


@dataclass(frozen=True)
class CandidateIndex:
    """A dense index and an inverted index of rare terms, for finding a note's candidate charts.

    It holds notes and not charts, so a note's own chart is never found through the note itself.
    """

    projection: Floats
    index: Index
    postings: dict[str, sparse.csr_array]  # (terms, notes)

    @classmethod
    def of(cls, prepared: PreparedNotes, search: Search) -> Self:
        projection = np.ascontiguousarray(prepared.metrics[0][:, :_INDEX_WIDTH])
        vectors = [unit(prepared.vectors[rows] @ projection) for rows in pieces(len(prepared.vectors))]
        postings = {kind: _postings(prepared.terms[kind].rows) for kind in _RARE_KINDS}
        return cls(projection, Index.of(np.vstack(vectors), search), postings)

    def charts(self, prepared: PreparedNotes, notes: Indices, owner: Indices, count: int) -> list[Indices]:
        """Find up to `count` candidate charts for each note: half by meaning, and half by rare terms."""
        neighbours = count // 2 * _NEIGHBOURS_PER_CHART
        by_meaning = self.index.search(unit(prepared.vectors[notes] @ self.projection), neighbours)[1]
        shared = sparse.csr_array(
            sum(
                _affordable(prepared.terms[kind].rows[notes], postings) @ postings
                for kind, postings in self.postings.items()
            )
        )
        found = []
        for row, note in enumerate(notes):
            hits = slice(shared.indptr[row], shared.indptr[row + 1])
            by_terms = shared.indices[hits][_largest(shared.data[hits], neighbours)]
            routes = (owner[near[(near >= 0) & (near != note)]] for near in (by_meaning[row], by_terms))
            found.append(np.union1d(*(_first_distinct(charts, count // 2) for charts in routes)))
        return found


def _postings(rows: sparse.csr_array) -> sparse.csr_array:
    rare = rows.copy()
    rare.data *= (document_frequency(rows) <= max(_FEW_DOCUMENTS, _RARE_SHARE * rows.shape[0]))[rare.indices]
    rare.eliminate_zeros()
    return rare.T.tocsr()


def _affordable(rows: sparse.csr_array, postings: sparse.csr_array) -> sparse.csr_array:
    documents = postings.indptr[rows.indices + 1] - postings.indptr[rows.indices]
    row = np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))
    order = np.lexsort((documents, row))
    spent = np.append(0, documents[order].cumsum())
    is_kept = documents <= _FEW_DOCUMENTS
    is_kept[order] |= spent[1:] - spent[rows.indptr[row]] <= _MOST_POSTINGS
    kept = rows.copy()
    kept.data *= is_kept
    kept.eliminate_zeros()
    return kept


def _largest(values: Floats, count: int) -> Indices:
    """Their places, largest first, without sorting the rest."""
    least = np.partition(values, -count)[-count] if len(values) > count else -np.inf
    places = np.flatnonzero(values >= least)
    return places[np.argsort(-values[places], kind="stable")[:count]]


def _first_distinct(values: Indices, count: int) -> Indices:
    return values[np.sort(np.unique(values, return_index=True)[1])[:count]]
