"""List the user's files, tell their formats, and open them."""

import codecs
import glob
import gzip
import logging
from pathlib import Path
from typing import IO, Any

from longnote.errors import InputError, list_labels

log = logging.getLogger(__name__)

_FORMATS = {".csv": "csv", ".tsv": "csv", ".jsonl": "json", ".ndjson": "json", ".parquet": "parquet"}
# Among other files these are notes, manifests and licences, so only one that is named is a table.
_FORMATS_IF_NAMED = {".txt": "csv", ".json": "json"}

SUFFIXES = ", ".join(_FORMATS) + " (or .gz)"


def list_files(where: str) -> list[Path]:
    """The files that a path, folder or glob stands for."""
    given = Path(where).expanduser()
    if given.is_file():
        return [given]
    if given.is_dir():
        found = [path for path in given.rglob("*") if not is_hidden(path.relative_to(given))]
    else:
        found = [Path(name) for name in glob.glob(str(given), recursive=True)]  # noqa: PTH207
    return sorted(path for path in found if path.is_file())


def name_those_left_out(files: list[Path], kept: list[Path], where: str, kind: str) -> None:
    """Warn about the files that are not among `kept`, and so will not be read."""
    if left_out := sorted(path.name for path in set(files) - set(kept)):
        log.warning("Not reading %d %s in %s: %s.", len(left_out), kind, where, list_labels(left_out, 5))


def is_hidden(path: Path) -> bool:
    """Whether a path is hidden, or is litter that Office, Spark or macOS left."""
    litter = ("_SUCCESS", "_temporary", "_delta_log", "__MACOSX")
    return any(part.startswith((".", "~$")) or part in litter for part in path.parts)


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    """The file's suffix in lower case, ignoring a final .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_table(path: Path) -> bool:
    return suffix_of(path) in _FORMATS


def format_of(path: Path) -> str | None:
    """The format that the file's suffix implies: csv, json, parquet, or None."""
    return (_FORMATS | _FORMATS_IF_NAMED).get(suffix_of(path))


def open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    """Open a file for reading bytes, decompressing it if it is a gzip."""
    return gzip.open(path) if is_gzip(path) else path.open("rb")


def open_text(path: Path, encoding: str, newline: str | None = None) -> IO[Any]:
    """Open a file for reading text, decompressing it if it is a gzip."""
    options: dict[str, Any] = {"encoding": codec_of(encoding), "newline": newline}
    return gzip.open(path, "rt", **options) if is_gzip(path) else path.open(**options)


def codec_of(encoding: str) -> str:
    """Python's name for an encoding, such that a byte-order mark is dropped."""
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"There is no encoding '{encoding}'. Give --encoding one such as utf-8, utf-16 or cp1252."
        ) from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
