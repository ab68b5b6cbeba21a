"""A table that the caller holds in memory, given wherever a table's path may be."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Self

import pyarrow as pa
from pydantic import PlainSerializer, SerializationInfo, ValidatorFunctionWrapHandler, WrapValidator

from longnote.errors import without_credentials
from longnote.io.characters import without_surrogates
from longnote.settings import InputPath

_ROWS_AT_ONCE = 16_384


class MemoryTable:
    """A pandas DataFrame, an Arrow table or a Ray Dataset. Messages and summaries show only its `name`."""

    def __init__(self, name: str, rows: Any = None) -> None:
        self.name, self.rows = name, rows

    @classmethod
    def of(cls, value: Any) -> Self | None:
        """Wrap a table, or return None for anything else. It is known by its methods, so Ray is not imported."""
        if isinstance(value, cls):
            return value
        if _is_dataset(value):
            return cls("the Ray Dataset", value)
        if hasattr(value, "reset_index") and hasattr(value, "columns"):
            ids = [name for name in value.index.names if name is not None and name not in value.columns]
            return cls("the DataFrame", _without_surrogates(value.reset_index(ids).rename(columns=str)))
        if hasattr(value, "__arrow_c_stream__") and hasattr(value, "schema"):
            return cls("the Arrow table", pa.table(value))
        return None

    def pieces(self) -> Iterator["MemoryTable"]:
        """Tables that DuckDB can scan. A Ray Dataset streams, so it need not fit in this process's memory."""
        if not _is_dataset(self.rows):
            yield self
            return
        for number, batch in enumerate(
            self.rows.iter_batches(batch_size=_ROWS_AT_ONCE, batch_format="pyarrow")
        ):
            start = f" (from its row {number * _ROWS_AT_ONCE + 1:,})" if number else ""
            yield MemoryTable(self.name + start, batch)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return MemoryTable, (self.name,)  # settings travel to workers, and the rows must not


def _without_surrogates(frame: Any) -> Any:
    """Mend a copy of the caller's DataFrame. Only a column of Python's own strings can hold half a character."""
    for position, kind in enumerate(frame.dtypes):
        if kind.kind != "O" or getattr(kind, "storage", "python") != "python":
            continue
        values = frame.iloc[:, position]
        if any(isinstance(value, str) and without_surrogates(value) != value for value in values):
            mended = [without_surrogates(value) if isinstance(value, str) else value for value in values]
            frame.isetitem(position, mended)
    return frame


def _is_dataset(value: object) -> bool:
    return type(value).__module__.startswith("ray.data") and hasattr(value, "iter_batches")


def _accept(value: object, as_path: ValidatorFunctionWrapHandler) -> object:
    return MemoryTable.of(value) or as_path(value)


def _dump(value: object, info: SerializationInfo) -> object:
    return without_credentials(str(value)) if info.mode_is_json() else value


IN_MEMORY = WrapValidator(_accept)
if TYPE_CHECKING:
    TableInput = str | MemoryTable
else:
    TableInput = Annotated[InputPath, IN_MEMORY, PlainSerializer(_dump)]
