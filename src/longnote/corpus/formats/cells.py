"""Print a workbook's cells as JSON lines: an object for each sheet, then the number and text of each of its rows.

This runs as a process of its own, with limited memory. The library fills the whole rectangle up to a sheet's last
cell, however empty it is, and ends the process when it cannot.
"""

import json
import sys
from contextlib import suppress

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

DAMAGED = 3  # an exit status
_FIRST_ROUNDED = 10**15  # by Excel


def main(path: str, most_bytes: int) -> None:
    with suppress(ImportError, ValueError):  # not every system has these limits, and a lower one may be set
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold the notes
        resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))
    try:
        with CalamineWorkbook.from_path(path) as book:
            for about in book.sheets_metadata:
                if about.typ == SheetTypeEnum.WorkSheet:
                    _print({"name": about.name, "is_hidden": about.visible != SheetVisibleEnum.Visible})
                    _print_rows(book, about.name)
    except CalamineError as error:
        sys.exit(1 if "limit exceeded" in str(error) else DAMAGED)


def _print_rows(book: CalamineWorkbook, name: str) -> None:
    sheet = book.get_sheet_by_name(name)
    for number, row in enumerate(sheet.iter_rows() if sheet.height else [], 1):
        if row.count("") < len(row):
            _print([number, list(map(_as_text, row))])


def _print(value: object) -> None:
    sys.stdout.write(json.dumps(value) + "\n")


def _as_text(cell: object) -> str:
    if isinstance(cell, int | float) and abs(cell) >= _FIRST_ROUNDED:
        return f"{cell:.5E}"  # its last digits are lost, so it must not pass for an id
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
