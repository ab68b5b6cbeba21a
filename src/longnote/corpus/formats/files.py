"""List the user's files, tell their formats, and open them."""

import codecs
import glob
import gzip
import io
import logging
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from longnote.errors import InputError, list_labels
from longnote.io.characters import REPLACE_SURROGATES

log = logging.getLogger(__name__)

_FORMATS = {".csv": "csv", ".tsv": "csv", ".jsonl": "json", ".ndjson": "json", ".parquet": "parquet"}
# Beside other tables, a workbook is usually their description, so it is a table only where there is no other.
_WORKBOOKS = dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook")
# Among other files these are notes, manifests and licences, so only one that is named is a table.
_FORMATS_IF_NAMED = {".txt": "csv", ".json": "json"}
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}

SUFFIXES = ", ".join(_FORMATS) + " or .xlsx"

_SAS = "a SAS file. Export it as CSV, or convert it with pandas.read_sas(FILE, encoding='latin-1').to_parquet(NEW)"
_UNREAD = {
    **dict.fromkeys((".sas7bdat", ".xpt"), _SAS),
    **dict.fromkeys(
        (".zip", ".7z", ".rar", ".tar", ".tgz", ".bz2", ".xz"),
        "an archive. Unpack it, and give what it holds",
    ),
    ".pdf": "a PDF. Extract its text first, as with pdftotext or OCR, into a .txt file in a folder for its patient",
    **dict.fromkeys((".doc", ".docx"), "a Word document. Save it as a .txt file in a folder for its patient"),
}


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
    """Name the files that are not among `kept`, and so will not be read."""
    if left_out := sorted(path.name for path in set(files) - set(kept)):
        log.info("Not reading %d %s in %s: %s.", len(left_out), kind, where, list_labels(left_out, 5))


def is_hidden(path: Path) -> bool:
    """Whether a path is hidden, or is litter that Office, Spark or macOS left."""
    litter = ("_SUCCESS", "_temporary", "_delta_log", "__MACOSX")
    return any(part.startswith((".", "~$")) or part in litter for part in path.parts)


def compression_of(path: Path) -> str | None:
    return _COMPRESSIONS.get(path.suffix.lower())


def suffix_of(path: Path) -> str:
    """The file's suffix in lower case, ignoring that of a compression."""
    return Path(path.stem if compression_of(path) else path.name).suffix.lower()


def bare_name(path: Path) -> Path:
    """The path without its suffix and that of a compression, which is the same for one file in two formats."""
    return (path.with_suffix("") if compression_of(path) else path).with_suffix("")


def tables_in_archive(path: Path) -> list[Path]:
    """The tables that a file would unpack into, as far as its name or its index tells."""
    names = [path.stem] if path.suffix.lower() in (".bz2", ".xz", ".7z") else []
    if path.suffix.lower() == ".zip":
        with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    return [name for name in map(Path, names) if suffix_of(name) in _FORMATS and not is_hidden(name)]


def tables_in_folder(files: list[Path]) -> list[Path]:
    """Those of a folder's files whose suffix makes them tables."""
    tables = [path for path in files if suffix_of(path) in _FORMATS]
    return tables or [path for path in files if suffix_of(path) in _WORKBOOKS]


def format_of(path: Path) -> str | None:
    """The format that the file's suffix implies: csv, json, parquet, workbook, or None."""
    return (_FORMATS | _WORKBOOKS | _FORMATS_IF_NAMED).get(suffix_of(path))


def refuse_unread_formats(files: list[Path]) -> None:
    """Say how to convert the first file that is in a well-known format which longnote does not read."""
    for path in files:
        if what := _UNREAD.get(suffix_of(path)):
            raise InputError(f"Cannot read {path}: it is {what}.")


def open_bytes(path: Path) -> Any:
    """Open a file for reading bytes, decompressing it if its name says so."""
    match compression_of(path):
        case "gzip":
            return gzip.open(path)
        case "zstd":
            return io.BufferedReader(pa.input_stream(path, "zstd"))
    return path.open("rb")


def open_text(path: Path, encoding: str, newline: str | None = None) -> IO[str]:
    """Open a file for reading text, decompressing it if its name says so."""
    codec = codec_of(encoding)
    return io.TextIOWrapper(open_bytes(path), codec, REPLACE_SURROGATES, newline)


def codec_of(encoding: str) -> str:
    """Python's name for an encoding, such that a byte-order mark is dropped."""
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"There is no encoding '{encoding}'. Give --encoding one such as utf-8, utf-16 or cp1252."
        ) from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
