"""DuckDB, set up to work out of core and offline."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, groupby

import duckdb
import numpy as np
import pyarrow as pa

from longnote.settings import DEFAULT_MEMORY_GB
from longnote.storage import Location

Database = duckdb.DuckDBPyConnection

_ROWS_AT_ONCE = 8192


@contextmanager
def open_database(scratch: Location, memory_gb: float = DEFAULT_MEMORY_GB) -> Iterator[Database]:
    """A throwaway database. It spills beside the output if it can, as that disk is meant for patient text."""
    scratch.make_folder()
    with (
        tempfile.TemporaryDirectory(dir=scratch.path if scratch.is_local else None) as folder,
        duckdb.connect(
            f"{folder}/scratch.duckdb", config={"autoinstall_known_extensions": False}
        ) as database,
    ):
        # Each thread needs buffers of its own, so a many-core machine would exhaust the limit.
        threads = min(scalar(database, "SELECT current_setting('threads')"), max(1, int(memory_gb * 2)))
        database.execute(f"SET memory_limit = '{memory_gb}GB'; SET threads = {threads}")
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        yield database


def scalar(database: Database, query: str, *parameters: object) -> int:
    return int(database.execute(query, parameters).fetchall()[0][0])


def column(database: Database, query: str, *parameters: object) -> list[str]:
    return [row[0] for row in database.execute(query, parameters).fetchall()]


def literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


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
