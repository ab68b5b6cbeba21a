"""Find the user's files, and have DuckDB read them without quoting them in an error."""

import csv
import glob
import gzip
import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb

from longnote.database import Database, column, literal
from longnote.errors import InputError, list_labels

log = logging.getLogger(__name__)

_FORMATS = {".csv": "csv", ".tsv": "csv", ".jsonl": "json", ".ndjson": "json", ".parquet": "parquet"}
_LONGEST_ROW_BYTES = 16_000_000
_PIECE_BYTES = 2**20
_NO_HIVE = "hive_partitioning = false"

# DuckDB's own words for a fault, and ours. Its message cannot be passed on, as it quotes the row.
_CAUSES = {
    "invalid unicode|not utf-?8|utf-?16|not latin-1|encoding": (
        "it is not in the encoding given. Set --encoding to utf-8, utf-16 or latin-1, or save it as UTF-8"
    ),
    "gzip|zlib": "the gzip is damaged or cut short. Copy or compress it again",
    "maximum line size|maximum_object_size": f"a row is over {_LONGEST_ROW_BYTES // 10**6} MB. Look for an open quote",
    "unterminated quote": "a quote is never closed. Export it again if it is cut short, or try --quotes none",
    "expected number of columns": "a row has too many or too few fields. Quote the fields that hold text",
    "malformed json|json transform": "a line is not a JSON object. Give one object a line",
    "magic bytes|too small to be a parquet": "it is not Parquet, or is cut short. Export it again",
}


def find_files(notes: str, *, outside: list[Path]) -> list[Path]:
    """The files that a path, folder or glob stands for. Those under `outside` are longnote's own."""
    if "://" in notes:
        raise InputError(f"Cannot read {notes}: notes must be on a disk of this machine. Copy or mount them.")
    given = Path(notes).expanduser()
    if given.is_file():
        return [given]
    if given.is_dir():
        found = [path for path in given.rglob("*") if not _hidden(path.relative_to(given))]
    else:
        found = [Path(name) for name in glob.glob(str(given), recursive=True)]  # noqa: PTH207
    outside = [folder for folder in outside if not given.resolve().is_relative_to(folder)]
    files = [f for f in found if f.is_file() and not any(f.resolve().is_relative_to(o) for o in outside)]
    if given.is_dir() and (unread := sorted(path.name for path in files if not _format(path))):
        log.warning(
            "Not reading %d files of other formats in %s: %s.", len(unread), given, list_labels(unread, 5)
        )
        files = [path for path in files if _format(path)]
    if not files:
        raise InputError(
            f"No notes file is at {notes}. Give a {_suffixes()} file, or a folder or glob of them."
        )
    return sorted(files)


def is_empty(path: Path) -> bool:
    """Whether a text file holds nothing. A gzip or Parquet file of no bytes is a failed copy instead."""
    if path.stat().st_size == 0 and _is_gzip(path):
        raise EOFError
    with _open(path, "rb") as file:
        start = file.read(_PIECE_BYTES)
    return _format(path) in ("csv", "json") and len(start) < _PIECE_BYTES and not start.strip()


def table_expression(database: Database, path: Path, encoding: str = "utf-8", quotes: str = "auto") -> str:
    """SQL that reads the file as a table. Text formats give every field as it was written."""
    match _format(path):
        case "parquet":
            # A folder named key=value, as Spark writes them, may add a column but never override one.
            own = {
                name.lower()
                for name in column(database, f"DESCRIBE FROM read_parquet({_name(path)}, {_NO_HIVE})")
            }
            overrides = any(
                part.partition("=")[0].lower() in own for part in path.parent.parts if "=" in part
            )
            hive = _NO_HIVE if overrides else "hive_partitioning = true, hive_types_autocast = false"
            return f"read_parquet({_name(path)}, {hive})"
        case "json":
            options = f"{_file_arguments(path)}, format = 'newline_delimited'"
            options += f", maximum_object_size = {_LONGEST_ROW_BYTES}"
            query = f"SELECT DISTINCT unnest(json_keys(json)) FROM read_json_objects({options}) ORDER BY ALL"
            keys = [f"{literal(key)}: 'VARCHAR'" for (key,) in database.execute(query).fetchall()]
            return f"read_json({options}, columns = {{{', '.join(keys) or 'empty: VARCHAR'}}})"
        case "csv":
            return f"read_csv({_csv_arguments(path, encoding, quotes)})"
    raise InputError(f"Cannot tell the format of {path}. Its name must end in {_suffixes()}.")


def check_whole(database: Database, path: Path, encoding: str, quotes: str) -> None:
    """Catch what DuckDB lets pass: a gzip's bad checksum, and quotes that swallow rows."""
    if _format(path) == "csv" and quotes != "none":
        query = f"SELECT Delimiter FROM sniff_csv({_csv_arguments(path, encoding, quotes)})"
        _check_quotes(path, encoding, column(database, query)[0], quotes)
    elif _is_gzip(path):
        with gzip.open(path) as file:
            while file.read(_PIECE_BYTES):
                pass


def _check_quotes(path: Path, encoding: str, delimiter: str, quotes: str) -> None:
    csv.field_size_limit(_LONGEST_ROW_BYTES)
    with _open(path, "rt", encoding=encoding, errors="replace", newline="") as file, suppress(csv.Error):
        for number, row in enumerate(csv.reader(chain(file, ["end"]), delimiter=delimiter)):
            if delimiter == "\t" and quotes == "auto" and any(_holds_rows(field, len(row)) for field in row):
                raise InputError(
                    f"In {path}, a quote in row {number} seems to swallow the rows after it. "
                    "Give --quotes none if quotes are plain text there, or --quotes csv if they enclose fields."
                )
        if row == ["end"]:  # the added line is a row of its own unless a quote is still open
            return
    raise InputError(f"Cannot read {path}: {_CAUSES['unterminated quote']}.")


def _holds_rows(field: str, columns: int) -> bool:
    return field.count("\t") == field.count("\n") * (columns - 1) > 0


@contextmanager
def explaining_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise InputError(f"Reading {path} needs more memory. Raise --memory-gb.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"Cannot read {path}: {_CAUSES['gzip|zlib']}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the file.") from None
    except UnicodeError:
        raise InputError(f"Cannot read {path}{_explain('encoding')}.") from None
    except duckdb.BinderException:
        raise InputError(f"Cannot read {path}: two columns may differ only in case. Rename one.") from None
    except (duckdb.InvalidInputException, duckdb.IOException, duckdb.ConversionException) as error:
        raise InputError(f"Cannot read {path}{_explain(str(error).replace(str(path), ''))}.") from None


def _explain(message: str) -> str:
    row = re.search(r"(?:Error on Line: |in line )(\d+)", message)
    advice = message.partition("Possible fixes")[0].partition("The search space")[0]
    cause = next(
        (cause for words, cause in _CAUSES.items() if re.search(words, advice, re.IGNORECASE)),
        "its rows do not form a table. It may be cut short, or hold a quote that is never closed",
    )
    return (f" near row {row[1]}" if row else "") + f": {cause}"


def _csv_arguments(path: Path, encoding: str, quotes: str) -> str:
    quote = literal("" if quotes == "none" else '"')
    # One thread: in parallel, a line inside a quoted note can be taken for the start of a row.
    return (
        f"{_file_arguments(path)}, all_varchar = true, header = true, quote = {quote}, escape = {quote}, "
        f"comment = '', parallel = false, encoding = {literal(encoding)}, "
        f"max_line_size = {_LONGEST_ROW_BYTES}, buffer_size = {2 * _LONGEST_ROW_BYTES}"
    )


def _file_arguments(path: Path) -> str:
    return f"{_name(path)}, {_NO_HIVE}, compression = {literal('gzip' if _is_gzip(path) else 'uncompressed')}"


def _open(path: Path, mode: str, **options: Any) -> Any:
    return gzip.open(path, mode, **options) if _is_gzip(path) else path.open(mode, **options)


def _name(path: Path) -> str:
    return literal(glob.escape(str(path)))


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _format(path: Path) -> str | None:
    return _FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def _hidden(path: Path) -> bool:
    return any(
        part.startswith(".") or part in ("_SUCCESS", "_temporary", "_delta_log") for part in path.parts
    )


def _suffixes() -> str:
    return ", ".join(_FORMATS) + " (or .gz)"
