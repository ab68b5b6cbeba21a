"""Reading notes deletes, replaces and passes over only what longnote wrote."""

import json
import shutil
import uuid

import pandas as pd
import pyarrow as pa
import pytest

import longnote
from longnote.io.workspace import writing
from tests.support.files import letter_notes, snapshot, write_csv

TIMED = [
    row | {"charttime": f"2020-01-0{1 + i} 00:00", "storetime": f"2020-02-0{1 + i}", "category": "Nursing"}
    for i, row in enumerate(letter_notes(6, 2))
]


def test_a_users_folders_are_read_whatever_they_are_called_and_longnotes_files_are_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["cohort", "audit", "store", "cache", "embed", "set-aside"]
    for name, row in zip(names, TIMED, strict=True):
        (tmp_path / name).mkdir()
        write_csv(tmp_path / name / "notes.csv", [row])
    assert longnote.ingest(".", out=".")["notes"] == 6
    with writing(".", "similar") as workspace:
        table, output = pa.table({"text_hash": ["a"]}), workspace.output("similar")
        workspace.store().vector_set("notes", {}).put(table)
        workspace.cache.entry("identify/trials", {}, suffix=".parquet").write_table(table)
        (output.draft / "neighbours.parquet").write_table(table)
        output.publish({})
    write_csv(tmp_path / "similar/mine.csv", letter_notes(1, 1, start=50))
    assert longnote.ingest(".", out=".")["notes"] == 7
    assert longnote.ingest("corpus/notes", out=".")["notes"] == 7  # asked for by name


def test_a_users_work_folder_and_lock_file_stay(tmp_path):
    for name in ("drafts", uuid.uuid4().hex):
        (tmp_path / ".work" / name).mkdir(parents=True)
        (tmp_path / ".work" / name / "mine.txt").write_text("mine")
    (tmp_path / ".lock").write_text("mine")
    before = snapshot(tmp_path / ".work")
    for _ in range(2):
        longnote.ingest(write_csv(tmp_path / "n.csv", TIMED), out=tmp_path)
    assert (snapshot(tmp_path / ".work"), (tmp_path / ".lock").read_text()) == (before, "mine")


def test_what_a_killed_run_of_the_first_release_had_committed_is_published(tmp_path):
    summary = longnote.ingest(write_csv(tmp_path / "n.csv", TIMED), out=tmp_path / "done")
    out = tmp_path / "out"
    draft = shutil.copytree(tmp_path / "done/corpus", out / ".work/drafts/ingest")
    files = json.loads((draft / ".longnote-files.json").read_text())
    (draft / "manifest.json").write_text(json.dumps({"files": files, "summary": summary}))
    (out / ".work/longnote-work-a1b2c3_4").mkdir()
    (out / ".runs").mkdir()
    (out / ".runs/ingest.json").write_text("{}")
    assert (
        longnote.ingest(write_csv(tmp_path / "n.csv", letter_notes(1, 1, 50)), out=out, append=True)["notes"]
        == 7
    )
    assert not (out / ".work").exists()


def test_a_users_file_is_never_replaced_by_a_result_of_its_name(tmp_path):
    def publish(*names):
        with writing(str(tmp_path), "similar") as workspace:
            for name in names:
                (workspace.output("similar").draft / name).write_bytes(b"ours")
            workspace.output("similar").publish({})

    publish("neighbours.parquet")
    (mine := tmp_path / "similar/duplicates.csv").write_text("mine")
    with pytest.raises(longnote.InputError, match=r"duplicates\.csv would be replaced"):
        publish("neighbours.parquet", "duplicates.csv")
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "command"),
    [("store/store.json", "embed"), ("notes.csv", "demo")],
)
def test_a_users_file_under_a_name_that_longnote_needs_is_refused(cli, tiny_model, tmp_path, name, command):
    (mine := tmp_path / "out" / name).parent.mkdir(parents=True)
    mine.write_text('{"mine": 1}')
    notes = write_csv(tmp_path / "n.csv", TIMED)
    arguments = {"embed": [notes, "--dry-run", "--model", tiny_model()], "demo": []}
    result = cli(command, *arguments[command], "--out", tmp_path / "out")
    assert (result.code, "did not write" in result.err, mine.read_text()) == (2, True, '{"mine": 1}')


NOTE = "Seen with zqx pain. Plan: rest, 1/2 tablet."


@pytest.mark.parametrize(
    "value", [NOTE, NOTE * 99, [NOTE], {"text": NOTE}, pd.Series([NOTE]), NOTE.encode()], ids=type
)
@pytest.mark.parametrize("name", ["notes", "model", "pooling", "window", "category", "text_column"])
def test_no_error_quotes_a_value_that_could_be_a_note(tiny_model, tmp_path, name, value):
    options = {"notes": write_csv(tmp_path / "n.csv", TIMED), "model": tiny_model(), name: value}
    with pytest.raises(longnote.InputError) as refusal:
        longnote.embed(**options, out=tmp_path / "out", dry_run=True)
    assert "zqx" not in str(refusal.value)
