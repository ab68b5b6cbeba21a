"""What CSV files and workbooks share: cells of text under a header, with a title and other litter around them."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from longnote.corpus.faults import UNEVEN_ROW, unreadable
from longnote.corpus.names import letters_of
from longnote.errors import InputError

log = logging.getLogger(__name__)

LINES_TO_THE_HEADER = 100
_MARK = "\ufeff"  # in the middle of a file, where several were joined
# What sqlcmd, Management Studio, psql and SQL*Plus print around the rows.
_RULE = re.compile(r"\s*--[-+ ]*")
_FOOTER = re.compile(r"\s*(\(\d+ row(s|\(s\))?( affected)?\)|\d+ rows? selected\.|Completion time: \S+)\s*")


def likeness_to_a_header(cells: Sequence[str], header_names: Collection[str]) -> tuple[int, int]:
    """A header has the most of `header_names`. Without any, it is the first row of several cells."""
    written = [cell for cell in cells if cell.strip()]
    return len(set(map(letters_of, header_names)).intersection(map(letters_of, written))), min(
        len(written), 2
    )


def mention_title(lines: int, path: Path) -> None:
    if lines:
        log.warning("Ignoring %d line%s above the header of %s.", lines, "s" * (lines > 1), path)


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
        _, header = next(self.records(), (0, []))
        while header and not header[-1].strip():
            header.pop()
        return header
