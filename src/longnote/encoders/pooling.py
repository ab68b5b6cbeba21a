"""Every token/CLS and pooling variant, as a choice among a note's six stored statistics."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa

from longnote.encoders.catalog import Readout
from longnote.schema import Floats, Indices, vector_column, vector_matrix

Pooling = Literal["avg", "max", "mean_max"]

REDUCTIONS: dict[str, tuple[str, ...]] = {"avg": ("mean",), "max": ("max",), "mean_max": ("mean", "max")}


def segment_views(readout: Readout, pooling: str) -> list[str]:
    """The views that, side by side, are a segment's vector."""
    return [f"token_{reduction}" for reduction in REDUCTIONS[pooling]] if readout == "tokens" else [readout]


def note_statistics(readout: Readout, pooling: str) -> list[str]:
    """The statistics that, side by side, are a note's vector."""
    views = segment_views(readout, pooling)
    return [f"{reduction}_of_{view}" for reduction in REDUCTIONS[pooling] for view in views]


def side_by_side(table: pa.Table, columns: Sequence[str]) -> Floats:
    """Concatenate a table's vector columns into one matrix."""
    return np.hstack([vector_matrix(table[name]) for name in columns])


def pool(vectors: Floats, pooling: Pooling) -> Floats:
    """The mean of some vectors, their maximum, or both side by side."""
    return np.hstack([getattr(vectors, reduction)(axis=0) for reduction in REDUCTIONS[pooling]])


@dataclass(frozen=True)
class Totals:
    """Sum, max and count of groups of vectors. Totals merge, so a chart of any size pools in pieces."""

    sum: np.ndarray[tuple[int, ...], np.dtype[np.float64]]
    max: Floats
    count: Indices

    @classmethod
    def of_runs(cls, vectors: Floats, starts: Indices) -> Self:
        """Total each run of consecutive rows; `starts` holds the first row of each."""
        return cls(
            np.add.reduceat(vectors, starts, dtype=np.float64),
            np.maximum.reduceat(vectors, starts),
            np.diff(starts, append=len(vectors)),
        )

    def __getitem__(self, groups: slice) -> Self:
        return type(self)(self.sum[groups], self.max[groups], self.count[groups])

    def continued_by(self, later: "Totals") -> Self:
        """Add this single group to the first group of `later`."""
        return type(self)(
            np.vstack([self.sum + later.sum[:1], later.sum[1:]]),
            np.vstack([np.maximum(self.max, later.max[:1]), later.max[1:]]),
            np.concatenate([self.count + later.count[:1], later.count[1:]]),
        )

    def pooled(self, pooling: Pooling) -> Floats:
        """Each group's mean, max or both, as one row."""
        reduced = {"mean": (self.sum / self.count[:, None]).astype(np.float32), "max": self.max}
        return np.hstack([reduced[reduction] for reduction in REDUCTIONS[pooling]])


def pool_patients(pieces: Iterable[pa.Table], pooling: Pooling) -> Iterator[pa.Table]:
    """Patient vectors from a stream of note vectors in order of patient. A chart may span pieces."""

    def table(patients: Sequence[str], totals: Totals) -> pa.Table:
        ids, vectors = pa.array(patients, pa.string()), vector_column(totals.pooled(pooling))
        return pa.table({"patient_id": ids, "note_count": totals.count, "vector": vectors})

    held: tuple[str, Totals] | None = None  # the last chart seen, which the next piece may continue
    for piece in pieces:
        ids = piece["patient_id"].to_numpy()
        starts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
        patients, totals = ids[starts].tolist(), Totals.of_runs(vector_matrix(piece["vector"]), starts)
        if held is not None and held[0] == patients[0]:
            totals = held[1].continued_by(totals)
        elif held is not None:
            yield table([held[0]], held[1])
        if len(patients) > 1:
            yield table(patients[:-1], totals[:-1])
        held = patients[-1], totals[-1:]
    if held is not None:
        yield table([held[0]], held[1])
