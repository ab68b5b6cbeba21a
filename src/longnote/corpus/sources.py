"""Find the user's tables, and give each to DuckDB. Notes, labels and MIMIC's tables all come this way."""

import glob
from collections.abc import Collection
from pathlib import Path

from longnote.corpus.columns import PATIENT_NAMES
from longnote.corpus.delimited import DelimitedFile
from longnote.corpus.faults import LONGEST_ROW_BYTES
from longnote.corpus.files import (
    SUFFIXES,
    format_of,
    is_gzip,
    is_table,
    name_those_left_out,
    open_bytes,
    suffix_of,
)
from longnote.corpus.memory import MemoryTable
from longnote.errors import InputError, without_credentials
from longnote.io.database import Database, column, literal, register_rows

_PIECE_BYTES = 2**20
_NO_HIVE = "hive_partitioning = false"


def tables_among(files: list[Path], where: str) -> list[Path]:
    """The files to read as tables: all that were named, or those of a folder that have a table's suffix."""
    tables = list(filter(is_table, files)) if Path(where).expanduser().is_dir() else files
    name_those_left_out(files, tables, where, "files of other formats")
    if not tables:
        raise InputError(
            f"No table is at {without_credentials(where)}. Give a {SUFFIXES} file, or a folder or glob of them."
        )
    return tables


def is_empty(path: Path | MemoryTable) -> bool:
    """Whether a text file holds nothing. A gzip or Parquet file of no bytes is a failed copy instead."""
    if isinstance(path, MemoryTable):
        return not len(path.rows.columns)
    if path.stat().st_size == 0 and is_gzip(path):
        raise EOFError
    with open_bytes(path) as file:
        start = file.read(_PIECE_BYTES)
    is_blank = not start.removeprefix("\ufeff".encode()).strip()
    return format_of(path) in ("csv", "json") and len(start) < _PIECE_BYTES and is_blank


def table_expression(
    database: Database,
    path: Path | MemoryTable,
    encoding: str = "utf-8",
    quotes: str = "auto",
    header_names: Collection[str] = PATIENT_NAMES,
) -> str:
    """SQL that reads a file, or a table in memory, any number of times. Use it within `explaining_faults`.

    CSV gives every field as the text that was written. Its header, which a title may precede, is known by
    holding one of `header_names`.
    """
    if isinstance(path, MemoryTable):
        database.register("memory_table", path.rows)  # in the place of the last one, which has been read
        return "memory_table"
    match format_of(path):
        case "parquet":
            return _parquet_expression(database, path)
        case "json":
            return _json_expression(database, path)
        case "csv":
            file = DelimitedFile.open(path, encoding, quotes, header_names)
            return register_rows(database, file.columns(), file.rows)
    raise InputError(f"Cannot tell the format of {path}. Its name must end in {SUFFIXES}.")


def bulk_expression(database: Database, path: Path, header_names: Collection[str]) -> str:
    """A faster `table_expression`, for a table too large for any person to have edited.

    DuckDB parses plain CSV five times as fast.
    """
    if format_of(path) != "csv":
        return table_expression(database, path)
    file = DelimitedFile.open(path, "utf-8", "auto", header_names)
    if file.title_lines or file.has_blank_after_separator:
        return register_rows(database, file.columns(), file.rows)
    columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in file.columns())
    return f"""read_csv({_file_arguments(path)}, auto_detect = false, header = true, columns = {{{columns}}},
        delim = {literal(file.separator)}, quote = '"', escape = '"', parallel = false)"""


def check_whole(path: object) -> None:
    """Read a gzip to its end, to catch a bad checksum, which DuckDB misses. CSV is checked as it is read."""
    if isinstance(path, Path) and is_gzip(path) and format_of(path) != "csv":
        with open_bytes(path) as file:
            while file.read(_PIECE_BYTES):
                pass


def _parquet_expression(database: Database, path: Path) -> str:
    """A folder named key=value, as Spark writes them, may add a column but never override one."""
    own = {
        name.lower() for name in column(database, f"DESCRIBE FROM read_parquet({_name(path)}, {_NO_HIVE})")
    }
    overrides = any(part.partition("=")[0].lower() in own for part in path.parent.parts if "=" in part)
    hive = _NO_HIVE if overrides else "hive_partitioning = true, hive_types_autocast = false"
    return f"read_parquet({_name(path)}, {hive})"


def _json_expression(database: Database, path: Path) -> str:
    layout = "auto" if suffix_of(path) == ".json" else "newline_delimited"
    options = f"{_file_arguments(path)}, format = '{layout}', maximum_object_size = {LONGEST_ROW_BYTES}"
    found = database.execute(f"""
        SELECT key, list(DISTINCT type) FROM (
            SELECT unnest(json_keys(json)) AS key, unnest(json_type(json, '$.*')) AS type
            FROM read_json_objects({options}) WHERE json_type(json) = 'OBJECT'
        ) GROUP BY key ORDER BY key
    """).fetchall()
    columns = [f"{literal(key)}: '{_json_type(set(types) - {'NULL'})}'" for key, types in found]
    return f"read_json({options}, columns = {{{', '.join(columns) or 'empty: VARCHAR'}}})"


def _json_type(found: set[str]) -> str:
    """Text, unless that would hide what the values are: lists, or the floats that pandas makes of ids."""
    return "JSON" if found & {"ARRAY", "OBJECT"} else "DOUBLE" if found == {"DOUBLE"} else "VARCHAR"


def _file_arguments(path: Path) -> str:
    return f"{_name(path)}, {_NO_HIVE}, compression = {literal('gzip' if is_gzip(path) else 'uncompressed')}"


def _name(path: Path) -> str:
    return literal(glob.escape(str(path)))
