"""Read CSV and TSV as people save them: with any separator or line ends, a title, and empty rows.

Python's reader does the parsing. DuckDB's refuses mixed line ends, or drops characters if told to accept them.
"""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, Self

from longnote.corpus.formats.faults import (
    LONG_ROW,
    LONGEST_ROW_BYTES,
    cause_of,
    explaining_faults,
    unreadable,
)
from longnote.corpus.formats.files import open_text
from longnote.corpus.formats.grid import LINES_TO_THE_HEADER, Grid, check_title, likeness_to_a_header
from longnote.errors import InputError

_SEPARATORS = ",\t;|"
_LONGEST_HEADER = 100_000
_LINES_OF_A_ROW = 200  # that are searched for the cause of a fault


@dataclass(frozen=True)
class DelimitedFile(Grid):
    """A CSV or TSV file, with the separator and the header line that were detected in it."""

    path: Path
    encoding: str
    quotes: str
    title_lines: int
    separator: str
    has_blank_after_separator: bool

    @classmethod
    def open(cls, path: Path, encoding: str, quotes: str, header_names: Collection[str]) -> Self:
        """Detect the header and its separator."""
        csv.field_size_limit(LONGEST_ROW_BYTES)
        with open_text(path, encoding, newline="") as file:
            start = islice(_lines_of(file, path), LINES_TO_THE_HEADER)
            lines = [line[:_LONGEST_HEADER] for line in start] or [""]
        header = max(
            lines, key=lambda line: likeness_to_a_header(_split(line, header_names)[1], header_names)
        )
        title_lines = lines.index(header)
        separator, fields = _split(header, header_names)
        rows = [next(csv.reader([line], delimiter=separator)) for line in lines[: title_lines + 2]]
        check_title(path, enumerate(rows[:title_lines], 1), rows[title_lines + 1 :], header_names)
        is_spaced = header.count(separator + " ") >= len(fields) - 1 > 0 and separator != "\t"
        return cls(path, encoding, quotes, title_lines, separator, is_spaced)

    def records(self) -> Iterator[tuple[int, list[str]]]:
        options: dict[str, Any] = {
            "delimiter": self.separator,
            "quoting": csv.QUOTE_NONE if self.quotes == "none" else csv.QUOTE_MINIMAL,
            "skipinitialspace": self.has_blank_after_separator,
        }
        may_be_unquoted = self.separator == "\t" and self.quotes == "auto"
        width = 0
        row_length = 0

        def measured(text: str) -> str:
            nonlocal row_length
            row_length += len(text)
            if row_length > LONGEST_ROW_BYTES:
                raise self.fault(LONG_ROW, line)
            return text

        with explaining_faults(self.path), open_text(self.path, self.encoding, newline="") as file:
            lines = map(measured, islice(_lines_of(file, self.path), self.title_lines, None))
            reader = csv.reader(
                _doubling_quotes(lines) if self.quotes == "backslash" else lines, strict=True, **options
            )
            line = first = self.title_lines + 1
            try:
                for record in reader:
                    row_length = 0
                    width = width or len(record)
                    if may_be_unquoted and any(_holds_rows(field, width) for field in record):
                        raise InputError(
                            f"In {self.path}, a quote on line {line} seems to swallow the rows after it. "
                            "Give --quotes none if quotes are plain text there, or --quotes csv if they enclose fields."
                        )
                    yield line, record
                    line = first + reader.line_num
            except csv.Error as error:
                raise self.fault(cause_of(str(error)), line) from None

    def fault(self, cause: str, line: int) -> InputError:
        with open_text(self.path, self.encoding, newline="") as file:
            nearby = islice(_lines_of(file, self.path), line - 1, line + _LINES_OF_A_ROW)
            if self.quotes != "backslash" and any('\\"' in text for text in nearby):
                cause = 'a quote is written as \\", as Spark and MySQL do. Give --quotes backslash'
        return super().fault(cause, line)


def _lines_of(file: IO[str], path: Path) -> Iterator[str]:
    """Iterating over the file would hold a line of any length."""
    for number, line in enumerate(iter(partial(file.readline, LONGEST_ROW_BYTES + 1), ""), 1):
        if len(line) > LONGEST_ROW_BYTES:
            raise unreadable(path, LONG_ROW, number)
        yield line


def _doubling_quotes(lines: Iterator[str]) -> Iterator[str]:
    """Rewrite Spark's escapes as standard CSV. The reader's `escapechar` would drop every other backslash."""
    is_quoted = False

    def rewrite(found: re.Match[str]) -> str:
        nonlocal is_quoted
        is_quoted ^= found[0] == '"'
        return {'\\"': '""', "\\\\": "\\"}.get(found[0], '"') if is_quoted else found[0]

    return (re.sub(r'\\["\\]|"', rewrite, line) for line in lines)


def _split(line: str, names: Collection[str]) -> tuple[str, list[str]]:
    """The separator that sets most of the names apart, or else gives the most fields; and those fields."""
    splits = [(mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True))) for mark in _SEPARATORS]
    return max(splits, key=lambda split: (likeness_to_a_header(split[1], names)[0], len(split[1])))


def _holds_rows(field: str, columns: int) -> bool:
    return "\t" in field and field.count("\t") == field.count("\n") * (columns - 1)
