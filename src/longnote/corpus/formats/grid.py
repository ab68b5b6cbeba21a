"""What CSV files and workbooks share: cells of text under a header, with a title and other litter around them."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from longnote.corpus.formats.faults import UNEVEN_ROW, unreadable
from longnote.corpus.names import letters_of
from longnote.errors import InputError

log = logging.getLogger(__name__)

LINES_TO_THE_HEADER = 100
_MOST_COLUMNS = 100_000
_MARK = "\ufeff"  # in the middle of a file, where several were joined
# What sqlcmd, Management Studio, psql and SQL*Plus print around the rows.
_RULE = re.compile(r"\s*--[-+ ]*")
_FOOTER = re.compile(r"\s*(\(\d+ row(s|\(s\))?( affected)?\)|\d+ rows? selected\.|Completion time: \S+)\s*")
_KIND_OF_CELL = re.compile(
    r"(?P<number>-?\d++(\.\d++)?$)|(?P<date>\d++[-/.]\w++[-/.]\d)|(?P<code>[^\s\d]*+\d\S*+$)"
)


def likeness_to_a_header(cells: Sequence[str], header_names: Collection[str]) -> tuple[int, int]:
    """A header has the most of `header_names`. Without any, it is the first row of several cells."""
    written = [cell for cell in cells if cell.strip()]
    return len(set(map(letters_of, header_names)).intersection(map(letters_of, written))), min(
        len(written), 2
    )


def looks_like(row: Sequence[str], example: Sequence[str]) -> bool:
    """Whether a row has numbers, dates, codes and words in the same columns as one of the table's."""
    pairs = [
        (_kind_of(cell), _kind_of(other))
        for cell, other in zip(row, example, strict=False)
        if cell.strip() and other.strip()
    ]
    is_filled = len(pairs) > max(1, len(example) / 2)
    return is_filled and all(kind == other for kind, other in pairs) and any(kind for kind, _ in pairs)


def _kind_of(cell: str) -> str | None:
    found = _KIND_OF_CELL.match(cell.strip())
    return found.lastgroup if found else None


def check_title(
    path: Path,
    title: Iterable[tuple[int, list[str]]],
    examples: list[list[str]],
    header_names: Collection[str],
) -> None:
    """Refuse to pass over numbered lines above the header that are another header, or look like the `examples`."""
    written = [(line, row) for line, row in title if "".join(row).strip()]
    for line, row in written:
        if likeness_to_a_header(row, header_names)[0] > 1 or any(
            looks_like(row, other) for other in examples
        ):
            cause = "part of a table lies above the header. Put the header first, and each table in a file of its own"
            raise unreadable(path, cause, line)
    if written:
        log.info("Ignoring %d line%s above the header of %s.", len(written), "s" * (len(written) > 1), path)


class Grid(ABC):
    """Turns a file's records into a table."""

    path: Path

    @abstractmethod
    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Each record from the header on, with the line on which it starts."""

    def columns(self) -> list[str]:
        """The column names, made distinct: one that is blank or repeated gets its position."""
        names: dict[str, str] = {}
        for position, name in enumerate(self._header()):
            name = name.strip() or f"column{position}"
            name = f"{name}_{position}" if name.lower() in names else name
            names[name.lower()] = name
        return list(names.values()) or ["column0"]

    def rows(self) -> Iterator[list[str]]:
        """Each row below the header, but for empty rows, repeats of the header, rules and footers."""
        header = self._header()
        width = len(header)
        for line, row in islice(self.records(), 1, None):
            if not row or (not row[0].strip() and not "".join(row).strip()):
                continue
            if (_RULE.fullmatch(row[0]) and _RULE.fullmatch("".join(row))) or (
                _FOOTER.fullmatch(row[0]) and not "".join(row[1:]).strip()
            ):
                continue
            if len(row) != width:
                if len(row) < width or "".join(row[width:]).strip():
                    raise self.fault(UNEVEN_ROW, line)
                del row[width:]
            if row[-1] == header[-1] and row[1:] == header[1:] and row[0].strip(_MARK + '"') == header[0]:
                continue
            yield row

    def fault(self, cause: str, line: int) -> InputError:
        return unreadable(self.path, cause, line)

    def _header(self) -> list[str]:
        line, header = next(self.records(), (0, []))
        if len(header) > _MOST_COLUMNS:
            raise self.fault(f"it has over {_MOST_COLUMNS:,} columns. Give each row a line of its own", line)
        while header and not header[-1].strip():
            header.pop()
        return header
