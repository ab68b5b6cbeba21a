"""The one filesystem interface, for folders and object stores alike."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.memory import MemoryFileSystem
from pyarrow import fs

from longnote.errors import InputError, reason_of, without_credentials
from longnote.schema import Indices

_PIECE_BYTES = 2**24
_S3_ATTEMPTS = 6  # with growing pauses, of 15 seconds in all on average
_IN_MEMORY = "memory://"
# The pattern of `uuid4().hex`. In the right place, such a name shows that longnote wrote the file.
UNIQUE_NAME = "[0-9a-f]{32}"


def is_remote(where: str) -> bool:
    return "://" in where.removeprefix("file://")


@dataclass(frozen=True)
class Location:
    """A file or folder. It pickles, and means the same place on every node."""

    filesystem: fs.FileSystem = field(repr=False)
    path: str
    scheme: str = ""
    query: str = ""  # a URI's options, without those that may be secret
    origin: str = field(default="", repr=False, compare=False)  # the URI that was parsed, keys and all

    @classmethod
    def parse(cls, where: str | os.PathLike[str]) -> Self:
        """The location of a path or an object-store URI. A store that cannot be reached is refused."""
        name = os.fspath(where).removeprefix("file://")
        if not is_remote(name):
            return cls(fs.LocalFileSystem(), str(Path(name).expanduser().resolve()))
        shown = without_credentials(name)
        if lost := re.search(r"[?&](tls_ca_dir_path|tls_verify_certificates)=", name):
            raise InputError(
                f"Arrow does not pass {lost[1]} on to workers. Give {shown} tls_ca_file_path instead."
            )
        try:
            filesystem, path = fs.FileSystem.from_uri(_escaped(name))
            filesystem.get_file_info(path.rstrip("/"))
        except pa.ArrowException:  # its message quotes the URI, or a piece of it
            raise InputError(f"Cannot open {shown}. Give a folder or an object-store URI.") from None
        except OSError as error:
            raise InputError(
                f"Cannot reach {shown}: {reason_of(error)}. Check the endpoint, the region and the keys."
            ) from None
        return cls(filesystem, path.rstrip("/"), name.split("://")[0] + "://", shown.partition("?")[2], name)

    def parse_nearby(self, where: str) -> Self:
        """Like `parse`, but a place in this one's store is opened with this one's keys."""
        address, _, query = where.partition("?")
        if self.scheme and address.startswith(self.scheme) and query == self.query:
            return replace(self, path=address.removeprefix(self.scheme))
        return self.parse(where)

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self.filesystem, fs.S3FileSystem):
            return vars(self) | {"filesystem": _PatientS3(s3_options(self.filesystem))}
        return vars(self)

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=f"{self.path}/{name}")

    def __str__(self) -> str:
        return self.scheme + self.path + (f"?{self.query}" if self.query else "")

    @property
    def uri(self) -> str:
        """The path or URI that `parse` opens again. Unlike `str`, it may hold keys, so it is never shown."""
        if self.is_local:
            return self.path
        address, mark, options = self.origin.removeprefix(self.scheme).partition("?")
        keys = re.match(r"anonymous@|[^/:@]*:[^@]*@", address)
        return self.scheme + (keys[0] if keys else "") + self.path.replace("%", "%25") + mark + options

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return replace(self, path=self.path.rpartition("/")[0])

    @property
    def is_local(self) -> bool:
        return not self.scheme

    @property
    def is_in_memory(self) -> bool:
        return self.scheme == _IN_MEMORY

    def is_in(self, folder: "Location") -> bool:
        return self.scheme == folder.scheme and self.path.startswith(folder.path + "/")

    def exists(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound)

    def is_file(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).is_file)

    def folders(self) -> list[Self]:
        """The folders directly in this one, hidden ones too."""
        return [self / name for name, is_folder in self._children().items() if is_folder]

    def files(self, suffix: str = "") -> list[str]:
        """The names of the published files at any depth below this folder, relative to it, sorted."""
        return sorted(
            info.path.removeprefix(self.path + "/") for info in self._list() if info.path.endswith(suffix)
        )

    def size(self) -> int:
        """The bytes of all published files below this folder."""
        return sum(info.size for info in self._list())

    def sizes(self) -> dict[str, int]:
        """The bytes of each of `files`, the oldest first."""
        oldest_first = sorted(self._list(), key=lambda info: info.mtime_ns or 0)
        return {info.path.removeprefix(self.path + "/"): info.size for info in oldest_first}

    def times_written(self) -> dict[str, float]:
        """When each of `files` was last written, in seconds by the storage's clock."""
        return {info.path.removeprefix(self.path + "/"): info.mtime_ns / 1e9 for info in self._list()}

    def _children(self) -> dict[str, bool]:
        """The names directly in this folder, and whether each is a folder."""
        # GCS leaves a folder out of a flat listing unless an object marks it, and longnote writes no such marks.
        selector = fs.FileSelector(
            self.path, allow_not_found=True, recursive=self.filesystem.type_name == "gcs"
        )
        children: dict[str, bool] = {}
        for info in self.filesystem.get_file_info(selector):
            name, deeper, _ = info.path.removeprefix(self.path + "/").partition("/")
            children[name] = bool(deeper) or info.type == fs.FileType.Directory
        return children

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
        """Delete this file, or this folder with all in it, if it exists."""
        kind = self.filesystem.get_file_info(self.path).type
        if kind == fs.FileType.Directory:
            with suppress(FileNotFoundError):  # GCS empties it, and then misses the object that would mark it
                self.filesystem.delete_dir(self.path)
        elif kind == fs.FileType.File:
            self.filesystem.delete_file(self.path)

    def delete_if_empty(self) -> None:
        if not self.is_file() and not self._children():
            self.delete()

    def delete_drafts(self) -> None:
        """Remove what killed writers left below this folder."""
        for info in self.filesystem.get_file_info(
            fs.FileSelector(self.path, allow_not_found=True, recursive=True)
        ):
            if info.is_file and re.fullmatch(rf"\.{UNIQUE_NAME}\.draft", info.base_name):
                self.filesystem.delete_file(info.path)

    def move_to(self, target: "Location") -> None:
        target.parent.make_folder()
        self.filesystem.move(self.path, target.path)

    def copy_to(self, target: "Location") -> None:
        """Copy this file, to the same storage or another."""
        with (
            self.filesystem.open_input_stream(self.path, compression=None) as source,
            target.open_for_writing() as stream,
        ):
            shutil.copyfileobj(source, stream, _PIECE_BYTES)

    def copy_folder_to(self, target: "Location") -> None:
        for name in self.files():
            (self / name).copy_to(target / name)

    @contextmanager
    def open_for_writing(self) -> Iterator[pa.NativeFile]:
        """Publish a file whole or not at all, by moving a hidden draft.

        An object store needs the draft too: Arrow completes an upload even if the writer has failed.
        """
        self.parent.make_folder()
        draft = self.parent / f".{uuid.uuid4().hex}.draft"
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
        """Stream tables into one Parquet file. Without a table there is no file."""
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

    def holds_table(self) -> bool:
        """Whether this is a whole Parquet file: neither missing, nor cut short after it was written."""
        try:
            with self.open_parquet():
                return True
        except (FileNotFoundError, pa.ArrowInvalid):
            return False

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


@contextmanager
def memory_folder() -> Iterator[Location]:
    """A folder in this process's memory, so that the library runs the commands' code and writes no file."""
    folder = Location(
        fs.PyFileSystem(fs.FSSpecHandler(MemoryFileSystem())), f"/{uuid.uuid4().hex}", _IN_MEMORY
    )
    try:
        yield folder
    finally:
        folder.delete()


def s3_options(filesystem: fs.S3FileSystem) -> dict[str, Any]:
    """The keywords that make this filesystem again, which Arrow gives out only for pickling."""
    _, (options,) = filesystem.__reduce__()
    return dict(options)


@dataclass(frozen=True)
class _PatientS3:
    """Unpickles as a filesystem that outlasts a short outage. Arrow's own pickle gives up within seconds."""

    options: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        retries = fs.AwsStandardS3RetryStrategy(_S3_ATTEMPTS)
        return partial(fs.S3FileSystem, **self.options, retry_strategy=retries), ()


def _escaped(uri: str) -> str:
    """People paste keys with slashes and names with blanks, neither of which a URI may hold."""
    return re.sub(
        r"(?<=://)([^/:@]*:[^@]*@)?([^/?]*)([^?]*)",
        lambda parts: (parts[1] or "").replace("/", "%2F") + parts[2] + quote(parts[3], safe="/%"),
        uri,
        count=1,
    )


def _parquet_writer(stream: pa.NativeFile, first: pa.Table) -> pq.ParquetWriter:
    # Vectors neither repeat nor compress; trying costs most of the time of a write.
    plain = [field.name for field in first.schema if not pa.types.is_nested(field.type)]
    compression = dict.fromkeys(plain, "zstd")
    return pq.ParquetWriter(
        stream, first.schema, write_statistics=False, use_dictionary=plain, compression=compression
    )
