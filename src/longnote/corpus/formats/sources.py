"""Find the user's tables, and give each to DuckDB. Notes, labels and MIMIC's tables all come this way."""

import glob
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import duckdb

from longnote.corpus.formats.delimited import DelimitedFile
from longnote.corpus.formats.faults import LONGEST_ROW_BYTES, NOT_JSON, unreadable
from longnote.corpus.formats.files import (
    SUFFIXES,
    compression_of,
    format_of,
    name_those_left_out,
    open_bytes,
    refuse_unread_formats,
    suffix_of,
    tables_in_folder,
)
from longnote.corpus.formats.grid import Grid
from longnote.corpus.formats.json_files import read_json
from longnote.corpus.formats.workbook import Workbook
from longnote.corpus.formats.zones import in_own_zones
from longnote.corpus.memory import MemoryTable
from longnote.corpus.names import NAMES
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError, without_credentials
from longnote.io.characters import without_surrogates
from longnote.io.database import Database, column, literal, register_rows
from longnote.settings import DEFAULT_MEMORY_GB

_PIECE_BYTES = 2**20
_NO_HIVE = "hive_partitioning = false"


def tables_among(files: list[Path], where: str) -> list[Path]:
    """The files to read as tables: all that were named, or those of a folder that have a table's suffix."""
    tables = tables_in_folder(files) if Path(where).expanduser().is_dir() else files
    refuse_unread_formats(tables or files)
    refuse_edited_delta_tables(tables)
    name_those_left_out(files, tables, where, "files of other formats")
    if not tables:
        raise InputError(
            f"No table is at {without_credentials(where)}. Give a {SUFFIXES} file, or a folder or glob of them."
        )
    return tables


def refuse_edited_delta_tables(files: list[Path]) -> None:
    """A Delta table keeps the files of deleted and changed rows, and only its log says which still count."""
    folders = {folder for path in files if format_of(path) == "parquet" for folder in path.resolve().parents}
    for log in sorted(log for folder in folders if (log := folder / "_delta_log").is_dir()):
        is_whole = (log / f"{0:020}.json").exists()
        if not is_whole or any(
            re.search(rb'\{\s*"remove"\s*:', commit.read_bytes()) for commit in log.glob("*.json")
        ):
            raise InputError(
                f"{log.parent} is a Delta table whose _delta_log may delete rows that its files still hold. Write its "
                "current rows as plain Parquet, as with spark.read.format('delta').load(TABLE).write.parquet(NEW)."
            )


def is_empty(path: Path | MemoryTable) -> bool:
    """Whether a text file holds nothing. A compressed or Parquet file of no bytes is a failed copy instead."""
    if isinstance(path, MemoryTable):
        return not len(path.rows.columns)
    if path.stat().st_size == 0 and compression_of(path):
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
    header_names: Collection[str] = NAMES["patient_id"],
    notes: SourceSettings | None = None,
) -> str:
    """SQL that reads a file, or a table in memory, any number of times. Use it within `explaining_faults`.

    CSV and workbooks give every field as text. Their header, which a title may precede, is known by holding the most
    of `header_names`. `notes` has the settings of a table of notes, which can choose among sheets.
    """
    if isinstance(path, MemoryTable):
        database.register("memory_table", path.rows)  # in the place of the last one, which has been read
        return in_own_zones(database, "memory_table", path)
    match format_of(path):
        case "csv":
            return _grid_expression(database, DelimitedFile.open(path, encoding, quotes, header_names))
        case "workbook":
            return _grid_expression(database, Workbook.open(path, header_names, notes))
        case "json":
            return _json_expression(database, path, notes.memory_gb if notes else DEFAULT_MEMORY_GB)
        case "parquet":
            return in_own_zones(database, _parquet_expression(database, path), path)
    raise InputError(f"Cannot tell the format of {path}. Its name must end in {SUFFIXES}.")


def bulk_expression(database: Database, path: Path, header_names: Collection[str]) -> str:
    """A faster `table_expression`, for a table too large for any person to have edited.

    DuckDB parses plain CSV five times as fast.
    """
    if format_of(path) != "csv":
        return table_expression(database, path)
    file = DelimitedFile.open(path, "utf-8", "auto", header_names)
    if file.title_lines or file.has_blank_after_separator:
        return _grid_expression(database, file)
    columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in file.columns())
    return f"""read_csv({_file_arguments(path)}, auto_detect = false, header = true, columns = {{{columns}}},
        delim = {literal(file.separator)}, quote = '"', escape = '"', parallel = false)"""


def check_whole(path: object) -> None:
    """Read compressed JSON to its end, to catch damage that DuckDB misses. CSV is checked as it is read."""
    if isinstance(path, Path) and compression_of(path) and format_of(path) != "csv":
        with open_bytes(path) as file:
            while file.read(_PIECE_BYTES):
                pass


def _grid_expression(database: Database, grid: Grid) -> str:
    return register_rows(database, grid.columns(), grid.rows)


def _parquet_expression(database: Database, path: Path) -> str:
    """A folder named key=value, as Spark writes them, may add a column but never override one."""
    own = {
        name.lower() for name in column(database, f"DESCRIBE FROM read_parquet({_name(path)}, {_NO_HIVE})")
    }
    overrides = any(part.partition("=")[0].lower() in own for part in path.parent.parts if "=" in part)
    hive = _NO_HIVE if overrides else "hive_partitioning = true, hive_types_autocast = false"
    return f"read_parquet({_name(path)}, {hive})"


def _json_expression(database: Database, path: Path, memory_gb: float) -> str:
    layout = "auto" if suffix_of(path) == ".json" else "newline_delimited"
    options = f"{_file_arguments(path)}, format = '{layout}', maximum_object_size = {LONGEST_ROW_BYTES}"
    try:
        types = _json_types(database, f"read_json_objects({options})")
    except duckdb.InvalidInputException as error:
        if "surrogate" not in str(error):
            raise
        objects = register_rows(database, ["json"], lambda: _mended_objects(path, memory_gb))
        structure = literal(json.dumps(_json_types(database, objects)))
        return f"(SELECT unnest(from_json(json, {structure})) FROM {objects})"
    columns = [f"{literal(key)}: '{kind}'" for key, kind in types.items()]
    return f"read_json({options}, columns = {{{', '.join(columns) or 'empty: VARCHAR'}}})"


def _mended_objects(path: Path, memory_gb: float) -> Iterator[list[str]]:
    for line, value in read_json(path, memory_gb):
        for row in value if isinstance(value, list) else [value]:
            if not isinstance(row, dict | None):
                raise unreadable(path, NOT_JSON, line)
            yield [without_surrogates(json.dumps(row, ensure_ascii=False))]


def _json_types(database: Database, objects: str) -> dict[str, str]:
    found = database.execute(f"""
        SELECT key, list(DISTINCT type) FROM (
            SELECT unnest(json_keys(json)) AS key, unnest(json_type(json, '$.*')) AS type
            FROM {objects} WHERE json_type(json) = 'OBJECT'
        ) GROUP BY key ORDER BY key
    """).fetchall()
    return {key: _json_type(set(types) - {"NULL"}) for key, types in found}


def _json_type(found: set[str]) -> str:
    """Text, unless that would hide what the values are: lists, or the floats that pandas makes of ids."""
    return "JSON" if found & {"ARRAY", "OBJECT"} else "DOUBLE" if found == {"DOUBLE"} else "VARCHAR"


def _file_arguments(path: Path) -> str:
    return f"{_name(path)}, {_NO_HIVE}, compression = {literal(compression_of(path) or 'uncompressed')}"


def _name(path: Path) -> str:
    return literal(glob.escape(str(path)))
