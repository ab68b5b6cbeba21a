"""The few charts worth comparing a note with: those of the notes nearest in meaning and in rare terms."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from longnote.models.matcher.evidence import Profiles
from longnote.models.matcher.index import Index
from longnote.models.matcher.lexical import holders_of
from longnote.models.matcher.semantic import pieces, unit
from longnote.models.matcher.settings import Search
from longnote.schema import Floats, Indices

_INDEX_WIDTH = 256
_NEIGHBOURS_PER_CHART = 4

# Bounds the work for a note, however large the corpus.
_MOST_HOLDERS = 64
_RARE_KINDS = ("words", "phrases")


@dataclass(frozen=True)
class Candidates:
    """It holds notes and not charts, so a note's own chart is never found through the note itself."""

    projection: Floats
    index: Index
    postings: dict[str, sparse.csr_array]  # (terms, notes)

    @classmethod
    def of(cls, profiles: Profiles, search: Search) -> Self:
        projection = np.ascontiguousarray(profiles.metrics[0][:, :_INDEX_WIDTH])
        vectors = [unit(profiles.vectors[rows] @ projection) for rows in pieces(len(profiles.vectors))]
        postings = {kind: _postings(profiles.terms[kind].rows) for kind in _RARE_KINDS}
        return cls(projection, Index.of(np.vstack(vectors), search), postings)

    def charts(self, profiles: Profiles, notes: Indices, owner: Indices, count: int) -> list[Indices]:
        """Up to `count` for each note, half by either route."""
        neighbours = count // 2 * _NEIGHBOURS_PER_CHART
        by_meaning = self.index.search(unit(profiles.vectors[notes] @ self.projection), neighbours)[1]
        shared = sparse.csr_array(
            sum(profiles.terms[kind].rows[notes] @ postings for kind, postings in self.postings.items())
        )
        found = []
        for row, note in enumerate(notes):
            hits = slice(shared.indptr[row], shared.indptr[row + 1])
            by_terms = shared.indices[hits][np.argsort(-shared.data[hits], kind="stable")[:neighbours]]
            routes = (owner[near[(near >= 0) & (near != note)]] for near in (by_meaning[row], by_terms))
            found.append(np.union1d(*(_first_distinct(charts, count // 2) for charts in routes)))
        return found


def _postings(rows: sparse.csr_array) -> sparse.csr_array:
    rare = rows.copy()
    rare.data *= (holders_of(rows) <= _MOST_HOLDERS)[rare.indices]
    rare.eliminate_zeros()
    return rare.T.tocsr()


def _first_distinct(values: Indices, count: int) -> Indices:
    return values[np.sort(np.unique(values, return_index=True)[1])[:count]]
