"""Nearest neighbours by inner product, with FAISS."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import faiss
import numpy as np
from numpy.typing import NDArray

from longnote.matcher.settings import Search
from longnote.schema import Floats, Indices

EXACT_UP_TO = 10_000
_PROBES = 24
_TRAINING_PER_LIST = 40  # what FAISS asks for


@dataclass(frozen=True)
class Index:
    """A FAISS index: exact for few vectors, and otherwise an inverted file of 8-bit codes."""

    stored: NDArray[np.uint8]  # as an array, so that the workers of a node share it
    is_exact: bool

    @classmethod
    def of(cls, vectors: Floats, search: Search) -> Self:
        count, width = vectors.shape
        lists = min(4 * math.isqrt(count), count // _TRAINING_PER_LIST)
        is_exact = search == "exact" or (search == "auto" and count <= EXACT_UP_TO) or lists <= _PROBES
        index: Any = faiss.index_factory(
            width, "Flat" if is_exact else f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT
        )
        if not is_exact:
            index.nprobe, index.cp.max_points_per_centroid = _PROBES, _TRAINING_PER_LIST
            index.train(vectors)
        index.add(vectors)
        return cls(faiss.serialize_index(index), is_exact)

    def search(self, queries: Floats, count: int) -> tuple[Floats, Indices]:
        """The inner products and rows of each query's nearest vectors, best first. A row of -1 is none."""
        return self._opened.search(queries, count)

    @cached_property
    def _opened(self) -> Any:
        return faiss.deserialize_index(self.stored)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.stored, self.is_exact)
