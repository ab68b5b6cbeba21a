import gzip
import json
import random
import subprocess
import sys
from datetime import date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import longnote
from longnote.corpus import parts
from tests.support.files import letter_notes, read_rows, snapshot, write_csv

SECRET = "the patient confided a secret"

TEXTS = [
    'He said "no",\nthen left.\r\n\r\nPlan:\twait',
    "ends in a backslash\\",
    "NA",
    "null",
    "é 中 \x07",
    "# 1",
]
ROWS = [{"note_id": f"00{i}", "patient_id": "007", "text": text} for i, text in enumerate(TEXTS)]


def save(path, rows):
    if path.suffix == ".gz":
        plain = save(path.with_suffix(""), rows)
        path.write_bytes(gzip.compress(plain.read_bytes()))
        plain.unlink()
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        write_csv(path, rows, delimiter="\t" if path.suffix == ".tsv" else ",")
    return path


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "tsv.gz", "parquet", "jsonl", "jsonl.gz"])
def test_ids_and_text_stay_as_written(ingest, tmp_path, suffix):
    notes = ingest(save(tmp_path / f"it's [a].{suffix}", ROWS))
    assert [{name: note[name] for name in ROWS[0]} for note in notes.values()] == ROWS


@pytest.mark.parametrize("pattern", ["", "**/*.*"])
def test_a_folder_or_glob_is_one_table_without_longnotes_own_files(ingest, tmp_path, pattern):
    (tmp_path / "deep").mkdir()
    save(tmp_path / "a.csv", ROWS[:2])
    save(tmp_path / "deep/b.parquet", ROWS[2:])
    for _ in range(2):
        assert list(ingest(tmp_path / pattern)) == [row["note_id"] for row in ROWS]


def test_noteevents_is_recognised(ingest, tmp_path):
    (tmp_path / "n.csv").write_text(
        '"ROW_ID","SUBJECT_ID","HADM_ID","CHARTDATE","CHARTTIME","STORETIME","CATEGORY","ISERROR","TEXT"\n'
        '1,9,55,2150-01-02,2150-01-02 08:00:00,2150-01-02 09:30:00,"Physician ",,"a"\n'
        '2,9,55,2150-01-02,2150-01-02 10:00:00,,"Nursing",1.0,"b"\n'
        '3,9,,2450-01-03,,,"Echo",1,"c"\n'
    )
    fields = ("encounter_id", "chartdate", "available_time", "category", "is_error")
    assert [tuple(note[name] for name in fields) for note in ingest(tmp_path / "n.csv").values()] == [
        ("55", date(2150, 1, 2), datetime(2150, 1, 2, 9, 30), "Physician", False),
        ("55", date(2150, 1, 2), datetime(2150, 1, 2, 10), "Nursing", True),
        (None, date(2450, 1, 3), datetime(2450, 1, 3, 23, 59, 59), "Echo", True),
    ]


def test_other_columns_are_mapped_by_flag(cli, tmp_path):
    notes = save(tmp_path / "n.csv", [{"MRN": "01", "Report Text": "a", "When": "03/02/2020 14:00"}])
    flags = ["--patient-id-column", "mrn", "--text-column", "Report Text", "--charttime-column", "When"]
    assert "--date-format" in cli("ingest", notes, "--out", tmp_path / "out", *flags).err
    assert (
        cli("ingest", notes, "--out", tmp_path / "out", *flags, "--date-format", "%d/%m/%Y %H:%M").code == 0
    )
    [note] = read_rows(tmp_path / "out/corpus/notes")
    assert (note["patient_id"], note["text"], note["charttime"]) == ("01", "a", datetime(2020, 2, 3, 14))


def test_times_with_an_offset_become_utc(ingest, tmp_path):
    notes = save(tmp_path / "n.jsonl", [ROWS[0] | {"charttime": "2020-06-01T12:00:00+02:00"}])
    assert ingest(notes)["000"]["charttime"] == datetime(2020, 6, 1, 10)


def test_whole_numbers_saved_as_floats_are_ids_without_a_fraction(ingest, tmp_path):
    rows = [
        {"row_id": i, "subject_id": 5.0, "hadm_id": h, "text": "a"}
        for i, h in enumerate([123.0, float("nan")])
    ]
    notes = ingest(save(tmp_path / "n.parquet", rows))
    assert [(note["patient_id"], note["encounter_id"]) for note in notes.values()] == [
        ("5", "123"),
        ("5", None),
    ]


def test_a_parquet_text_that_is_a_list_is_refused(ingest, tmp_path):
    with pytest.raises(longnote.InputError, match="'text' holds lists"):
        ingest(save(tmp_path / "n.parquet", [ROWS[0] | {"text": ["a", "b"]}]))


def test_every_row_is_kept_or_skipped_with_a_reason(ingest, skipped, tmp_path):
    cases = [("p", "a", "Physician "), ("p", None, "Physician"), ("p", " \n\u00a0", "Physician")]
    cases += [(None, "a", "Physician"), ("p", "a", "Nursing"), ("p", "a", None)]
    rows = [
        {"note_id": str(i), "patient_id": p, "text": t, "category": c} for i, (p, t, c) in enumerate(cases)
    ]
    assert list(ingest(save(tmp_path / "n.csv", rows), category="physician")) == ["0"]
    reasons = ["no text", "no text", "no patient id", "category not selected", "category not selected"]
    assert skipped() == dict(zip("12345", reasons, strict=True))


def test_derived_ids_are_unique_and_do_not_depend_on_row_order(ingest, tmp_path):
    rows = [{"patient_id": "p", "text": text} for text in ("a", "b", "a")]
    forward = ingest(save(tmp_path / "f.csv", rows))
    assert len(forward) == 3
    assert forward == ingest(save(tmp_path / "b.csv", rows[1:] + rows[:1]), "other")


def test_a_large_csv_of_multi_line_notes_is_read_whole_into_buckets(ingest, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_NOTES_PER_BUCKET", 4000)
    rng = random.Random(0)
    lines = ['12,34,56,"looks like a row"', "plain words " * 40, "", 'a "quote', "back\\"]
    rows = [
        {"note_id": str(i), "patient_id": str(i % 997), "hadm_id": "123" if i > 21_000 else ""}
        | {"text": "x\n" + "\n".join(rng.choices(lines, k=16))}
        for i in range(22_003)
    ]
    notes = ingest(save(tmp_path / "n.csv", rows))
    assert (tmp_path / "n.csv").stat().st_size > 35e6
    assert {key: note["text"] for key, note in notes.items()} == {row["note_id"]: row["text"] for row in rows}
    assert {note["encounter_id"] for note in notes.values()} == {None, "123"}
    buckets = [
        {row["patient_id"] for row in read_rows(part)} for part in (tmp_path / "out/corpus/notes").iterdir()
    ]
    assert (len(buckets), sum(map(len, buckets))) == (8, 997)


def test_appending_equals_ingesting_the_merged_table(ingest, skipped, tmp_path):
    first = letter_notes(5, 2)
    first[4]["text"] = ""
    later = [first[0] | {"patient_id": "moved"}, first[1] | {"text": ""}, first[4] | {"text": "now written"}]
    later += letter_notes(2, 3, start=5)
    ingest(save(tmp_path / "1.csv", first))
    appended = ingest(save(tmp_path / "2.csv", later), append=True)
    assert appended == ingest(save(tmp_path / "all.csv", first[1:4] + later[:1] + later[2:]), "whole")
    assert skipped() == {"001": "no text"}


@pytest.mark.parametrize(("name", "content"), [("e.csv", "note_id,patient_id,text\n"), ("e.jsonl", "\n")])
def test_nothing_can_be_appended(ingest, tmp_path, name, content):
    before = ingest(save(tmp_path / "n.csv", ROWS))
    (tmp_path / name).write_text(content)
    assert ingest(tmp_path / name, append=True) == before


def test_a_misspelt_category_removes_nothing_when_appending(ingest, tmp_path):
    ingest(save(tmp_path / "1.csv", [ROWS[0] | {"category": "Echo"}]))
    night = save(tmp_path / "2.csv", [ROWS[1] | {"category": "ECG"}])
    assert list(ingest(night, append=True, category="Echo")) == ["000"]
    with pytest.raises(longnote.InputError, match="ECG, Echo"):
        ingest(night, append=True, category="Ekko")


_DIE_WHILE_WRITING = """
import os, sys, longnote, pyarrow.parquet as pq
write = pq.ParquetWriter.write_table
pq.ParquetWriter.write_table = lambda *arguments: (write(*arguments), os._exit(9))
longnote.ingest(sys.argv[1], out=sys.argv[2], replace=True)
"""


def test_after_a_kill_in_the_middle_of_a_write_a_rerun_equals_an_undisturbed_run(ingest, tmp_path):
    ingest(save(tmp_path / "old.csv", ROWS))
    before, notes = snapshot(tmp_path / "out/corpus"), save(tmp_path / "n.csv", letter_notes(9, 2))
    assert subprocess.run([sys.executable, "-c", _DIE_WHILE_WRITING, notes, tmp_path / "out"]).returncode == 9
    assert list(tmp_path.rglob("*.draft")) and snapshot(tmp_path / "out/corpus") == before
    assert ingest(notes, replace=True) == ingest(notes, "undisturbed")
    assert not list(tmp_path.rglob("*.draft"))


def test_files_that_longnote_did_not_write_are_never_deleted(ingest, tmp_path):
    (tmp_path / "theirs/corpus").mkdir(parents=True)
    notes = save(tmp_path / "theirs/corpus/raw.csv", ROWS)
    with pytest.raises(longnote.InputError, match="did not write"):
        ingest(notes, "theirs")
    ingest(notes)
    added = save(tmp_path / "out/corpus/added.csv", ROWS)
    ingest(added)
    assert notes.exists() and added.exists()


def test_quotes_in_a_tsv_never_silently_merge_patients(ingest, tmp_path):
    (tmp_path / "n.tsv").write_text('patient_id\ttext\np\t"I feel bad\nq\tother\nr\t5 foot 10"\ns\tok\n')
    with pytest.raises(longnote.InputError, match='quotes="none"'):
        ingest(tmp_path / "n.tsv")
    assert [note["text"] for note in ingest(tmp_path / "n.tsv", quotes="none").values()] == [
        '"I feel bad',
        "other",
        '5 foot 10"',
        "ok",
    ]
    assert len(ingest(tmp_path / "n.tsv", quotes="csv", replace=True)) == 2


@pytest.mark.parametrize(
    ("name", "patient", "category"),
    [
        ("patient_id=9/n.parquet", "007", None),
        ("patient_id=9/n.csv", "007", None),
        ("category=Echo/n.parquet", "007", "Echo"),
    ],
)
def test_a_folders_name_may_add_a_column_but_not_override_one(ingest, tmp_path, name, patient, category):
    (tmp_path / name).parent.mkdir()
    note = ingest(save(tmp_path / name, ROWS))["000"]
    assert (note["patient_id"], note["category"]) == (patient, category)


def test_files_left_out_of_a_folder_are_named(cli, tmp_path):
    save(tmp_path / "a.csv", ROWS)
    (tmp_path / "b.csv.bz2").touch()
    assert "b.csv.bz2" in cli("ingest", tmp_path, "--out", tmp_path / "out").err


def test_a_date_is_neither_moved_by_an_offset_nor_taken_for_midnight(ingest, tmp_path):
    row = {
        "note_id": " 1",
        "patient_id": "p ",
        "text": "a",
        "charttime": "2020-01-02",
        "chartdate": "2020-01-02T00:00:00+02:00",
    }
    note = ingest(save(tmp_path / "n.csv", [row]))["1"]
    assert (note["patient_id"], note["chartdate"]) == ("p", date(2020, 1, 2))
    assert note["available_time"] == datetime(2020, 1, 2, 23, 59, 59)


HEADER = "note_id,patient_id,text\n"
MANY = HEADER + "".join(f'{i},p,"{SECRET} {i}"\n' for i in range(30_000))


@pytest.mark.parametrize(
    ("name", "content", "flags", "cause"),
    [
        ("n.csv", None, [], "No notes file"),
        ("n.dbf", "x", [], "format"),
        ("n.csv", "", [], "no rows"),
        ("n.csv", HEADER, [], "no rows"),
        ("n.csv", f"patient_id,body\np,{SECRET}\n", [], "--text-column"),
        ("n.csv", f"1,p,{SECRET}\n2,p,{SECRET}\n", [], "no column"),
        ("n.csv", f"{HEADER}1,p,{SECRET}\n", ["--charttime-column", "when"], "no column 'when'"),
        ("n.csv", f"{HEADER}1,p,{SECRET}\n1,q,b\n", [], "Duplicate note ids"),
        ("n.csv", f"{HEADER}1,p,\n2,,{SECRET}\n", [], "no usable note"),
        ("n.csv", f'{HEADER}1,p,a\n2,p,"{SECRET}', [], "quote"),
        ("n.csv", f'{MANY}x,p,"{SECRET}', [], "quote"),
        ("n.csv", f"{MANY}x,p,{SECRET},more\n", [], "too many or too few fields"),
        ("n.csv", f"{HEADER}1,p,{SECRET} é\n".encode("latin-1"), [], "--encoding"),
        ("n.csv.gz", gzip.compress(MANY.encode())[:-20_000], [], "gzip"),
        ("n.jsonl", f'{{"patient_id": "p", "text": "{SECRET}\n', [], "JSON"),
        ("n.csv", "1,Anon,confided it\n2,Anon,confided it\n", [], "lack a header"),
        ("n.csv.gz", b"", [], "gzip"),
        ("n.jsonl.gz", gzip.compress(b'{"patient_id": "p", "text": "a"}')[:-8] + bytes(8), [], "gzip"),
        ("n.jsonl", '{"patient_id": "p", "text": "a", "Text": "b"}', [], "case"),
        ("n.csv", "patient_id,chartdate,text\np,01/02/20,a\n", ["--date-format", "%d/%m/%Y"], "%y"),
        (
            "n.jsonl",
            f'{{"patient_id": "p", "text": "a"}}\n{{"patient_id": "p", "text": ["{SECRET}"]}}',
            [],
            "lists",
        ),
        ("n.jsonl", f'{{"patient_id": {{"id": "{SECRET}"}}, "text": "a"}}', [], "--patient-id-column"),
        ("n.csv", f'{HEADER}1,p,a\n2,p,"{SECRET}" he said\n', [], "near line 3: a quote inside"),
        ("n.csv", f"note_id,patient_id,text,\n1,p,well, {SECRET}\n", [], "too many"),
        ("n.csv", f"{HEADER}1,p,{SECRET}\n".encode("utf-16"), [], "--encoding"),
        ("n.parquet", SECRET, [], "Parquet"),
        ("n.csv", f"patient_id,charttime,text\np,{SECRET},a\n", [], "row 1, the value of 'charttime'"),
        ("n.csv", "patient_id,chartdate,text\np,01/02/03,a\n", [], "--date-format"),
        ("n.csv", f"patient_id,iserror,text\np,{SECRET},a\n", [], "not a flag"),
        (
            "n.csv",
            "patient_id,category,text\np,Echo,a\n",
            ["--category", "Echo", "--category", "ECG"],
            ": Echo.",
        ),
        ("n.csv", f"{HEADER}1,p,a\n", ["--encoding", "klingon"], "encoding"),
        ("n.csv", f"{HEADER}1,p,a\n", ["--date-format", "%Q"], "--date-format"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 35 else "",
)
def test_bad_input_gets_one_message_and_changes_nothing(cli, ingest, tmp_path, name, content, flags, cause):
    ingest(save(tmp_path / "good.csv", ROWS))
    before = snapshot(tmp_path / "out/corpus")
    if content is not None:
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    result = cli("ingest", tmp_path / name, "--out", tmp_path / "out", *flags)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert cause in result.err
    assert "confided" not in result.err + cli("status", "--out", tmp_path / "out").out
    assert snapshot(tmp_path / "out/corpus") == before
    assert not (tmp_path / "out/.work").exists()


def test_a_missing_category_may_be_a_warning_if_another_matches(tmp_path, caplog):
    notes = write_csv(
        tmp_path / "n.csv", [{"patient_id": 1, "category": name, "text": name} for name in "AB"]
    )
    assert longnote.ingest(notes, out=tmp_path, category=["A", "C"], require_categories=False)["notes"] == 1
    assert "No note has the category C" in caplog.text
    with pytest.raises(longnote.InputError, match="category 'C'"):
        longnote.ingest(notes, out=tmp_path, category="C", require_categories=False)


def test_an_empty_folder_can_be_appended_and_a_missing_one_cannot(tmp_path):
    longnote.ingest(write_csv(tmp_path / "n.csv", [{"patient_id": 1, "text": "a"}]), out=tmp_path / "out")
    (tmp_path / "tonight").mkdir()
    assert longnote.ingest(tmp_path / "tonight", out=tmp_path / "out", append=True)["notes"] == 1
    with pytest.raises(longnote.InputError, match="No notes file"):
        longnote.ingest(tmp_path / "misspelt", out=tmp_path / "out", append=True)
