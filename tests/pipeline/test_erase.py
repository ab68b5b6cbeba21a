import hashlib
import json

import pyarrow as pa
import pytest

import longnote
from longnote.models.provenance import hashed
from longnote.pipeline.workspace import writing
from longnote.storage import Location
from longnote.store import Store
from tests.support.files import read_rows, snapshot, write_csv

NOTES = [("007", "his own"), ("007", "a template"), ("7", "a template"), ("7", "her own"), ("8", "another")]


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def fill(out, store=None, seen=("007", "7")):
    """A folder as several commands leave it."""
    rows = [{"patient_id": patient, "text": text} for patient, text in NOTES]
    longnote.ingest(write_csv(out.parent / "n.csv", rows), out=out)
    shelf = Store(Location.parse(store or out / "store")).shelf("notes", {})
    for texts in (["his own", "a template", "an earlier version"], ["her own", "another"]):
        shelf.put(pa.table({"text_hash": list(map(digest, texts)), "tokens": list(map(len, texts))}))
    for command in ("embed", "pretrain"):
        with writing(str(out), command) as workspace:
            output = workspace.output(command)
            (output.draft / "model/longnote.json").write_json(
                {"format": 1, "patients_seen": list(hashed(seen))}
            )
            output.publish({"settings": {"store": store and str(store)}})
    (Location.parse(out) / "cache/outcome/vocabulary.json").write_json(["his"])
    return out


def stored(store):
    return {row["text_hash"]: row["tokens"] for part in store.rglob("*.parquet") for row in read_rows(part)}


def test_it_only_lists_until_confirmed(cli, tmp_path):
    out = fill(tmp_path / "out")
    before = snapshot(out)
    result = cli("erase", "--patient", "007", "--out", out)
    assert "Nothing was deleted" in result.out
    assert "2 notes and 2 stored vectors" in result.out
    assert cli("erase", "--patient", "07", "--out", out, "--confirm").code == 2
    assert snapshot(out) == before


def test_the_patient_and_all_that_was_made_from_them_go_and_the_rest_stays(tmp_path):
    out = fill(tmp_path / "out")
    nested = fill(out / "clinical_xlnet")
    (out / "embed/mine.txt").write_text("a user's file")
    longnote.erase(patient="007", out=out, confirm=True)
    rows = [{"patient_id": patient, "text": text} for patient, text in NOTES[2:]]
    fresh = longnote.ingest(write_csv(tmp_path / "rest.csv", rows), out=tmp_path / "fresh")
    for folder in (out, nested):
        assert read_rows(folder / "corpus/notes") == read_rows(tmp_path / "fresh/corpus/notes")
        assert json.loads((folder / "corpus/summary.json").read_text())["digest"] == fresh["digest"]
        assert stored(folder / "store") == {digest(text): len(text) for _, text in NOTES[2:]}
        assert not [
            path for name in ("cache", "pretrain", "embed") for path in (folder / name).rglob("[!.]*.json")
        ]
    assert (out / "embed/mine.txt").exists()
    assert longnote.status(out=out)["embed"]["state"] == "not run"


def test_a_pretrained_model_that_never_saw_the_patient_stays(tmp_path):
    out = fill(tmp_path / "out")
    longnote.erase(patient="8", out=out, confirm=True)
    assert (out / "pretrain/model/longnote.json").exists()
    assert not (out / "embed/summary.json").exists()


def test_a_store_elsewhere_must_be_named(tmp_path):
    out = fill(tmp_path / "out", store=tmp_path / "shared")
    with pytest.raises(longnote.InputError, match="Give that as --store"):
        longnote.erase(patient="007", out=out, confirm=True)
    assert len(read_rows(out / "corpus/notes")) == 5
    longnote.erase(patient="007", out=out, store=tmp_path / "shared", confirm=True)
    assert digest("his own") not in stored(tmp_path / "shared")


def test_the_last_patients_can_go_and_the_folder_still_takes_notes(tmp_path):
    out = fill(tmp_path / "out")
    assert longnote.erase(patient=["007", "7", "8"], out=out, confirm=True)["notes"] == 5
    assert not list(out.glob("corpus/notes/*")) + list(out.glob("store/**/*.parquet"))
    assert longnote.ingest(tmp_path / "n.csv", out=out, append=True)["notes"] == 5


def test_another_run_that_lies_in_the_folder_is_left_alone(tmp_path):
    out = fill(tmp_path / "out")
    before = snapshot(other := fill(out / "another_study"))
    longnote.erase(patient="007", out=out, confirm=True)
    assert snapshot(other) == before
