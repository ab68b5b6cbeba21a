"""A workbook gives all of its notes, or says which it would lose."""

import zipfile
from datetime import datetime

import openpyxl
import pytest

import longnote

HEADER = ["note_id", "patient_id", "text"]
NOTES = [HEADER, [1, 7, "a"]]


@pytest.fixture
def workbook(tmp_path):
    def save(hidden=(), stray=None, **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
            if stray:
                sheet[stray] = " "
        book.save(tmp_path / "n.xlsx")
        return tmp_path / "n.xlsx"

    return save


def test_a_hidden_sheet_of_notes_is_read_or_left_out_only_when_asked(ingest, workbook):
    book = workbook(Notes=NOTES, Old=[HEADER, [2, 8, "b"]], hidden=["Old"])
    with pytest.raises(longnote.InputError, match=r"hidden sheet Old .* sheet="):
        ingest(book)
    with pytest.raises(longnote.InputError, match="one of these: Notes, Old"):
        ingest(book, sheet="New")
    assert list(ingest(book, sheet="Notes")) == ["1"]
    assert sorted(ingest(book, sheet=["notes", "old"])) == ["1", "2"]


@pytest.mark.parametrize(
    "other",
    [[[2, 8, "the table goes on"]], [["MRN", "Remarks"], [8, "word " * 50]]],
    ids=["no header", "unknown name"],
)
def test_another_sheet_that_may_hold_notes_is_refused(ingest, workbook, other):
    with pytest.raises(longnote.InputError, match=r"sheet Other .* sheet="):
        ingest(workbook(Notes=NOTES, Other=other))


def test_hidden_lists_need_no_flag(ingest, workbook):
    lists = {"Wards": [["code", "ward"], [4, "Oncology"]], "Patients": [["MRN", "ward"], [7, 4]]}
    assert list(ingest(workbook(Notes=NOTES, **lists, hidden=lists))) == ["1"]


@pytest.mark.parametrize("text", ["a" * 32_767, "\U0001f600" + "a" * 32_765], ids=["plain", "emoji"])
def test_a_cut_cell_is_read_only_when_allowed(ingest, workbook, text):
    book = workbook(Notes=[[], HEADER, [], [1, 7, text]])
    with pytest.raises(longnote.InputError, match=r"row 4 of the sheet Notes.*allow_incomplete=True"):
        ingest(book)
    assert ingest(book, allow_incomplete=True)["1"]["text"] == text


def test_a_stray_cell_is_passed_over_while_memory_allows(ingest, workbook):
    assert list(ingest(workbook(Notes=NOTES, stray="Z20000"))) == ["1"]
    for far in ("CA1048576", "XFD1048576"):
        with pytest.raises(longnote.InputError, match="stray cell"):
            ingest(workbook(Notes=NOTES, stray=far))


def test_an_opendocument_sheet_gives_its_numbers_times_and_paragraphs(ingest, tmp_path):
    words = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    header = "".join(map(words.format, ["patient_id", "charttime", "text"]))
    row = (
        '<table:table-cell office:value-type="float" office:value="7"/>'
        '<table:table-cell office:value-type="date" office:date-value="2021-03-25T14:30:00"/>'
    ) + words.format("a</text:p><text:p>b")
    rows = "".join(f"<table:table-row>{cells}</table:table-row>" for cells in (header, row))
    with zipfile.ZipFile(tmp_path / "n.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Notes">{rows}</table:table>')
    [note] = ingest(tmp_path / "n.ods").values()
    assert (note["patient_id"], note["charttime"]) == ("7", datetime(2021, 3, 25, 14, 30))
    assert note["text"] == "a\nb"
