"""Say why a file cannot be read. A library's own message cannot be passed on, as it quotes the row."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import duckdb

from longnote.corpus.formats.files import open_bytes, suffix_of
from longnote.corpus.memory import MemoryTable
from longnote.errors import InputError
from longnote.io.database import refusal_in

LONGEST_ROW_BYTES = 32_000_000

_ENCODING = "it is not in the encoding given. Set --encoding, as to cp1252 or utf-16, or save it as UTF-8"
_GZIP = "the gzip is damaged or cut short. Copy or compress it again"
_ZSTD = "the .zst is damaged or cut short. Copy or compress it again"
LONG_ROW = (
    f"a row is over {LONGEST_ROW_BYTES // 10**6} MB. Remove it, or look for a quote that is never closed"
)
UNEVEN_ROW = "a row has too many or too few fields. Quote the fields that hold text, or export it again"
NOT_JSON = "a line is not a JSON object. Give one object a line"

# The libraries' words for a fault, and ours.
_CAUSES = {
    "invalid unicode|not utf-?8|invalid utf-?8": "it is not UTF-8. Save it as UTF-8",
    "gzip|zlib": _GZIP,
    "zstd|frame descriptor|truncated compressed stream": _ZSTD,
    "field limit|maximum_object_size": LONG_ROW,
    "^unexpected end of data|unterminated quote": (
        "a quote is never closed. Export it again if it is cut short, or try --quotes none"
    ),
    "expected after": 'a quote inside a quoted field is not doubled. Write it as "", or try --quotes none',
    "expected number of columns": UNEVEN_ROW,
    "state machine reached an invalid state": "its lines end in different ways. Save it with one kind",
    "malformed json|json transform": NOT_JSON,
    "magic bytes|too small to be a parquet": "it is not Parquet, or is cut short. Export it again",
}


@contextmanager
def explaining_faults(path: Path | MemoryTable) -> Iterator[None]:
    """Turn a failure to read this file into an `InputError` that names the cause and quotes no row."""
    try:
        yield
    except (duckdb.OutOfMemoryException, MemoryError):
        raise InputError(f"Reading {path} needs more memory. Raise --memory-gb.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise unreadable(path, _GZIP) from None
    except OSError as error:
        raise unreadable(
            path, f"{error.strerror}. Check the file" if error.strerror else cause_of(str(error))
        ) from None
    except RecursionError:
        raise unreadable(path, "it is nested too deeply. Export it again") from None
    except UnicodeError:
        raise unreadable(path, _ENCODING) from None
    except duckdb.BinderException:
        raise unreadable(path, "two columns may differ only in case. Rename one") from None
    except (duckdb.InvalidInputException, duckdb.IOException, duckdb.ConversionException) as error:
        message = str(error).replace(str(path), "").partition("Possible fixes")[0]
        cause, line = cause_of(message), re.search(r"Error on Line: (\d+)", message)
        number = _first_bad_json_line(path) if cause == NOT_JSON else line and int(line[1])
        raise refusal_in(error) or unreadable(path, cause, number) from None


def _first_bad_json_line(path: Path | MemoryTable) -> int | None:
    """DuckDB's own count is one too high, and leaves out blank lines."""
    if not isinstance(path, Path) or suffix_of(path) == ".json":
        return None
    with explaining_faults(path), open_bytes(path) as file:
        for number, line in enumerate(iter(partial(file.readline, LONGEST_ROW_BYTES), b""), 1):
            try:
                if line.strip() and not isinstance(json.loads(line), dict | None):
                    return number
            except ValueError:
                return number
    return None


def unreadable(path: Path | MemoryTable, cause: str, line: int | None = None) -> InputError:
    """The error for a file that cannot be read."""
    return InputError(f"Cannot read {path}{f' near line {line}' if line else ''}: {cause}.")


def cause_of(message: str) -> str:
    """Translate a parser's error message into a cause and a fix that are safe to show."""
    return next(
        (cause for words, cause in _CAUSES.items() if re.search(words, message, re.IGNORECASE)),
        "its rows do not form a table. It may be damaged or cut short",
    )
