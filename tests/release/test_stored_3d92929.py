"""What commit 3d92929 stored still opens, and gives what it gave. Only the public surface is used."""

import json
import shutil

import pandas as pd
import pytest
from scipy.special import logit

import longnote
from tests.release.releases import FIXTURES, assert_holds, copy_of, encoding, notes_of
from tests.support.files import assert_same_vectors, read_rows, read_vectors, write_csv

RELEASED = FIXTURES / "3d92929/run"
RESULTS = json.loads((FIXTURES / "3d92929/results.json").read_text())
CORPUS = json.loads((RELEASED / "corpus/summary.json").read_text())
PAPER = {"encoder": "bert_te_sliding", "pooling": "mean_max"}


@pytest.fixture
def given(tmp_path):
    return copy_of("3d92929", tmp_path / "given")


def assert_released_vectors(run, tolerance):
    for level in ("notes", "patients"):
        assert_same_vectors(read_vectors(run, level), read_vectors(RELEASED, level), tolerance)


def test_the_corpus_keeps_its_digest_when_a_note_is_sent_again(given):
    again = pd.read_csv(given / "notes.csv", dtype=str).head(1).to_dict("records")
    summary = longnote.ingest(write_csv(given / "again.csv", again), out=given / "run", append=True)
    assert (summary["notes"], summary["digest"]) == (CORPUS["notes"], CORPUS["digest"])


def test_the_corpus_takes_an_append_and_keeps_its_notes(given):
    summary = longnote.ingest(given / "more_notes.csv", out=given / "run", append=True)
    found, before = notes_of(given / "run"), notes_of(RELEASED)
    assert found.keys() - before.keys() == {"001-4", "002-4", "041-4"}
    for note_id, note in before.items():
        assert_holds(found[note_id], note)
    assert summary["digest"] == RESULTS["digest_after_append"]


def test_embed_finds_every_vector_in_the_store(given):
    """The store's key holds the version of sentencex, so this needs the release's: 1.0.32."""
    shutil.rmtree(given / "run/embed")
    summary = longnote.embed(given / "notes.csv", out=given / "run", **PAPER, **encoding(given))
    assert (summary["notes_encoded"], summary["notes_reused"]) == (0, CORPUS["notes"])
    assert summary["corpus_digest"] == CORPUS["digest"]
    assert_released_vectors(given / "run", 1e-6)


def test_a_fresh_encoding_gives_the_same_vectors(given):
    summary = longnote.embed(given / "notes.csv", out=given / "fresh", **PAPER, **encoding(given))
    assert summary["notes_encoded"] == CORPUS["notes"]
    assert_released_vectors(given / "fresh", 1e-4)


def test_the_matcher_gives_the_same_alerts_and_the_decisions_stand(given):
    run = given / "run"
    summary = longnote.audit(
        given / "notes.csv", out=run, fitted=run / "audit/model", budget=5, **encoding(given)
    )
    assert (summary["notes_encoded"], summary["alerts_dismissed"]) == (0, 1)

    found, expected = (
        pd.read_parquet(folder / "audit/scores.parquet").set_index("note_id").sort_index()
        for folder in (run, RELEASED)
    )
    assert set(found["run"]) == {3}  # scored anew, not carried over
    same = ["patient_id", "status", "text_hash"]
    pd.testing.assert_frame_equal(found[same], expected[same])
    # The weights are the release's, but the search for candidates is now exhaustive.
    is_same = found["suggested_patient_id"] == expected["suggested_patient_id"]
    assert is_same.mean() > 0.9 and is_same[expected["suspicion"] > 0.2].all()
    change = (
        logit(found["suspicion"].clip(upper=0.9999)) - logit(expected["suspicion"].clip(upper=0.9999))
    ).dropna()
    assert change.drop("013-1").abs().max() < 1
    assert change["013-1"] > 0  # the release overlooked that its stated sex is not the chart's

    decided = {row["decision"]: row["note_id"] for row in read_rows(RELEASED / "audit/decisions.parquet")}
    listed, earlier = (
        pd.read_csv(folder / "audit/review.csv", dtype=str).set_index("note_id") for folder in (run, RELEASED)
    )
    assert list(listed.index) == list(earlier.index)
    assert decided["dismissed"] == expected["suspicion"].idxmax() not in listed.index
    assert listed["decision"].dropna().to_dict() == {decided["confirmed"]: "confirmed"}


@pytest.mark.parametrize("method", ["tfidf", "xgboost", "lstm", "bert"])
def test_a_saved_model_gives_the_same_probabilities(given, method):
    run = given / "run"
    fitted = run / f"outcome/models/died-{method}-seed0"
    longnote.predict(given / "notes.csv", fitted=fitted, examples=given / "labels.csv", out=run, device="cpu")
    found, expected = (
        pd.read_parquet(path).sort_values("patient_id", ignore_index=True)
        for path in (run / "predict/predictions.parquet", given / f"predictions/{method}.parquet")
    )
    assert expected["probability"].std() > 5e-4  # far above the tolerance, or a constant would pass
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=0, atol=1e-5)


def test_status_reads_the_folder(given, cli):
    found = longnote.status(out=given / "run")
    for command, facts in RESULTS["status"].items():
        assert_holds(found[command], facts)
    assert cli("status", "--out", given / "run").code == 0


def test_erase_removes_a_patient_and_the_results_from_the_folder(given):
    run, expected = given / "run", RESULTS["erase"]

    def stored():
        return {row["text_hash"] for part in run.glob("store/**/*.parquet") for row in read_rows(part)}

    kept = {note_id: note for note_id, note in notes_of(run).items() if note["patient_id"] != "001"}
    erased = longnote.erase(patient="001", out=run, confirm=True)
    assert (erased["notes"], erased["vectors"]) == (expected["notes"], expected["vectors"])
    assert notes_of(run).keys() == kept.keys()
    assert stored() == {note["text_hash"] for note in kept.values()}
    left = [path for folder in expected["folders"] for path in (run / folder).rglob("*") if path.is_file()]
    assert {path.name for path in left} <= {".longnote-files.json", "decisions.parquet"}
