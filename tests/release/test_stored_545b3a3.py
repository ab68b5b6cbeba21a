"""What commit 545b3a3 stored still opens, and gives what it gave. Only the public surface is used."""

import json
import shutil
from functools import partial
from unittest.mock import Mock

import lancedb
import pandas as pd
import pytest
from filelock import FileLock

import longnote
from tests.release.releases import FIXTURES, assert_holds, copy_of, encoding, notes_of
from tests.support.files import assert_same_vectors, read_rows, read_vectors, snapshot

RELEASED = FIXTURES / "545b3a3/run"
RESULTS = json.loads((FIXTURES / "545b3a3/results.json").read_text())
OUTCOMES = ("relapsed", "died", "grade", "lactate")  # survival, yes or no, classes, and a number
MODELS = [f"{outcome}-{method}-seed0" for outcome in OUTCOMES for method in ("stack", "tfidf")]
MODELS.append("lactate-covariates-seed0")  # the covariate tells nothing of the other outcomes
PAPER = {"encoder": "bert_te_sliding", "pooling": "mean_max", "precision": "fp32"}
INT8 = {"encoder": "native", "precision": "int8", "least_cosine": 0.5}
SET_ASIDE = {"001-4", "002-4", "041-4"}


@pytest.fixture
def given(tmp_path):
    return copy_of("545b3a3", tmp_path / "given")


def audit_again(given):
    run = given / "run"
    return longnote.audit(
        out=run, fitted=run / "audit/model", budget=8, peer_column="ward", **encoding(given)
    )


def decided(rows):
    """The decisions that stand, by note."""
    return {row["note_id"]: row for row in rows if row["decision"] != "open"}


def assert_decisions_stand(run):
    found = decided(read_rows(run / "audit/decisions.parquet"))
    expected = decided(RESULTS["decisions"])
    assert found.keys() == expected.keys()
    for note_id, decision in expected.items():
        assert_holds(found[note_id], decision)


def set_aside(run):
    """The notes that a new corpus lacked, and the earlier versions of those that it changed."""
    (replaced,) = run.glob("set-aside/*-replaced.parquet")
    (dropped,) = set(run.glob("set-aside/*.parquet")) - {replaced}
    return dropped, replaced


@pytest.mark.parametrize(("settings", "folder"), [(PAPER, "run"), (INT8, "int8")], ids=["fp32", "int8"])
def test_the_store_serves_notes_that_are_read_anew(given, settings, folder):
    """The store's key holds the version of sentencex, so this needs the release's: 1.0.32."""
    options = {"store": given / "run/store", **settings, **encoding(given)}
    summary = longnote.embed(given / "notes.csv", out=given / "fresh", **options)
    assert (summary["notes_encoded"], summary["notes_reused"]) == (0, 100)
    assert_same_vectors(read_vectors(given / "fresh"), read_vectors(given / folder), 1e-6)


def test_the_int8_store_takes_new_notes_and_erase_removes_the_calibration_made_from_its_notes(given):
    run, options = given / "run", INT8 | encoding(given)
    shutil.rmtree(run / "embed")
    summary = longnote.embed(given / "more_notes.csv", out=run, append=True, **options)
    assert summary["notes_reused"] == 100 and summary["notes_encoded"] > 0
    found = read_vectors(run)
    shutil.rmtree(run / "embed")
    longnote.embed(out=run, **options | {"precision": "fp32"})
    assert_same_vectors(found, read_vectors(run), 0.05)
    assert list(run.rglob("calibration.safetensors"))
    longnote.erase(patient="002", out=run, confirm=True)
    assert not list(run.rglob("calibration.safetensors"))


def test_the_corpus_and_its_store_are_reused_whole(given):
    run = given / "run"
    assert len(longnote.read_vectors(run)[0]) == 40
    shutil.rmtree(run / "embed")
    summary = longnote.embed(out=run, **PAPER, **encoding(given))
    assert (summary["notes_encoded"], summary["notes_reused"]) == (0, 100)
    for level in ("notes", "patients"):
        assert_same_vectors(read_vectors(run, level), read_vectors(RELEASED, level), 1e-6)


@pytest.mark.parametrize("is_indexed_first", [False, True])
def test_the_index_gains_its_terms_without_encoding(given, is_indexed_first):
    def passages():
        table = lancedb.connect(given / "run/index").open_table("passages").to_arrow()
        return table.select(["key", "start", "text", "vector"]).sort_by(
            [("key", "ascending"), ("start", "ascending")]
        )

    released = passages()
    if is_indexed_first:
        assert longnote.index(out=given / "run", **encoding(given))["notes_encoded"] == 0
    index = longnote.Index.open(given / "run", **encoding(given))
    assert passages().equals(released)
    for search in RESULTS["searches"]:
        hits = index.search(**search["asked"], hits=40)
        assert hits["patient_id"][0] == search["hits"][0]["patient_id"]
        assert set(hits["patient_id"]) >= {hit["patient_id"] for hit in search["hits"]}
    assert longnote.index(out=given / "run", **encoding(given))["notes_added"] == 0


def test_an_upgrade_of_the_index_waits_for_other_runs_and_outlives_a_kill(given, monkeypatch):
    run = given / "run"
    open_index = partial(longnote.Index.open, run, **encoding(given))
    before = snapshot(run / "index")
    with FileLock(run / ".lock"), pytest.raises(longnote.InputError, match="Search again"):
        open_index()
    with monkeypatch.context() as read_only, pytest.raises(longnote.InputError, match="who can write there"):
        read_only.setattr(lancedb.db.LanceDBConnection, "create_table", Mock(side_effect=RuntimeError))
        open_index()
    assert snapshot(run / "index") == before

    create_index = lancedb.table.LanceTable.create_index

    def killed_at_the_text(table, column, **options):
        if column == "text":
            raise KeyboardInterrupt
        create_index(table, column, **options)

    with monkeypatch.context() as dying, pytest.raises(KeyboardInterrupt):
        dying.setattr(lancedb.table.LanceTable, "create_index", killed_at_the_text)
        open_index()
    open_index()
    indexes = lancedb.connect(run / "index").open_table("passages").list_indices()
    assert {index.name for index in indexes} >= {"terms", "text"}


@pytest.mark.parametrize("command", [longnote.index, partial(longnote.similar, patient="007")])
def test_the_index_gets_chart_vectors_without_encoding(given, command):
    index = longnote.Index.open(given / "run", **encoding(given))
    with pytest.raises(longnote.InputError, match="no chart vectors yet"):
        index.patients_like("007")
    assert command(out=given / "run", **encoding(given))["notes_encoded"] == 0
    assert len(index.patients_like("007")) == 10


def test_the_matcher_gives_the_same_scores_in_memory(given):
    notes = pd.read_csv(given / "notes.csv", dtype=str)
    notes["ward"] = notes["note_id"].map({key: note["ward"] for key, note in notes_of(RELEASED).items()})
    scores = longnote.Matcher.load(given / "run/audit/model", **encoding(given)).score(notes)
    expected = pd.read_parquet(RELEASED / "audit/scores.parquet").set_index("note_id").loc[scores["note_id"]]
    assert expected["suspicion"].max() > 0.5
    assert scores["suspicion"].tolist() == pytest.approx(expected["suspicion"].tolist(), rel=0.01, abs=1e-6)
    assert scores["suggested_patient_id"].tolist() == expected["suggested_patient_id"].tolist()


def test_the_audit_gives_the_same_alerts_and_the_decisions_stand(given):
    """They lie in decisions.parquet, in the pages' own files, and in review.csv. One was taken back."""
    assert len(decided(RESULTS["decisions"])) == 5
    for _ in range(2):
        assert audit_again(given)["notes_encoded"] == 0
        assert pd.read_csv(given / "run/audit/review.csv", dtype=str)["note_id"].tolist() == RESULTS["alerts"]
        assert_decisions_stand(given / "run")


def test_a_released_dismissal_lapses_when_its_text_changes(given):
    """One lay in decisions.parquet, and one in a file of the page."""
    run = given / "run"
    notes = pd.DataFrame([notes_of(run)[note_id] for note_id in ("005-1", "001-1")])
    longnote.ingest(
        notes[["note_id", "patient_id"]].assign(text=notes["text"] + " Edited."), out=run, append=True
    )
    assert audit_again(given)["alerts_dismissed"] == 0
    assert "005-1" in pd.read_csv(run / "audit/review.csv", dtype=str)["note_id"].tolist()


def test_erasing_a_patient_keeps_the_other_decisions_and_hits(given):
    run = given / "run"
    named = {row[key] for row in RESULTS["decisions"] for key in ("patient_id", "right_patient_id")}
    search = RESULTS["searches"][0]
    found = [hit["patient_id"] for hit in search["hits"]]
    patient = next(each for each in found if each not in named)

    longnote.erase(patient=patient, out=run, confirm=True)
    hits = longnote.Index.open(run, **encoding(given)).search(**search["asked"], hits=40)
    assert set(hits["patient_id"]) >= set(found) - {patient}
    assert patient not in set(hits["patient_id"])
    longnote.audit(out=run, budget=8, **encoding(given))
    assert_decisions_stand(run)


def test_notes_that_were_set_aside_can_be_appended(given):
    run = given / "run"
    dropped, replaced = set_aside(run)
    longnote.ingest(dropped, out=run, append=True, keep_column="ward")
    found = notes_of(run)
    assert found.keys() == notes_of(RELEASED).keys() | SET_ASIDE
    for note in read_rows(dropped):
        assert_holds(found[note["note_id"]], note)

    longnote.ingest(replaced, out=run, append=True, keep_column="ward")
    found = notes_of(run)
    assert found["002-1"]["text"] == "An earlier draft with gout."
    assert found["005-1"]["patient_id"] == "006"


def test_notes_that_were_set_aside_can_be_erased(given):
    run = given / "run"

    def left():
        return {note["note_id"] for file in run.glob("set-aside/*.parquet") for note in read_rows(file)}

    assert left() == {*SET_ASIDE, "002-1", "005-1"}
    longnote.erase(patient=["002", "041"], out=run, confirm=True)
    assert left() == {"001-4", "005-1"}
    longnote.erase(out=run, confirm=True)
    assert left() == set()


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_gives_the_same_predictions(given, name):
    run = given / "run"
    longnote.predict(
        fitted=run / "outcome/models" / name, examples=given / "labels.csv", out=run, device="cpu"
    )
    found = pd.read_parquet(run / "predict/predictions.parquet").sort_values("patient_id", ignore_index=True)
    expected = pd.read_parquet(given / f"predictions/{name}.parquet").sort_values(
        "patient_id", ignore_index=True
    )
    assert expected.select_dtypes("float").std().max() > 5e-4  # or a constant would pass
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=0, atol=1e-5)


def test_the_pretrained_model_still_knows_the_patients_that_it_saw(given):
    run = given / "run"
    study = {"labels": given / "labels.csv", "outcome": "died", "method": "stack", "folds": 2, "seeds": 1}
    with pytest.raises(longnote.InputError, match=r"was trained on \d+ of the 40 test patients"):
        longnote.outcome(given / "notes.csv", out=given / "fresh", model=run / "pretrain/model", **study)


def test_status_reads_the_folder_and_changes_nothing(given):
    before = snapshot(given)
    found = longnote.status(out=given / "run")
    for command, facts in RESULTS["status"].items():
        assert_holds(found[command], facts)
    assert snapshot(given) == before
