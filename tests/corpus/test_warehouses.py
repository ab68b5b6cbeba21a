"""Tables as hospitals' databases and spreadsheets write them."""

import json
import random
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import longnote
from longnote.corpus.examples.table import read_examples
from longnote.corpus.ingest import repeats
from longnote.corpus.settings import SourceSettings
from longnote.io.database import open_database
from longnote.io.storage import Location
from tests.support.files import read_rows, write

HEADER = "note_id,patient_id,text\n"
RTF = r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}}{\colortbl;\red0;}\f0 38\'b0C.\par \u-10179?\u-8704?}"


@pytest.fixture
def table(tmp_path):
    return lambda content, name="n.csv": write(tmp_path / "in", {name: content}) / name


@pytest.fixture
def said(cli, tmp_path):
    def run(notes, *flags):
        result = cli("ingest", notes, "--out", tmp_path / "out", *flags)
        return result.code, " ".join(result.err.split())

    return run


def texts_of(notes):
    return {key: note["text"] for key, note in notes.items()}


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    path.parent.mkdir(exist_ok=True)
    book.save(path)
    return path


def test_common_names_are_known_and_reported_with_what_is_left_out(table, ingest, said):
    notes = table("MRN,12345\nDocumentID,Pat ID,MRN,NoteDate,ADMIT_DTTM,Birth Date,Note Type,NOTE_TEXT\n"
                  "d,Z1,007,2021-03-25 14:30,2021-03-01,1950-01-01,Consult,a\n")  # fmt: skip
    note = ingest(notes)["d"]
    assert (note["patient_id"], note["charttime"], note["category"]) == (
        "Z1",
        datetime(2021, 3, 25, 14, 30),
        "Consult",
    )
    _, message = said(notes)
    assert "patient_id (from Pat ID), charttime (from NoteDate)" in message
    assert "Left out: MRN, ADMIT_DTTM, Birth Date." in message


def test_one_error_names_every_missing_column(table, said):
    code, message = said(table("who,what\n1,a\n"), "--line-column", "piece", "--keep-column", "ward")
    assert code == 2
    assert all(
        f"no column '{name}'" in message for name in ("patient_id", "text", "piece", "note_id", "ward")
    )


def test_lines_are_joined_as_they_are_in_any_order_files_and_batches(ingest, tmp_path, monkeypatch):
    rng, rows, expected = random.Random(0), [], {}
    for note in map(str, range(40)):
        pieces = ["a", *rng.choices(["no ", " ", "", "pneu", "monia.\n", "NA"], k=rng.randrange(13))]
        rows += [(note, "p", line, f"2021-01-{line:02}", piece) for line, piece in enumerate(pieces, 1)]
        expected[note] = ("".join(pieces), len(pieces))
    rows += [("rtf", "p", 1, "2021-01-01", RTF[:30]), ("rtf", None, 2, None, RTF[30:])]
    rng.shuffle(rows)
    frame = pd.DataFrame(rows, columns=["note_id", "patient_id", "LINE", "storetime", "text"])
    folder = write(tmp_path / "in", {f"{i}.csv": frame[i::2].to_csv(index=False) for i in range(2)})
    monkeypatch.setattr(repeats, "_BYTES_BESIDE_THE_TEXT", 10**6)
    found = {
        key: (n["text"], n["available_time"].day) for key, n in ingest(folder, line_column="line").items()
    }
    assert found == expected | {"rtf": ("38°C.\n😀", 1)}


@pytest.mark.parametrize(
    ("rows", "flags", "code", "words"),
    [
        ("1,p,1,a\n1,p,2,b\n", "", 2, "give --line-column LINE. "),
        (",p,1,a\n,p,2,b\n", "", 2, "give --line-column LINE. "),
        ("1,p,1,a\n2,p,2,b\n", "", 0, "Read 2 notes"),
        (",p,1,a\n,p,2,b\n", "--line-column none", 0, "Read 2 notes"),
        ("1,p,1,a\n1,q,2,b\n", "--line-column LINE", 2, "belong to several patients"),
        ("1,p,1,a\n1,p,1,b\n", "--line-column LINE", 2, "give --version-column"),
        ("1,p,x,a\n", "--line-column LINE", 2, "'LINE' is not a number"),
        ("1,p,1,a\n1,p,3,b\n", "--line-column LINE", 2, "gaps in their line numbers"),
        ("1,p,1,a\n1,p,3,b\n", "--line-column LINE --allow-incomplete", 0, "Read 1 notes"),
        ("1,p,1,a\n1,p,1,b\n", "--version-column LINE", 2, "Duplicate note ids"),
    ],
)
def test_lines_and_versions_that_do_not_make_one_note_are_explained(table, said, rows, flags, code, words):
    status, message = said(table("note_id,patient_id,LINE,text\n" + rows), *flags.split())
    assert (status, words in message) == (code, True)


@pytest.mark.parametrize(("old", "new"), [("9", "10"), ("2021-01-02", "2021-01-02 09:00"), ("", "0")])
def test_only_the_lines_of_the_highest_version_are_joined(table, ingest, old, new):
    rows = f"1,p,{new},1,new \n1,p,{old},1,old \n1,p,{old},3,tail\n1,p,{new},2,text\n2,p,{old},1,alone\n"
    notes = ingest(table("note_id,patient_id,v,line,text\n" + rows), version_column="v", line_column="line")
    assert texts_of(notes) == {"1": "new text", "2": "alone"}


def test_a_document_becomes_its_text_and_a_plain_note_stays(ingest):
    plain = ["<5 mm, >2 cm", "<name> is well </b>", "<p 0.05 in trials", "see {\\rtf1}"]
    documents = {
        RTF: "38°C.\n😀",
        "\n<!DOCTYPE html><html><style>p {}</style><p>BP &lt; 90</p></html>": "BP < 90",
        '<div class="a">one<br>two</div>': "one\ntwo",
    }
    frame = pd.DataFrame({"patient_id": "p", "text": [*plain, *documents]})
    as_written, as_text = ingest(frame, keep_markup=True), ingest(frame)
    found = {
        as_written[key]["text"]: note["text"] for key, note in as_text.items()
    }  # so the ids are the same
    assert found == {text: text for text in plain} | documents


@pytest.mark.parametrize(
    "content",
    [
        HEADER
        + "-------,--,----\r\n1,p,--\r\n\r\n(1 rows affected)\r\n\r\nCompletion time: 2021-03-25T14:30:00+01:00",
        "note_id | patient_id |text\n--------+------+---\n1 | p |--\n(1 row)\n",
    ],
)
def test_what_a_database_client_prints_around_the_rows_is_no_note(table, ingest, skipped, content):
    assert (texts_of(ingest(table(content))), skipped()) == ({"1": "--"}, {})


def test_sparks_quotes_keep_every_other_backslash(table, ingest, said):
    notes = table(HEADER + '1,p,"said \\"no\\",\nC:\\x \\\\"\n2,p,C:\\\\y\\\n3,p,""\n')
    assert said(notes)[1].endswith("Give --quotes backslash.")
    assert texts_of(ingest(notes, quotes="backslash")) == {"1": 'said "no",\nC:\\x \\', "2": "C:\\\\y\\"}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("30:00.0", "as Excel shows a time"),
        ("########", "as Excel shows a date"),
        ("22364.60", "count of days"),
        ("1616682600", "a count and not a date"),
        ("14:30", "without a date"),
        ("unknown", "--null"),
        ("25/03/21", "Give its pattern"),
    ],
)
def test_a_pattern_is_advised_only_where_one_helps(table, said, value, words):
    code, message = said(table(f"patient_id,charttime,text\np,{value},a\n"))
    assert (code, words in message, "Give its pattern" in message) == (2, True, "pattern" in words)


def test_a_fraction_of_a_second_may_have_nine_digits(table, ingest):
    notes = table("note_id,patient_id,charttime,text\n1,p,25-MAR-21 02.30.00.500000000 PM,a\n")
    found = ingest(notes, date_format="%d-%b-%y %I.%M.%S.%f %p")["1"]["charttime"]
    assert found == datetime(2021, 3, 25, 14, 30, 0, 500_000)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("n.csv", 'MRN;text\n"1,23457E+11";a\n', "'MRN' is an id that Excel"),
        ("n.sas7bdat", "x", "SAS"),
        ("n.zip", "x", "Unpack it"),
        ("n.pdf", "x", "Extract its text"),
        ("n.xlsx", HEADER, "not a workbook"),
        ("n.csv.zst", pa.compress((HEADER * 99).encode(), "zstd", asbytes=True)[:-4], "cut short"),
        ("n.jsonl", '{"patient_id": 1, "text": "a"}\n\n\nconfided\n{}\n', "near line 4"),
    ],
)
@pytest.mark.parametrize("as_folder", [False, True])
def test_a_refusal_names_the_real_cause(table, said, name, content, words, as_folder):
    code, message = said(table(content, name).parent if as_folder else table(content, name))
    assert (code, words in message, "confided" in message) == (2, True, False)


@pytest.mark.parametrize(
    ("name", "content"),
    [("n.csv.zst", HEADER + "1,p,é\n"), ("n.jsonl.zst", '{"note_id":1,"patient_id":"p","text":"é"}')],
)
def test_zstandard(table, ingest, name, content):
    assert texts_of(ingest(table(pa.compress(content.encode(), "zstd", asbytes=True), name))) == {"1": "é"}


def test_a_delta_table_is_read_only_while_no_row_was_removed(ingest, tmp_path):
    def commit(number, action):
        return {f"_delta_log/{number:020}.json": json.dumps({action: {"path": "day=1/a.parquet"}})}

    rows = {"day=1/a.parquet": [{"note_id": "1", "patient_id": "p", "text": "a"}]}
    folder = write(tmp_path / "delta", rows | commit(0, "add"))
    assert list(ingest(folder)) == ["1"]
    for where in (write(folder, commit(1, "remove")), folder / "*/*.parquet"):
        with pytest.raises(longnote.InputError, match="_delta_log may delete rows"):
            ingest(where)


def test_a_workbook_with_a_cover_a_title_typed_cells_and_a_second_page(ingest, said, tmp_path):
    header, when = [None, "Note ID", "MRN", "Note Date", "Note Text"], datetime(2021, 3, 25, 14, 30)
    book = save_workbook(
        tmp_path / "in/n.xlsx",
        About=[["Exported", when]],
        Patients=[["MRN", "Ward"], ["007", "4"]],
        Notes=[
            ["Notes of March"],
            [],
            header,
            [None, 1, "007", when, "one_x000D_\ntwo"],
            [],
            [None, 2, 123456789012, None, 5],
        ],
        More=[header, [None, 3, 8, when.date(), "a" * 32_766]],
    )
    assert {
        key: (n["patient_id"], n["available_time"], n["text"][:8]) for key, n in ingest(book.parent).items()
    } == {
        "1": ("007", when, "one\r\ntwo"),
        "2": ("123456789012", None, "5"),
        "3": ("8", datetime(2021, 3, 25, 23, 59, 59), "a" * 8),
    }
    assert all(words in said(book)[1] for words in ("sheets of", "About, Patients."))
    assert list(ingest(write(book.parent, {"n.csv": HEADER + "9,p,a\n"}), out="csv")) == ["9"]


def test_labels_gain_the_same(tmp_path, table):
    def read(file, **options):
        with open_database(Location.parse(tmp_path)) as database:
            return read_examples(database, str(file), SourceSettings(**options))[
                ["patient_id", "died"]
            ].values.tolist()

    assert read(save_workbook(tmp_path / "a.xlsx", Labels=[["PatientID", "died"], [7, 1]])) == [["7", "1"]]
    assert read(table("MRN,died\n---,----\n7,1\n?,?\n(2 rows affected)\n"), null="?") == [["7", "1"]]
    with pytest.raises(longnote.InputError, match="has rounded"):
        read(save_workbook(tmp_path / "b.xlsx", Labels=[["MRN", "died"], [1234567890123456789, 1]]))


def test_kept_columns_survive_append_and_erase(table, ingest, said, tmp_path):
    def kept():
        return {
            row["note_id"]: (row["Ward No"], row["id"]) for row in read_rows(tmp_path / "out/corpus/notes")
        }

    ingest(table(HEADER + "0,p,a\n"))
    ingest(
        table("note_id,patient_id,text,ward no,id\n1,p,b,04,x\n2,q,c,5,y\n"),
        append=True,
        keep_column=["Ward No", "id"],
    )
    ingest(
        table([{"note_id": "3", "patient_id": "p", "text": RTF, "WARD_NO": 6.0}], "n.parquet"),
        append=True,
        keep_markup=True,
    )
    longnote.erase(patient="q", out=tmp_path / "out", confirm=True)
    assert kept() == {"0": (None, None), "1": ("04", "x"), "3": ("6", None)}
    assert "its own use for the name 'Text'" in said(table(HEADER + "9,r,d\n"), "--keep-column", "Text")[1]


def test_dropping_old_versions_leaves_row_ids_that_a_checkpoint_keeps(tmp_path):
    """Notes are matched to their ids by row id, and DuckDB renumbers rows around those that were deleted."""
    unused = ", ".join(
        f"'' AS {name}"
        for name in ("line", "patient_id", "encounter_id", "charttime", "storetime", "text_hash", "reason")
    )
    with open_database(Location.parse(tmp_path)) as database:
        database.execute(f"""
            CREATE MACRO version_number(value) AS value::DOUBLE;
            CREATE TABLE raw AS SELECT range // 3 AS note_id, range % 3 AS version, {unused} FROM range(900000);
            CHECKPOINT
        """)
        assert repeats.keep_last_versions(database) == 600_000
        database.execute("CREATE TABLE ids AS SELECT rowid AS position, note_id AS id FROM raw; CHECKPOINT")
        matched = database.sql("FROM raw JOIN ids ON raw.rowid = position AND note_id = id").count("*")
        assert matched.fetchall() == [(300_000,)]
