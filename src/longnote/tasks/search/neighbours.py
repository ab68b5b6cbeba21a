"""The nearest charts by cosine. `similar`, `Index`, the chart page and the map all search this way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.schema import Floats, Indices, normalised, vector_matrix
from longnote.tasks.search.tables import VECTORS, IndexTables, listed, not_keys, patient_number

NEIGHBOURS = pa.schema(
    [
        ("patient_id", pa.string()),
        ("rank", pa.int64()),
        ("neighbour_id", pa.string()),
        ("score", pa.float64()),
    ]
)

_CHARTS_AT_ONCE = 2048
_COLUMNS = ["patient_id", "vector"]


class ChartVectors(NamedTuple):
    """Some charts, with a unit vector for each."""

    patient_ids: Sequence[str | None]  # None for a text that is no patient's
    vectors: Floats

    @classmethod
    def from_rows(cls, rows: pa.Table | pa.RecordBatch) -> Self:
        vectors = vector_matrix(rows["vector"]).astype(np.float32)
        return cls(rows["patient_id"].to_pylist(), normalised(vectors))


def nearest(queries: ChartVectors, candidates: Iterable[ChartVectors], count: int) -> pd.DataFrame:
    """Compare each query with every candidate, and return the nearest as rows of `NEIGHBOURS`.

    Args:
        queries: The charts whose neighbours are wanted. A chart is never its own neighbour.
        candidates: The charts to search, in batches. Only one batch is held at a time.
        count: The most neighbours of each query.
    """
    query_ids = pd.Index(queries.patient_ids, dtype="str")
    best_scores = np.empty((len(query_ids), 0), np.float32)
    best_ids = np.empty((len(query_ids), 0), object)
    for batch in candidates:
        scores = queries.vectors @ batch.vectors.T
        own_rows = query_ids.get_indexer(batch.patient_ids)
        is_query = own_rows >= 0
        scores[own_rows[is_query], is_query] = -np.inf
        ids = np.broadcast_to(np.array(batch.patient_ids, object), scores.shape)
        scores, ids = _highest(scores, ids, count)
        best_scores, best_ids = _highest(np.hstack([best_scores, scores]), np.hstack([best_ids, ids]), count)

    rows, places = np.nonzero(best_scores > -np.inf)
    columns = {
        "patient_id": query_ids[rows],
        "rank": places + 1,
        "neighbour_id": pd.array(best_ids[rows, places], "str"),
        "score": best_scores[rows, places].astype(float).clip(-1, 1),
    }
    return pd.DataFrame(columns)


def _highest(scores: Floats, ids: np.ndarray, count: int) -> tuple[Floats, np.ndarray]:
    """The `count` highest scores of each row, in order, and their ids."""
    rows = np.arange(len(scores))[:, None]
    chosen = np.sort(np.argpartition(-scores, min(count, scores.shape[1]) - 1)[:, :count])
    chosen = chosen[rows, np.argsort(-scores[rows, chosen], kind="stable")]
    return scores[rows, chosen], ids[rows, chosen]


@dataclass(frozen=True)
class StoredVectors:
    """Reads the chart vectors of an index. It pickles small."""

    tables: IndexTables
    outdated: Sequence[int] = ()  # the keys of the charts to pass over

    def patient_numbers(self) -> Indices:
        """In order, which is a random order of the patients."""
        rows = self.tables.select(VECTORS, ["patient"], not_keys(self.outdated)).to_arrow()
        return np.sort(rows["patient"])

    def of_patients(self, patient_ids: Iterable[str]) -> ChartVectors:
        return self.of_numbers(map(patient_number, patient_ids))

    def nearest_to(self, patient_id: str, count: int) -> pd.DataFrame:
        """Rows of `NEIGHBOURS`. There are none for a patient who has no vector."""
        return nearest(self.of_patients([patient_id]), self, count)

    def of_numbers(self, numbers: Iterable[int]) -> ChartVectors:
        """The vectors of those of these patients who have one, in the order of their ids."""
        conditions = [*not_keys(self.outdated), f"patient IN ({listed(numbers) or -1})"]
        rows = self.tables.select(VECTORS, _COLUMNS, conditions).to_arrow()
        return ChartVectors.from_rows(rows.sort_by("patient_id"))

    def __iter__(self) -> Iterator[ChartVectors]:
        """All the charts, in batches."""
        for rows in self.tables.select(VECTORS, _COLUMNS, not_keys(self.outdated)).to_batches(
            _CHARTS_AT_ONCE
        ):
            if len(rows):
                yield ChartVectors.from_rows(rows)
