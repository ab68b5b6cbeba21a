"""Tables as people save them."""

import csv
import io
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longnote import InputError
from longnote.corpus.formats import delimited
from longnote.corpus.formats.faults import explaining_faults
from longnote.corpus.formats.sources import table_expression
from longnote.corpus.tables.times import define_time_macros
from longnote.io.database import open_database
from longnote.io.storage import Location

HEADER, FIRST, SECOND = "note_id,patient_id,text\n", '1,007,"café, then\r\nrest"\n', "2,8,well\n"
CLEAN = HEADER + FIRST + SECOND
ROWS = [("1", "007", "café, then\r\nrest"), ("2", "8", "well")]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with open_database(Location.parse(tmp_path_factory.mktemp("database"))) as database:
        define_time_macros(database)
        yield database


def read(database, path, **options):
    with explaining_faults(path):
        found = database.sql(f"FROM {table_expression(database, path, **options)}")
        return found.columns, found.fetchall()


@pytest.mark.parametrize(
    "content",
    [
        "Notes of ward 4\n\n" + CLEAN,
        "Notes of ward 4,,\nExported:,2024-01-01,\n,,\n" + CLEAN,
        'A title with an open "quote\r\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";").replace("café;", "café,"),
        CLEAN.replace(",", "|").replace("café|", "café,"),
        "\ufeff\r\n" + CLEAN,
        HEADER.replace("\n", "\r\n") + FIRST[:-1] + "\r" + SECOND,
        HEADER + "\n  \n" + FIRST + ",,\n,\n" + SECOND + ",,,,\n",
        HEADER + FIRST + "\ufeff" + HEADER + SECOND,
        'note_id, patient_id, text\n1, 007, "café, then\r\nrest"\n2, 8, well',
        'note_id,patient_id,text,,\n1,007,"café, then\r\nrest",,\n2,8,well\n',
    ],
    ids=lambda content: ascii(content[:30]),
)
def test_an_ordinary_file_reads_as_a_clean_one(database, tmp_path, content):
    (tmp_path / "n.csv").write_bytes(content.encode())
    assert read(database, tmp_path / "n.csv") == (["note_id", "patient_id", "text"], ROWS)


@given(
    rows=st.lists(
        st.tuples(st.text("a1 ", max_size=2).map("{}x".format), st.text('a ",;\t\n\r\\', min_size=1))
    ),
    ends=st.lists(st.sampled_from(["\n", "\r\n", "\r"]), min_size=1, max_size=3),
    separator=st.sampled_from(",;|"),
)
def test_no_mix_of_line_ends_changes_a_field(database, tmp_path_factory, rows, ends, separator):
    content = ""
    for number, row in enumerate([("patient_id", "text"), *rows]):
        csv.writer(line := io.StringIO(), delimiter=separator).writerow(row)
        content += line.getvalue().removesuffix("\r\n") + ends[number % len(ends)]
    (path := tmp_path_factory.getbasetemp() / "ends.csv").write_bytes(content.encode())
    assert read(database, path)[1] == rows


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_any_encoding_can_be_named(database, tmp_path, encoding):
    (tmp_path / "n.txt").write_bytes("patient_id\ttext\r\np\tcœur \u2013 5 €\r\n".encode(encoding))
    assert read(database, tmp_path / "n.txt", encoding=encoding)[1] == [("p", "cœur \u2013 5 €")]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("Labels, March\nSubject ID;died\n1;yes\n", ["Subject ID", "died"]),
        ("Patients to score, March\npatient_id\n1\n", ["patient_id"]),
        ("patient_id\tdied, ever, anywhere\n1\t0\n", ["patient_id", "died, ever, anywhere"]),
        ("Codes\ncode,title\n1,a\n", ["code", "title"]),
        (",patient_id,Patient_ID\n0,1,1\n", ["column0", "patient_id", "Patient_ID_2"]),
    ],
)
def test_the_header_of_any_table_is_found(database, tmp_path, content, columns):
    (tmp_path / "labels.csv").write_text(content)
    names, rows = read(database, tmp_path / "labels.csv")
    assert (names, len(rows)) == (columns, 1)


def test_lines_above_a_header_of_the_users_own_names_are_reported(cli, tmp_path):
    (tmp_path / "n.csv").write_text("Ward 4, March\nMRN,Report Text\n1,a\n")
    flags = ["--patient-id-column", "mrn", "--text-column", "report-text"]
    result = cli("ingest", tmp_path / "n.csv", "--out", tmp_path / "out", *flags)
    assert (result.code, "Ignoring 1 line above" in result.err) == (0, True)


@pytest.mark.parametrize(
    ("written", "moment"),
    [
        *(
            (day, datetime(2020, 1, 2))
            for day in ("2020/1/2", "2020.01.02", "20200102", "02-JAN-2020", "43832")
        ),
        ("January 2, 2020 3:04 PM", datetime(2020, 1, 2, 15, 4)),
        ("2020-01-02 12:04:05 AM", datetime(2020, 1, 2, 0, 4, 5)),
        ("02JAN2020:15:04:05", datetime(2020, 1, 2, 15, 4, 5)),
        ("2020-01-02 03:04:05.000 +02:00", datetime(2020, 1, 2, 1, 4, 5)),
        ("2020-01-02 03:04:05 Europe/Paris", datetime(2020, 1, 2, 2, 4, 5)),
        *(
            (unclear, None)
            for unclear in ("01/02/2020", "02-JAN-20", "01022020", "20122012", "21916", "epoch")
        ),
    ],
)
def test_a_date_is_read_only_if_it_can_be_read_one_way(database, written, moment):
    assert database.execute("SELECT moment(?)", [written]).fetchall() == [(moment,)]


@pytest.mark.parametrize(("name", "form"), [("n.jsonl", "{}\n{}\n"), ("n.json", "[{},\n{}]")])
def test_json_ids_that_pandas_made_floats_lose_their_fraction(ingest, tmp_path, name, form):
    rows = [
        f'{{"row_id": {i}, "subject_id": "7", "hadm_id": {h}, "text": "a", "tags": []}}'
        for i, h in enumerate(["12.0", "null"])
    ]
    (tmp_path / name).write_text(form.format(*rows))
    assert [note["encounter_id"] for note in ingest(tmp_path / name).values()] == ["12", None]


@pytest.mark.parametrize(
    "content", ["3,9,sorted above the header\n" + CLEAN, "MRN,Pat ID\nx,y\nmrn,pat_id,patient_id\nx,y,z\n"]
)
def test_part_of_a_table_is_not_taken_for_a_title(database, tmp_path, content):
    (tmp_path / "n.csv").write_text(content)
    with pytest.raises(InputError, match="near line 1: part of a table lies above the header"):
        read(database, tmp_path / "n.csv")


@pytest.mark.parametrize("row", ["a" * 200, "," * 200, '"a\n",' * 50], ids=["field", "fields", "lines"])
def test_a_row_is_refused_as_soon_as_it_is_too_long(database, tmp_path, monkeypatch, row):
    monkeypatch.setattr(delimited, "LONGEST_ROW_BYTES", 100)
    (tmp_path / "n.csv").write_text(HEADER + SECOND * 200 + row)
    with pytest.raises(InputError, match="near line 202: a row is over"):
        read(database, tmp_path / "n.csv")


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("n.csv", "patient_id,text\n7,a\ud83d.\n", "utf-8"),
        ("n.csv", "patient_id,text\n7,a\ud83d.\n", "utf-16"),
        ("n.jsonl", '{"patient_id": 7, "text": "a\\ud83d."}\n\n', "utf-8"),
        ("n.json", '[\n{"patient_id": 7, "text": "a\\ude00."}]', "utf-8"),
    ],
)
def test_half_a_character_does_not_refuse_a_file(database, tmp_path, name, content, encoding):
    (tmp_path / name).write_bytes(content.encode(encoding, "surrogatepass"))
    assert read(database, tmp_path / name, encoding=encoding) == (["patient_id", "text"], [("7", "a\ufffd.")])
