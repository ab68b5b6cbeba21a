"""A table whose columns are arrays, each with one row a note."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from longnote.schema import Indices


@dataclass(frozen=True)
class NoteRows:
    """A base for dataclasses of arrays with a row for each note, which are sliced and joined together."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of these tables, one after another."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __setitem__(self, rows: Indices, other: Self) -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)

    def __getitem__(self, rows: Indices | NDArray[np.bool_]) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))
