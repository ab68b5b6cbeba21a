"""DuckDB, set up to work out of core and offline."""

import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain, groupby

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longnote.errors import InputError
from longnote.io.storage import Location
from longnote.io.temporary import is_on_network, temporary_folder
from longnote.settings import DEFAULT_MEMORY_GB

Database = duckdb.DuckDBPyConnection

_ROWS_AT_ONCE = 8192
_CHARACTERS_AT_ONCE = 2**22


@contextmanager
def open_database(scratch: Location, memory_gb: float = DEFAULT_MEMORY_GB) -> Iterator[Database]:
    """Open a throwaway database that spills to disk beyond `memory_gb`, unless `scratch` is in memory."""
    disk = None if is_on_network(scratch) else scratch  # DuckDB is slow and unreliable on a network's
    with (
        nullcontext() if scratch.is_in_memory else temporary_folder(disk) as folder,
        duckdb.connect(
            f"{folder}/scratch.duckdb" if folder else ":memory:",
            config={"autoinstall_known_extensions": False},
        ) as database,
    ):
        # Each thread needs buffers of its own, so a many-core machine would exhaust the limit.
        threads = min(scalar(database, "SELECT current_setting('threads')"), max(1, int(memory_gb * 2)))
        limits = f"SET memory_limit = '{memory_gb}GB'; SET threads = {threads}"
        database.execute(limits if folder else "SET temp_directory = ''")
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        try:
            yield database
        finally:
            database.interrupt()  # after Ctrl-C a query runs on, and closing would wait for it


def scratch_file(database: Database) -> str:
    """A new file name beside the database, which goes when the database does. For one in memory, `:memory:`."""
    path = column(database, "SELECT path FROM duckdb_databases() WHERE database_name = current_database()")[0]
    return f"{path}.{uuid.uuid4().hex}" if path else ":memory:"


def scalar(database: Database, query: str, *parameters: object) -> int:
    """Run a query that gives one integer."""
    return int(database.execute(query, parameters).fetchall()[0][0])


def column(database: Database, query: str, *parameters: object) -> list[str]:
    """Run a query, and return its first column."""
    return [row[0] for row in database.execute(query, parameters).fetchall()]


def column_types(database: Database, table: str) -> dict[str, str]:
    """The DuckDB type of each column of a table expression."""
    return {name: kind for name, kind, *_ in database.execute(f"DESCRIBE FROM {table}").fetchall()}


def literal(value: str) -> str:
    """Quote a string as an SQL literal."""
    return "'" + value.replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Quote a name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def register_rows(database: Database, names: Sequence[str], rows: Callable[[], Iterator[list[str]]]) -> str:
    """The name of a view that streams `rows()` anew for each query. An empty string becomes null."""
    view = f"rows_{uuid.uuid4().hex}"
    database.register(view, _RowStream(pa.schema([(name, pa.string()) for name in names]), rows))
    return view


def refusal_in(error: duckdb.Error) -> InputError | None:
    """The `InputError` that a stream of rows raised. DuckDB passes on only the text of its traceback."""
    pattern = rf"(?s)[\w ]+: reading the stream .*\n{InputError.__module__}\.InputError: ([^\n]+)"
    return InputError(found[1]) if (found := re.match(pattern, str(error))) else None


@dataclass(frozen=True)
class _RowStream:
    schema: pa.Schema
    rows: Callable[[], Iterator[list[str]]]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self.schema, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        fields: list[str] = []
        characters = 0
        for row in self.rows():
            fields += row
            characters += len("".join(row))
            if characters >= _CHARACTERS_AT_ONCE or len(fields) >= _ROWS_AT_ONCE * len(row):
                yield self._batch(fields)
                fields, characters = [], 0
        yield self._batch(fields)

    def _batch(self, fields: list[str]) -> pa.RecordBatch:
        width = len(self.schema)
        columns = [pa.array(fields[position::width], pa.string()) for position in range(width)]
        return pa.record_batch([pc.if_else(pc.equal(c, ""), None, c) for c in columns], schema=self.schema)


def write_query(database: Database, query: str, file: Location) -> None:
    """Stream a query's rows into a Parquet file, which has its columns even if there are none."""
    batches = database.sql(query).to_arrow_reader(_ROWS_AT_ONCE)
    file.write_tables(
        chain([batches.schema.empty_table()], (pa.Table.from_batches([batch]) for batch in batches))
    )


def stream_by_bucket(database: Database, query: str, rows: int) -> Iterator[tuple[int, Iterator[pa.Table]]]:
    """Run a query that is ordered by its `bucket` column, and yield each bucket's rows in pieces."""

    def pieces() -> Iterator[tuple[int, pa.Table]]:
        for batch in database.sql(query).to_arrow_reader(rows):
            buckets, starts, sizes = np.unique(
                batch["bucket"].to_numpy(), return_index=True, return_counts=True
            )
            table = pa.Table.from_batches([batch]).drop_columns("bucket")
            for bucket, start, size in zip(buckets, starts, sizes, strict=True):
                yield int(bucket), table.slice(start, size)

    for bucket, group in groupby(pieces(), key=lambda piece: piece[0]):
        yield bucket, (table for _, table in group)
