"""Find the user's files, and have DuckDB read them without quoting them in an error."""

import csv
import glob
import gzip
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import duckdb

from longnote.database import Database, literal
from longnote.errors import InputError

_FORMATS = {".csv": "csv", ".tsv": "csv", ".jsonl": "json", ".ndjson": "json", ".parquet": "parquet"}
_LONGEST_ROW_BYTES = 16_000_000

# DuckDB's own words for a fault, and ours. Its message cannot be passed on, as it quotes the row.
_CAUSES = {
    "invalid unicode|not utf-?8|utf-?16|not latin-1|encoding": (
        "it is not in the encoding given. Set --encoding to utf-8, utf-16 or latin-1, or save it as UTF-8"
    ),
    "gzip|zlib": "the gzip is damaged or cut short. Copy or compress it again",
    "maximum line size|maximum_object_size": f"a row is over {_LONGEST_ROW_BYTES // 10**6} MB. Look for an open quote",
    "unterminated quote": "a quote is never closed. The file may be cut short; export it again",
    "expected number of columns": "a row has too many or too few fields. Quote the fields that hold text",
    "malformed json|json transform": "a line is not a JSON object. Give one object a line",
    "magic bytes|too small to be a parquet": "it is not Parquet, or is cut short. Export it again",
    "permission denied": "permission is denied. Check its owner and mode",
}


def find_files(notes: str, *, outside: list[Path]) -> list[Path]:
    """The files that a path, folder or glob stands for. Those under `outside` are longnote's own."""
    if "://" in notes:
        raise InputError(f"Cannot read {notes}: notes must be on a disk of this machine. Copy or mount them.")
    given = Path(notes).expanduser()
    if given.is_file():
        return [given]
    if given.is_dir():
        found = [path for path in given.rglob("*") if _format(path) and not _hidden(path.relative_to(given))]
    else:
        found = [Path(name) for name in glob.glob(str(given), recursive=True)]  # noqa: PTH207
    outside = [folder for folder in outside if not given.resolve().is_relative_to(folder)]
    files = [f for f in found if f.is_file() and not any(f.resolve().is_relative_to(o) for o in outside)]
    if not files:
        raise InputError(
            f"No notes file is at {notes}. Give a {_suffixes()} file, or a folder or glob of them."
        )
    return sorted(files)


def table_expression(database: Database, path: Path, encoding: str = "utf-8") -> str:
    """SQL that reads the file as a table. Text formats give every field as it was written."""
    match _format(path):
        case "parquet":
            return f"read_parquet({_name(path)}, hive_partitioning = true, hive_types_autocast = false)"
        case "json":
            options = f"{_file_arguments(path)}, format = 'newline_delimited'"
            options += f", maximum_object_size = {_LONGEST_ROW_BYTES}"
            query = f"SELECT DISTINCT unnest(json_keys(json)) FROM read_json_objects({options}) ORDER BY ALL"
            keys = [f"{literal(key)}: 'VARCHAR'" for (key,) in database.execute(query).fetchall()]
            return f"read_json({options}, columns = {{{', '.join(keys) or 'empty: VARCHAR'}}})"
        case "csv":
            return f"read_csv({_csv_arguments(path, encoding)})"
    raise InputError(f"Cannot tell the format of {path}. Its name must end in {_suffixes()}.")


def check_quotes_close(database: Database, path: Path, encoding: str = "utf-8") -> None:
    """On one thread, DuckDB drops a last row whose quote is never closed, and says nothing."""
    if _format(path) != "csv":
        return
    [(delimiter,)] = database.execute(
        f"SELECT Delimiter FROM sniff_csv({_csv_arguments(path, encoding)})"
    ).fetchall()
    csv.field_size_limit(_LONGEST_ROW_BYTES)
    opener = gzip.open if _is_gzip(path) else open
    with opener(path, "rt", encoding=encoding, errors="replace", newline="") as file, suppress(csv.Error):
        # A line added at the end comes back as a row of its own unless a quote is still open.
        if deque(csv.reader(chain(file, ["end"]), delimiter=delimiter), maxlen=1)[0] == ["end"]:
            return
    raise InputError(f"Cannot read {path}: {_CAUSES['unterminated quote']}.")


@contextmanager
def explaining_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise InputError(f"Reading {path} needs more memory. Raise --memory-gb.") from None
    except (EOFError, gzip.BadGzipFile):
        raise InputError(f"Cannot read {path}: {_CAUSES['gzip|zlib']}.") from None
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


def _csv_arguments(path: Path, encoding: str) -> str:
    # One thread: in parallel, a line inside a quoted note can be taken for the start of a row.
    return (
        f"{_file_arguments(path)}, all_varchar = true, header = true, quote = '\"', escape = '\"', comment = '', "
        f"parallel = false, encoding = {literal(encoding)}, "
        f"max_line_size = {_LONGEST_ROW_BYTES}, buffer_size = {2 * _LONGEST_ROW_BYTES}"
    )


def _file_arguments(path: Path) -> str:
    return f"{_name(path)}, compression = {literal('gzip' if _is_gzip(path) else 'uncompressed')}"


def _name(path: Path) -> str:
    return literal(glob.escape(str(path)))


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _format(path: Path) -> str | None:
    return _FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def _hidden(path: Path) -> bool:
    return any(part.startswith((".", "_")) for part in path.parts)


def _suffixes() -> str:
    return ", ".join(_FORMATS) + " (or .gz)"
