"""Read CSV and TSV as people save them: with any separator or line ends, a title, and empty rows.

Python's reader does the parsing. DuckDB's refuses mixed line ends, or drops characters if told to accept them.
"""

import csv
import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

from longnote.corpus.columns import key_of
from longnote.corpus.faults import LONGEST_ROW_BYTES, UNEVEN_ROW, cause_of, explaining_faults, unreadable
from longnote.corpus.files import open_text
from longnote.errors import InputError

log = logging.getLogger(__name__)

_SEPARATORS = ",\t;|"
_LINES_TO_THE_HEADER = 100
_LONGEST_HEADER = 100_000
_MARK = "\ufeff"  # in the middle of a file, where several were joined


@dataclass(frozen=True)
class DelimitedFile:
    """A CSV or TSV file, with the separator and the header line that were detected in it."""

    path: Path
    encoding: str
    quotes: str
    title_lines: int
    separator: str
    has_blank_after_separator: bool

    @classmethod
    def open(cls, path: Path, encoding: str, quotes: str, header_names: Collection[str]) -> Self:
        """Detect the header: the first line with one of `header_names`, or the first with several fields."""
        csv.field_size_limit(LONGEST_ROW_BYTES)
        with open_text(path, encoding, newline="") as file:
            lines = [line[:_LONGEST_HEADER] for line in islice(file, _LINES_TO_THE_HEADER)] or [""]
        names = set(map(key_of, header_names))

        def likeness_to_a_header(line: str) -> tuple[bool, int]:
            fields = [field for field in _split(line, names)[1] if field.strip()]
            return not names.isdisjoint(map(key_of, fields)), min(len(fields), 2)

        header = max(lines, key=likeness_to_a_header)
        title, (separator, fields) = lines[: lines.index(header)], _split(header, names)
        if written := sum(bool(line.strip(_SEPARATORS + " \r\n")) for line in title):
            log.warning("Ignoring %d line%s above the header of %s.", written, "s" * (written > 1), path)
        is_spaced = header.count(separator + " ") >= len(fields) - 1 > 0 and separator != "\t"
        return cls(path, encoding, quotes, len(title), separator, is_spaced)

    def columns(self) -> list[str]:
        """The column names, made distinct: one that is blank or repeated gets its position."""
        names: dict[str, str] = {}
        for position, name in enumerate(self._header()):
            name = name.strip() or f"column{position}"
            name = f"{name}_{position}" if name.lower() in names else name
            names[name.lower()] = name
        return list(names.values()) or ["column0"]

    def rows(self) -> Iterator[list[str]]:
        """Each row below the header, but for empty rows and repeats of the header."""
        header = self._header()
        width = len(header)
        may_be_unquoted = self.separator == "\t" and self.quotes == "auto"
        for line, row in islice(self._records(), 1, None):
            if not row or (not row[0].strip() and not "".join(row).strip()):
                continue
            if len(row) != width:
                if len(row) < width or "".join(row[width:]).strip():
                    raise unreadable(self.path, UNEVEN_ROW, line)
                del row[width:]
            if row[-1] == header[-1] and row[1:] == header[1:] and row[0].strip(_MARK + '"') == header[0]:
                continue
            if may_be_unquoted and any(_holds_rows(field, width) for field in row):
                raise InputError(
                    f"In {self.path}, a quote on line {line} seems to swallow the rows after it. "
                    "Give --quotes none if quotes are plain text there, or --quotes csv if they enclose fields."
                )
            yield row

    def _header(self) -> list[str]:
        _, header = next(self._records(), (0, []))
        while header and not header[-1].strip():
            header.pop()
        return header

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each record from the header on, with the line on which it starts."""
        options: dict[str, Any] = {
            "delimiter": self.separator,
            "quoting": csv.QUOTE_NONE if self.quotes == "none" else csv.QUOTE_MINIMAL,
            "skipinitialspace": self.has_blank_after_separator,
        }
        with explaining_faults(self.path), open_text(self.path, self.encoding, newline="") as file:
            reader = csv.reader(islice(file, self.title_lines, None), strict=True, **options)
            line = first = self.title_lines + 1
            try:
                for record in reader:
                    yield line, record
                    line = first + reader.line_num
            except csv.Error as error:
                raise unreadable(self.path, cause_of(str(error)), line) from None


def _split(line: str, names: set[str]) -> tuple[str, list[str]]:
    """The separator that sets one of the names apart, or else gives the most fields; and those fields."""
    splits = [(mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True))) for mark in _SEPARATORS]
    return max(splits, key=lambda split: (not names.isdisjoint(map(key_of, split[1])), len(split[1])))


def _holds_rows(field: str, columns: int) -> bool:
    return "\t" in field and field.count("\t") == field.count("\n") * (columns - 1)
