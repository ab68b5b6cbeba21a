"""The stored vectors of each note's segments, as the input of a network."""

from collections.abc import Iterable, Sequence
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor, nn

from longnote.io.storage import Location
from longnote.io.temporary import spill_file
from longnote.schema import Floats, Indices, vector_matrix


class StoredSegments(nn.Module):
    """A layer that looks up each note's stored segment vectors, in place of a frozen language model.

    The vectors are mapped from a temporary file.
    """

    anchor: Tensor

    def __init__(
        self, pieces: Iterable[pa.Table], views: Sequence[str], most: int | None, scratch: Location
    ) -> None:
        super().__init__()
        self.register_buffer("anchor", torch.zeros(()), persistent=False)  # follows the model to its device
        counts = []
        with spill_file(scratch) as file:
            for piece in pieces:
                columns = [pc.list_slice(piece[view], 0, most) for view in views]
                vectors = np.hstack([vector_matrix(pc.list_flatten(column)) for column in columns])
                counts.append(pc.list_value_length(columns[0]).to_numpy())
                file.write(vectors.data)
            file.flush()
            self.width = vectors.shape[1]
            flat = (
                np.frombuffer(file.getvalue(), np.float32)
                if isinstance(file, BytesIO)
                else np.memmap(file, np.float32, "r")
            )
            self.vectors = flat.reshape(-1, self.width)
        self.starts = np.append(0, np.concatenate(counts).cumsum())

    def of(self, note: int) -> Floats:
        """The vectors of one note's segments, (segments, width)."""
        return self.vectors[self.starts[note] : self.starts[note + 1]]

    def forward(self, notes: Indices) -> list[Tensor]:
        sequences = [self.of(note) for note in notes]
        together = torch.from_numpy(np.concatenate(sequences)).to(self.anchor.device)
        return list(together.split([len(sequence) for sequence in sequences]))
