"""The one filesystem interface, for folders and object stores alike."""

import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from longnote.errors import InputError
from longnote.schema import Indices


@dataclass(frozen=True)
class Location:
    """A file or folder. It pickles, and means the same place on every node."""

    filesystem: fs.FileSystem
    path: str
    scheme: str = ""

    @classmethod
    def parse(cls, where: str | os.PathLike[str]) -> Self:
        name = os.fspath(where).removeprefix("file://")
        if "://" not in name:
            return cls(fs.LocalFileSystem(), str(Path(name).expanduser().resolve()))
        try:
            filesystem, path = fs.FileSystem.from_uri(name)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"Cannot open {name}: {error}. Give a folder or an object-store URI.") from None
        return cls(filesystem, path.rstrip("/"), name.split("://")[0] + "://")

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.filesystem, f"{self.path}/{name}", self.scheme)

    def __str__(self) -> str:
        return self.scheme + self.path

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return type(self)(self.filesystem, self.path.rpartition("/")[0], self.scheme)

    @property
    def is_local(self) -> bool:
        return not self.scheme

    def exists(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound)

    def files(self, suffix: str = "") -> list[str]:
        """The names of the published files at any depth below this folder, relative to it, sorted."""
        return sorted(
            info.path.removeprefix(self.path + "/") for info in self._list() if info.path.endswith(suffix)
        )

    def size(self) -> int:
        """The bytes of all published files below this folder."""
        return sum(info.size for info in self._list())

    def _list(self) -> list[fs.FileInfo]:
        found = self.filesystem.get_file_info(
            fs.FileSelector(self.path, allow_not_found=True, recursive=True)
        )
        return [info for info in found if info.is_file and not info.base_name.startswith(".")]

    def make_folder(self) -> None:
        """Create this folder and those above it, for their owner only. Object stores have no folders."""
        if self.is_local:
            for folder in reversed([Path(self.path), *Path(self.path).parents]):
                if not folder.is_dir():
                    folder.mkdir(mode=0o700, exist_ok=True)

    def delete(self) -> None:
        kind = self.filesystem.get_file_info(self.path).type
        if kind == fs.FileType.Directory:
            self.filesystem.delete_dir(self.path)
        elif kind == fs.FileType.File:
            self.filesystem.delete_file(self.path)

    def move_to(self, target: "Location") -> None:
        target.parent.make_folder()
        self.filesystem.move(self.path, target.path)

    @contextmanager
    def open_for_writing(self) -> Iterator[pa.NativeFile]:
        """Publish a file whole or not at all: by rename in a folder, by upload in an object store."""
        self.parent.make_folder()
        draft = self.parent / f".{uuid.uuid4().hex}.draft" if self.is_local else self
        try:
            with self.filesystem.open_output_stream(draft.path, compression=None) as stream:
                yield stream
            if self.is_local:  # or a power cut could leave the name without the content
                with Path(draft.path).open("rb") as written:
                    os.fsync(written)
        except BaseException:
            with suppress(OSError):
                draft.delete()
            raise
        if self.is_local:
            draft.move_to(self)

    def write_bytes(self, content: bytes) -> None:
        with self.open_for_writing() as stream:
            stream.write(content)

    def read_bytes(self) -> bytes:
        with self.filesystem.open_input_file(self.path) as stream:
            return bytes(stream.read())

    def write_json(self, value: Any) -> None:
        self.write_bytes((json.dumps(value, indent=2, allow_nan=False) + "\n").encode())

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def write_table(self, table: pa.Table, rows_per_group: int | None = None) -> None:
        self.write_tables([table], rows_per_group)

    def write_tables(self, tables: Iterable[pa.Table], rows_per_group: int | None = None) -> None:
        with self.table_writer(rows_per_group) as write:
            for table in tables:
                write(table)

    @contextmanager
    def table_writer(self, rows_per_group: int | None = None) -> Iterator[Callable[[pa.Table], None]]:
        """Yields a function that adds a table to this Parquet file. Without a table there is no file."""
        with ExitStack() as stack:
            writer = None

            def write(table: pa.Table) -> None:
                nonlocal writer
                if writer is None:
                    writer = stack.enter_context(
                        _parquet_writer(stack.enter_context(self.open_for_writing()), table)
                    )
                writer.write_table(table, rows_per_group)

            yield write

    def open_parquet(self) -> pq.ParquetFile:
        return pq.ParquetFile(self.path, filesystem=self.filesystem)

    def read_table(self, columns: Sequence[str] | None = None) -> pa.Table:
        with self.open_parquet() as file:
            return file.read(columns)

    def read_rows(self, rows: Indices, columns: Sequence[str] | None = None) -> pa.Table:
        """The given rows of a Parquet file, in the given order, reading only their row groups."""
        with self.open_parquet() as file:
            sizes = np.array([file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)])
            groups, group_of_row = np.unique(
                np.searchsorted(sizes.cumsum(), rows, "right"), return_inverse=True
            )
            rows_not_read = sizes.cumsum()[groups] - sizes[groups].cumsum()
            return file.read_row_groups(groups.tolist(), columns).take(rows - rows_not_read[group_of_row])


def _parquet_writer(stream: pa.NativeFile, first: pa.Table) -> pq.ParquetWriter:
    # Vectors neither repeat nor compress; trying costs most of the time of a write.
    plain = [field.name for field in first.schema if not pa.types.is_nested(field.type)]
    compression = dict.fromkeys(plain, "zstd")
    return pq.ParquetWriter(
        stream, first.schema, write_statistics=False, use_dictionary=plain, compression=compression
    )
