"""Read the table in an Excel or OpenDocument workbook."""

import json
import logging
import subprocess
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, Self

from longnote.corpus.formats import cells
from longnote.corpus.formats.faults import unreadable
from longnote.corpus.formats.grid import (
    LINES_TO_THE_HEADER,
    Grid,
    check_title,
    likeness_to_a_header,
    looks_like,
)
from longnote.corpus.names import NAMES
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError, list_labels
from longnote.settings import DEFAULT_MEMORY_GB

log = logging.getLogger(__name__)

LONGEST_CELL = 32_767  # in Excel
_LONGEST_REMARK = 200  # a longer cell in a table of patients may be a note
_SHARE_OF_MEMORY = 0.6  # for the library. The rest holds what it has read

_Record = tuple[int, list[str]]


@dataclass(frozen=True)
class _Sheet:
    name: str
    is_hidden: bool
    records: list[_Record]  # from the header on
    title: list[_Record]
    likeness: tuple[int, int]

    @property
    def header(self) -> list[str]:
        return self.records[0][1]


@dataclass(frozen=True)
class Workbook(Grid):
    """The sheets that hold the table: those of --sheet, or the one with the best header and any that continue it."""

    path: Path
    sheets: list[_Sheet]

    @classmethod
    def open(cls, path: Path, header_names: Collection[str], notes: SourceSettings | None = None) -> Self:
        """`notes` has the settings of a workbook of notes, and is None for any other table."""
        sheets = _read_sheets(path, header_names, notes.memory_gb if notes else DEFAULT_MEMORY_GB)
        advice = "Save the right one as a file of its own"
        if notes and notes.sheet:
            chosen = _named_sheets(path, sheets, notes.sheet)
        else:
            advice = "Give --sheet for each sheet that is to be read" if notes else advice
            chosen = _best_sheets(path, sheets, advice)
        if len({tuple(sheet.header) for sheet in chosen}) > 1:
            raise InputError(f"In {path}, the sheets {_names(chosen)} have different columns. {advice}.")
        for sheet in chosen:
            check_title(path, sheet.title, [row for _, row in sheet.records[1:2]], header_names)
        if notes and not notes.allow_incomplete:
            _refuse_cut_cells(path, chosen)
        return cls(path, chosen)

    def records(self) -> Iterator[_Record]:
        for sheet in self.sheets:
            yield from ((number, list(row)) for number, row in sheet.records)


def headers_of(path: Path, header_names: Collection[str], memory_gb: float) -> list[list[str]]:
    """The header of every sheet, hidden or not."""
    return [sheet.header for sheet in _read_sheets(path, header_names, memory_gb)]


def _named_sheets(path: Path, sheets: list[_Sheet], names: Collection[str]) -> list[_Sheet]:
    present = {sheet.name.strip().lower() for sheet in sheets}
    wanted = {name.strip().lower() for name in names}
    if wanted - present:
        raise InputError(
            f"{path} has no sheet {list_labels(sorted(wanted - present))} that holds anything. "
            f"Give --sheet one of these: {_names(sheets)}."
        )
    return [sheet for sheet in sheets if sheet.name.strip().lower() in wanted]


def _best_sheets(path: Path, sheets: list[_Sheet], advice: str) -> list[_Sheet]:
    visible = [sheet for sheet in sheets if not sheet.is_hidden]
    best = max((sheet.likeness for sheet in visible), default=None)
    chosen = [sheet for sheet in visible if sheet.likeness == best]
    others = [sheet for sheet in sheets if sheet.is_hidden or sheet.likeness != best]
    for sheet in others:
        if not chosen or _may_belong(sheet, chosen[0]):
            raise InputError(
                f"In {path}, the {'hidden ' * sheet.is_hidden}sheet {_names([sheet])} may hold rows of the table. "
                f"The sheets are: {_names(sheets)}. {advice}."
            )
    if others:
        log.info("These sheets of %s hold something else, and are not read: %s.", path, _names(others))
    return chosen


def _may_belong(sheet: _Sheet, table: _Sheet) -> bool:
    """Whether a sheet may be more than a cover, a list of codes or a list of patients."""
    known_names = sheet.likeness[0]
    if not known_names:  # it may go on where the other ends
        return any(looks_like(sheet.header, row) for _, row in table.records[1:2])
    if len(sheet.records) == 1:
        return False
    return (
        sheet.header == table.header
        or not table.likeness[0]
        or known_names > max(1, likeness_to_a_header(sheet.header, NAMES["patient_id"])[0])
        or any(len(cell) > _LONGEST_REMARK for _, row in sheet.records for cell in row)
    )


def _refuse_cut_cells(path: Path, sheets: list[_Sheet]) -> None:
    for sheet in sheets:
        cut = [number for number, row in sheet.records if any(map(_is_cut, row))]
        if cut:
            raise InputError(
                f"In {path}, Excel has cut off cells at its limit of {LONGEST_CELL:,} characters, first in row "
                f"{cut[0]} of the sheet {_names([sheet])}. Export the table as CSV or Parquet from its source, "
                "or give --allow-incomplete to read what is left."
            )


def _is_cut(cell: str) -> bool:
    # Excel counts an emoji twice.
    return len(cell) > LONGEST_CELL // 2 and LONGEST_CELL in (len(cell), len(cell.encode("utf-16-le")) // 2)


def _names(sheets: list[_Sheet]) -> str:
    return list_labels(sheet.name for sheet in sheets)


def _read_sheets(path: Path, header_names: Collection[str], memory_gb: float) -> list[_Sheet]:
    command = [sys.executable, "-P", cells.__file__, str(path), str(int(memory_gb * 1e9 * _SHARE_OF_MEMORY))]
    found: list[tuple[dict[str, Any], list[_Record]]] = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as reader:
        for item in (json.loads(line) for line in reader.stdout or () if line.endswith(b"\n")):
            if isinstance(item, dict):
                found.append((item, []))
            elif "".join(item[1]).strip():
                found[-1][1].append(tuple(item))
    if reader.returncode == cells.DAMAGED:
        cause = "it is not a workbook, or is damaged, or has a password. Save it again as .xlsx without one"
        raise unreadable(path, cause)
    if reader.returncode:
        cause = "a sheet is too large. Delete any stray cell far from its table, save it as CSV, or raise --memory-gb"
        raise unreadable(path, cause)
    return [_as_sheet(rows, header_names, **about) for about, rows in found if rows]


def _as_sheet(rows: list[_Record], header_names: Collection[str], name: str, is_hidden: bool) -> _Sheet:
    likeness = [likeness_to_a_header(row, header_names) for _, row in rows[:LINES_TO_THE_HEADER]]
    header = likeness.index(max(likeness))
    filled = [any(column) for column in zip(*(row for _, row in rows[header:]), strict=True)]
    records = [(number, list(compress(row, filled))) for number, row in rows]
    return _Sheet(name, is_hidden, records[header:], records[:header], likeness[header])
