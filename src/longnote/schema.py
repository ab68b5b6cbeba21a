"""The tables that commands exchange, and vectors as Arrow columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Scores = NDArray[np.float64]
Indices = NDArray[np.int64]

NOTES = pa.schema(
    [
        ("note_id", pa.string()),
        ("patient_id", pa.string()),
        ("encounter_id", pa.string()),
        ("charttime", pa.timestamp("us")),
        ("chartdate", pa.date32()),
        ("available_time", pa.timestamp("us")),
        ("category", pa.string()),
        ("is_error", pa.bool_()),
        ("text", pa.string()),
        # With these two, work can be planned without reading any text.
        ("text_hash", pa.string()),
        ("text_bytes", pa.int64()),
    ]
)

SKIPPED = pa.schema([("note_id", pa.string()), ("reason", pa.string())])

# A corpus's record of a note, or of a row that it skipped, which is one with a `reason`.
HISTORY = pa.schema(
    [
        ("note_id", pa.string()),
        ("patient_id", pa.string()),
        ("resource", pa.string()),  # the FHIR type
        ("version", pa.float64()),
        ("earlier_patient_ids", pa.list_(pa.string())),  # from whom it was moved; '' if they are erased
        ("reason", pa.string()),
    ]
)

# What one forward pass yields for a segment, each as wide as the model.
SEGMENT_VIEWS = ("token_mean", "token_max", "cls")

# Kept beside a note's vectors, so that a rerun reports them without tokenising.
NOTE_COUNTS = ("tokens", "tokens_truncated", "sentences", "sentences_windowed", "segments")


def statistics_of(views: Sequence[str]) -> list[str]:
    """The names of what the store keeps for a note: the mean and the max of each view over its segments."""
    return [f"{pool}_of_{view}" for pool in ("mean", "max") for view in views]


def normalised(vectors: Floats) -> Floats:
    """Scale vectors to length 1. A zero vector stays zero."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-9))


def vector_column(matrix: Floats) -> pa.FixedSizeListArray:
    """A matrix as an Arrow column with one vector a row."""
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.reshape(-1), pa.float32()), matrix.shape[1])


def vector_matrix(column: pa.Array | pa.ChunkedArray) -> Floats:
    """A `vector` column as a matrix with one row a vector."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return array.flatten().to_numpy().reshape(len(array), column.type.list_size)
