"""Read the table in an Excel or OpenDocument workbook."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path
from typing import Self

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from longnote.corpus.faults import unreadable
from longnote.corpus.grid import LINES_TO_THE_HEADER, Grid, likeness_to_a_header, mention_title
from longnote.errors import InputError, list_labels

log = logging.getLogger(__name__)

_LONGEST_CELL, _FIRST_ROUNDED = 32_767, 10**15  # Excel's limits


@dataclass(frozen=True)
class _Sheet:
    name: str
    records: list[list[str]]  # from the header on
    title: list[list[str]]
    likeness: tuple[int, int]


@dataclass(frozen=True)
class Workbook(Grid):
    """The sheets that hold the table: the one with the best header, and any that continue it."""

    path: Path
    sheets: list[_Sheet]

    @classmethod
    def open(cls, path: Path, header_names: Collection[str]) -> Self:
        sheets = list(_sheets_of(path, header_names))
        best = max((sheet.likeness for sheet in sheets), default=None)
        chosen = [sheet for sheet in sheets if sheet.likeness == best]
        if len({tuple(sheet.records[0]) for sheet in chosen}) > 1:
            raise InputError(
                f"In {path}, the sheets {list_labels(sheet.name for sheet in chosen)} have different columns, "
                "and any of them could be meant. Save the right one as a file of its own."
            )
        if others := [sheet.name for sheet in sheets if sheet.likeness != best]:
            log.warning("Not reading these sheets of %s: %s.", path, list_labels(others, 5))
        mention_title(sum(any(row) for sheet in chosen for row in sheet.title), path)
        if cut := sum(
            len(cell) == _LONGEST_CELL for sheet in chosen for row in sheet.records for cell in row
        ):
            log.warning(
                f"In {path}, {cut:,} cells are as long as Excel allows, so their ends were probably cut off. "
                "Export the table as CSV or Parquet from its source."
            )
        return cls(path, chosen)

    def records(self) -> Iterator[tuple[int, list[str]]]:
        for sheet in self.sheets:
            yield from enumerate(map(list, sheet.records), len(sheet.title) + 1)


def _sheets_of(path: Path, header_names: Collection[str]) -> Iterator[_Sheet]:
    try:
        with CalamineWorkbook.from_path(path) as book:
            for about in book.sheets_metadata:
                if (about.typ, about.visible) != (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible):
                    continue
                cells = book.get_sheet_by_name(about.name).to_python(skip_empty_area=False)
                if rows := [list(map(_as_text, row)) for row in cells]:
                    likeness = [
                        likeness_to_a_header(row, header_names) for row in islice(rows, LINES_TO_THE_HEADER)
                    ]
                    header = likeness.index(max(likeness))
                    filled = [any(cells) for cells in zip(*rows[header:], strict=True)]
                    records = [list(compress(row, filled)) for row in rows[header:]]
                    yield _Sheet(about.name, records, rows[:header], likeness[header])
    except CalamineError:
        cause = "it is not a workbook, or is damaged, or has a password. Save it again as .xlsx without one"
        raise unreadable(path, cause) from None


def _as_text(cell: object) -> str:
    if isinstance(cell, int | float) and abs(cell) >= _FIRST_ROUNDED:
        return f"{cell:.5E}"  # its last digits are lost, so it must not pass for an id
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
