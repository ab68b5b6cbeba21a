"""Each standard's export, read with no flags."""

import io
import zipfile
from datetime import datetime

import pytest

import longnote
from longnote.corpus.ingest import rows
from longnote.corpus.ingest import writing as ingesting
from tests.support.files import write

NOTE = "patient_id,text\np,a\n"
FIELDS = ("patient_id", "encounter_id", "charttime", "available_time", "category", "text")


def fields_of(notes):
    return {key: tuple(note[name] for name in FIELDS) for key, note in notes.items()}


def test_mimic_iv_note(ingest, tmp_path):
    header = "note_id,subject_id,hadm_id,note_type,note_seq,charttime,storetime,text\n"
    files = {
        "note/discharge.csv.gz": header
        + '1-DS-21,1,5,DS,21,2180-05-07 00:00:00,2180-05-09 15:26:00," \nName: ___"\n',
        "note/radiology.csv.gz": header + "1-RR-2,1,,RR,2,2180-05-06 21:19:00,,clear\n",
        "note/discharge_detail.csv.gz": "note_id,subject_id,field_name,field_value\n1-DS-21,1,author,___\n",
        "LICENSE.txt": "terms",
    }
    seen = datetime(2180, 5, 6, 21, 19)
    assert fields_of(ingest(write(tmp_path / "mimic", files))) == {
        "1-DS-21": ("1", "5", datetime(2180, 5, 7), datetime(2180, 5, 9, 15, 26), "DS", " \nName: ___"),
        "1-RR-2": ("1", None, seen, seen, "RR", "clear"),
    }


@pytest.mark.parametrize("name", ["NOTE.csv", "note/000.csv", "note_01.tsv"])
def test_omop_among_its_other_tables(ingest, tmp_path, name):
    note = (
        "NOTE_ID,PERSON_ID,NOTE_DATE,NOTE_DATETIME,NOTE_CLASS_CONCEPT_ID,NOTE_TITLE,NOTE_TEXT,VISIT_OCCURRENCE_ID\n"
        "1,9,2020-01-02,2020-01-02 08:00:00,706531,Discharge,a,55\n2,9,20200103,,0,,b,\n"
    )
    files = {name: note, "PERSON.csv": "person_id\n9\n", "NOTE_NLP.csv": "note_nlp_id,note_id\n1,1\n"}
    assert fields_of(ingest(write(tmp_path / "cdm", files))) == {
        "1": ("9", "55", datetime(2020, 1, 2, 8), datetime(2020, 1, 2, 8), "706531", "a"),
        "2": ("9", None, None, datetime(2020, 1, 3, 23, 59, 59), "0", "b"),
    }


def test_meds_events_without_text_are_not_notes(ingest, skipped, tmp_path):
    when = datetime(2020, 1, 2, 8)

    def events(subject, text):
        return [
            {
                "subject_id": subject,
                "time": None,
                "code": "GENDER//F",
                "numeric_value": None,
                "text_value": None,
            },
            {"subject_id": subject, "time": when, "code": "LAB//1", "numeric_value": 1.5, "text_value": None},
            {"subject_id": subject, "time": when, "code": "NOTE", "numeric_value": None, "text_value": text},
        ]

    files = {"data/train/0.parquet": events(2**62 + 1, "a"), "data/held_out/0.parquet": events(2, "b")}
    files |= {"metadata/codes.parquet": [{"code": "NOTE"}], "metadata/dataset.json": "{}"}
    files |= {"metadata/subject_splits.parquet": [{"subject_id": 2, "split": "held_out"}]}
    assert set(fields_of(ingest(write(tmp_path / "meds", files))).values()) == {
        (str(2**62 + 1), None, when, when, "NOTE", "a"),
        ("2", None, when, when, "NOTE", "b"),
    }
    assert skipped() == {}


def test_a_table_that_lacks_a_column_is_never_passed_over_in_an_unknown_export(ingest, tmp_path):
    files = {"discharge.csv": "patient_id,text\np,a\n", "nursing.csv": "patient_id,body\np,b\n"}
    with pytest.raises(longnote.InputError, match=r"nursing\.csv has no column 'text'"):
        ingest(write(tmp_path / "export", files))


def test_a_folder_of_text_files(ingest, skipped, tmp_path):
    files = {"007/a.txt": "\ufeffone\r\ntwo", "007/visit 2/a.TXT": "NA", "8/a.txt.gz": "é", "8/empty.txt": ""}
    files |= {
        "README.txt": "about",
        "labels.csv": "patient_id,died\n8,1\n",
        "8/._a.txt": b"\xff",
        "8/a.pdf": "the same note",
        "8/photo.jpg": "x",
        "8/b.rtf": r"{\rtf1 rich}",
    }
    notes = ingest(write(tmp_path / "charts", files))
    assert {key: (note["patient_id"], note["text"]) for key, note in notes.items()} == {
        "007/a.txt": ("007", "one\ntwo"),
        "007/visit 2/a.TXT": ("007", "NA"),
        "8/a.txt.gz": ("8", "é"),
        "8/b.rtf": ("8", "rich"),
    }
    assert skipped() == {"8/empty.txt": "no text", "README.txt": "no patient id"}


def test_a_folder_of_folders_needs_the_level_of_the_patient(ingest, tmp_path):
    files = {"ward 4/7/a.txt": "a", "ward 4/8/b.txt": "b", "ward 4/README.txt": "about"}
    with pytest.raises(longnote.InputError, match="patient_folder_level="):
        ingest(write(tmp_path / "charts", files))
    notes = ingest(tmp_path / "charts", patient_folder_level=2)
    assert {note["text"]: note["patient_id"] for note in notes.values()} == {"a": "7", "b": "8"}


def zipped(name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(name, NOTE)
    return content.getvalue()


@pytest.mark.parametrize(
    "files",
    [
        {"p/a.txt": "a", "p/other.pdf": "%PDF"},
        {"n.csv": NOTE, "other.txt": NOTE},
        {"n.csv": NOTE, "other.json": '[{"patient_id": "p", "text": "b"}]'},
        {"n.csv": NOTE, "other.json": '{"resourceType": "Bundle"}'},
        {"n.csv": NOTE, "other.csv.bz2": "x"},
        {"n.csv": NOTE, "other.zip": zipped("march/m.csv")},
        {"discharge.csv": NOTE, "discharge_detail.csv": "note_id\n1\n", "other.csv": NOTE},
    ],
    ids=" ".join,
)
def test_notes_are_left_out_of_a_folder_only_if_that_is_allowed(ingest, tmp_path, files):
    with pytest.raises(longnote.InputError, match=r"other\..*allow_incomplete=True"):
        ingest(write(tmp_path / "export", files))
    assert [note["text"] for note in ingest(tmp_path / "export", allow_incomplete=True).values()] == ["a"]


def test_what_usually_lies_beside_notes_needs_no_flag(ingest, tmp_path):
    files = {"n.csv": NOTE, "n.txt": NOTE, "download.zip": zipped("n.csv"), "manual.pdf": "%PDF"}
    files |= {"README.txt": "patient_id: the patient\ntext: the note\n", "manifest.json": '{"rows": 1}'}
    assert len(ingest(write(tmp_path / "export", files))) == 1


def test_a_table_of_notes_is_preferred_to_text_files_beside_it(ingest, tmp_path):
    files = {"n.csv": "note_id,patient_id,text\n1,p,a\n", "manual/a.txt": "x", "manual/b.txt": "y"}
    assert list(ingest(write(tmp_path / "export", files))) == ["1"]


@pytest.mark.parametrize(
    ("files", "where", "cause"),
    [
        ({"p/a.txt": "confided é".encode("cp1252")}, "", "p/a.txt: it is not in the encoding given"),
        ({"d.ndjson": '{"resourceType": "Bundle", "entry": ["DocumentReference"]}'}, "", "not valid FHIR"),
        ({"a.txt": "confided"}, "", "Give each patient's notes a folder"),
        ({"p/a.txt": "Smith,confided\n"}, "*/*.txt", "give the folder"),
        (
            {"d.ndjson": '{"resourceType": "DocumentReference", "content": "confided"}'},
            "",
            "not valid FHIR R4",
        ),
        ({"d.ndjson": '{"resourceType": "Patient"}\n{"id": "confided'}, "", "near line 2"),
    ],
)
def test_a_faulty_export_is_explained_without_its_text(cli, tmp_path, files, where, cause):
    result = cli("ingest", write(tmp_path / "export", files) / where, "--out", tmp_path / "out")
    assert (result.code, cause in result.err, "confided" in result.err) == (2, True, False)


def test_beyond_the_limits_a_note_is_listed_and_a_chart_refused(ingest, skipped, tmp_path, monkeypatch):
    longest = "a" * rows.LONGEST_NOTE_BYTES
    notes = (
        write(tmp_path, {"n.csv": f"note_id,patient_id,text\n1,p,{longest}\n2,p,{longest}b\n3,p,c\n"})
        / "n.csv"
    )
    monkeypatch.setattr(ingesting, "MOST_NOTES_A_PATIENT", 2)
    assert (list(ingest(notes)), skipped()) == (["1", "3"], {"2": "text over 16 MB"})
    monkeypatch.setattr(ingesting, "MOST_NOTES_A_PATIENT", 1)
    with pytest.raises(longnote.InputError, match="these have more: p"):
        ingest(write(tmp_path, {"m.csv": "patient_id,text\np,a\np,b\nq,c\n"}) / "m.csv", out="other")
