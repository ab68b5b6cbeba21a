"""A DataFrame or an Arrow table gives what the same rows in a file give."""

import pickle

import pandas as pd
import pyarrow as pa
import pytest

import longnote
from longnote.corpus.examples.table import read_examples
from longnote.corpus.settings import SourceSettings
from longnote.io.database import open_database
from longnote.io.storage import Location
from tests.support.files import read_rows

CSV = (
    "Patient ID,hadm_id,charttime,category,text\n7,11,2020-01-02 08:00,ECG,zqx one\n8,,,ECG,two\n9,12,,ECG,\n"
)
FRAME = pd.DataFrame(
    {
        "Patient ID": [7, 8, 9],
        "hadm_id": [11.0, None, 12.0],
        "charttime": pd.to_datetime(["2020-01-02 08:00", None, None]),
        "category": pd.Categorical(["ECG"] * 3),
        "text": ["zqx one", "two", None],
    }
)


@pytest.mark.parametrize(
    "table",
    [
        FRAME,
        FRAME.set_index("Patient ID"),
        FRAME.assign(**{"Patient ID": [7, "8", 9]}).join(pd.DataFrame({0: [1, 2, 3]})),
        FRAME.astype(object),
        pa.table(FRAME),
    ],
    ids=["typed", "id as index", "mixed ids and a numbered column", "objects", "arrow"],
)
def test_the_corpus_is_that_of_the_same_csv(tmp_path, table):
    (tmp_path / "n.csv").write_text(CSV)
    expected = longnote.ingest(tmp_path / "n.csv", out=tmp_path / "file")
    found = longnote.ingest(table, out=tmp_path / "memory")
    assert read_rows(tmp_path / "memory/corpus/notes") == read_rows(tmp_path / "file/corpus/notes")
    assert found["skipped_by_reason"] == expected["skipped_by_reason"] == {"no text": 1}


def test_labels_may_be_a_dataframe(tmp_path):
    labels = pd.DataFrame({"subject_id": [7.0, 8.0], "died": [True, False]})
    settings = SourceSettings.load(notes=labels)
    with open_database(Location.parse(tmp_path)) as database:
        table = read_examples(database, settings.notes, settings)
    assert table[["patient_id", "died"]].to_numpy().tolist() == [["7", "true"], ["8", "false"]]


def test_the_rows_reach_no_summary_message_or_worker():
    settings = SourceSettings.load(notes=FRAME)
    assert settings.model_dump(mode="json")["notes"] == "the DataFrame"
    assert "zqx" not in repr(settings) and b"zqx" not in pickle.dumps(settings)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (FRAME.rename(columns={"text": "body"}), "the DataFrame has no column 'text'.*body"),
        (FRAME.assign(text=[["zqx"], [], []]), "holds lists"),
        (FRAME.assign(charttime="zqx was seen"), "row 1, the value of 'charttime'"),
        (FRAME[:0], "no rows"),
        (pd.DataFrame(), "no rows"),
    ],
)
def test_a_fault_is_named_without_quoting_a_note(tmp_path, table, cause):
    with pytest.raises(longnote.InputError, match=cause) as refusal:
        longnote.ingest(table, out=tmp_path)
    assert "zqx" not in str(refusal.value)
