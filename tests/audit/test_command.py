import json
import runpy
import shutil
import sys

import pandas as pd
import pytest

import longnote
from longnote.matcher import model as matcher
from tests.support.charts import chart_rows, moved, note_of
from tests.support.cluster import CHECKOUT
from tests.support.files import snapshot, write_csv

MARKUP, FORMULA = "<script>alert(1)</script>", "=1+1"
MOVES = {"003-0": "020", "040-1": "005"}
ROWS = [
    *moved(chart_rows(50), MOVES),
    {"note_id": FORMULA, "patient_id": "011", "text": f"@{MARKUP} {note_of(30, 9)}"},
    {"note_id": "alone", "patient_id": "alone", "text": note_of(70, 0)},
]
TONIGHT = [
    {"note_id": "right", "patient_id": "007", "text": note_of(7, 9)},
    {"note_id": "wrong", "patient_id": "007", "text": note_of(8, 9)},
    {"note_id": "new", "patient_id": "new", "text": note_of(71, 0)},
]


def review(out, name="review.csv"):
    return pd.read_csv(out / "audit" / name, dtype=str, keep_default_na=False)


def scores(out):
    return pd.read_parquet(out / "audit/scores.parquet").set_index("note_id")


def run_job(name, *arguments):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit_:
        patch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(CHECKOUT / "jobs" / name), run_name="__main__")
    return exit_.value.code


@pytest.fixture(scope="module")
def first_audit(shared_ray, tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    with pytest.MonkeyPatch.context() as patch:  # so that both passes have shards to send to Ray
        patch.setattr(matcher, "_NOTES_PER_SHARD", 30)
        patch.setattr(matcher, "_TRAINING_NOTES", 160)
        flags = ["--out", folder / "out", "--model", tiny_model(), "--workers", 1]
        assert run_job("audit.py", write_csv(folder / "notes.csv", ROWS), *flags) == 0
    return folder


@pytest.fixture
def audited(first_audit, tmp_path):
    return first_audit / "notes.csv", shutil.copytree(first_audit / "out", tmp_path / "out")


def test_the_misfiled_notes_are_the_alerts_and_no_text_is_shown(audited):
    _, out = audited
    found, listed = scores(out), review(out)
    assert list(found.columns[:3]) == ["patient_id", "suspicion", "suggested_patient_id"]
    assert found["patient_id"].to_dict() == {row["note_id"]: row["patient_id"] for row in ROWS}
    assert found.loc[found["suspicion"].isna(), "status"].to_dict() == {"alone": "only note"}
    suggested = dict(zip(listed["note_id"], listed["suggested_patient_id"], strict=True))
    assert suggested == {"003-0": "003", "040-1": "040", f"'{FORMULA}": "030"}
    assert [name.lstrip("'") for name in listed["note_id"]] == list(found["suspicion"].nlargest(3).index)
    written = b"".join(path.read_bytes() for path in (out / "audit").glob("*.*") if path.suffix != ".parquet")
    assert [word for word in ROWS[12]["text"].split() if word.encode() in written] == []


def test_a_matcher_and_its_results_can_live_in_an_object_store(audited, bucket, tmp_path):
    notes, out = audited
    longnote.audit(notes, out=bucket, store=out / "store", fitted=out / "audit/model")
    (tmp_path / "none.csv").write_text("")
    summary = longnote.audit(tmp_path / "none.csv", out=bucket, append=True, fitted=f"{bucket}/audit/model")
    assert (summary["run"], summary["notes"], summary["alerts"]) == (2, len(ROWS), 0)


def test_a_saved_matcher_repeats_the_scores_and_excerpts_stay_text(audited):
    notes, out = audited
    before = scores(out)
    summary = longnote.audit(notes, out=out, fitted=out / "audit/model", excerpts=True, budget=5)
    assert scores(out)["suspicion"].to_numpy() == pytest.approx(before["suspicion"], abs=1e-3, nan_ok=True)
    listed, page = review(out).set_index("note_id"), (out / "audit/report.html").read_text()
    assert (len(listed), summary["estimate"]["budget"]) == (5, 5)
    assert listed.loc[f"'{FORMULA}", "excerpt"].startswith(f"'@{MARKUP}")
    assert "&lt;script&gt;" in page
    assert MARKUP not in page
    shared = set(listed.loc["003-0", "terms_suggested"].split(", "))
    nearest = next(row for row in ROWS if row["note_id"] == listed.loc["003-0", "nearest_note_suggested"])
    assert shared <= set(ROWS[12]["text"].split()) & set(nearest["text"].split())


def test_nights_check_new_notes_keep_earlier_lists_and_remember_dismissals(audited, tmp_path):
    _, out = audited
    before, tonight = scores(out), write_csv(tmp_path / "tonight.csv", TONIGHT)
    assert run_job("nightly.py", tonight, "--out", out) == 0
    summary = json.loads((out / "audit/summary.json").read_text())
    assert [summary[name] for name in ("notes_encoded", "notes_checked", "notes_not_checkable")] == [3, 2, 1]
    assert review(out)[["note_id", "suggested_patient_id"]].to_numpy().tolist() == [["wrong", "008"]]
    pd.testing.assert_frame_equal(scores(out).loc[before.index], before)

    (tmp_path / "none.csv").write_text("note_id,patient_id,text\n")
    (tmp_path / "decisions.csv").write_text(f"note_id,decision\nwrong,dismissed\n'{FORMULA},dismissed\n")
    assert (
        run_job("nightly.py", tmp_path / "none.csv", "--out", out, "--decisions", tmp_path / "decisions.csv")
        == 0
    )
    assert (len(review(out)), len(scores(out))) == (0, len(ROWS) + 3)
    earlier = sorted((out / "audit/earlier").iterdir())
    assert [len(review(out, path)) for path in earlier] == [3, 1]

    # Sent again, a dismissed note stays away. Under another patient it is a new question.
    again = [TONIGHT[1], ROWS[-2] | {"patient_id": "012"}]
    summary = longnote.audit(write_csv(tonight, again), out=out, append=True, fitted=out / "audit/model")
    assert (review(out)["note_id"].tolist(), summary["alerts_dismissed"]) == ([f"'{FORMULA}"], 1)


def test_a_refusal_loses_nothing(audited, cli, tiny_model, tmp_path):
    notes, out = audited
    before, fitted = snapshot(out / "audit", out / "corpus"), ["--fitted", out / "audit/model"]
    for arguments, message in [
        (
            ["audit", write_csv(tmp_path / "few.csv", ROWS[:12]), "--model", tiny_model()],
            "needs 10 such patients",
        ),
        (["audit", notes, *fitted, "--model", tiny_model(seed=1)], "other weights"),
        (["audit", notes, *fitted, "--unit", "sentence"], "fitted with --unit note"),
        (["audit", notes, *fitted, "--decisions", tmp_path / "absent.csv"], "absent.csv"),
        (["similar", notes, *fitted, "--patient", "7"], "No note is of the patient 7"),
        (["similar", notes, "--patient", "007", "--all"], "Give one of"),
    ]:
        result = cli(*arguments, "--out", out)
        assert (result.code, message in result.err) == (2, True), result.err
    assert snapshot(out / "audit", out / "corpus") == before


def test_similar_answers_for_all_for_one_and_for_a_text(audited, tiny_model, tmp_path):
    notes, out = audited
    file, options = out / "similar/neighbours.parquet", {"out": out, "model": tiny_model(), "neighbours": 3}
    split = write_csv(tmp_path / "split.csv", moved(ROWS, {"009-0": "again", "009-1": "again"}))
    assert run_job("similar.py", split, "--all", "--out", out, "--fitted", out / "audit/model") == 0
    found = pd.read_parquet(file)
    assert list(found.columns) == ["patient_id", "rank", "neighbour_id", "score"]
    assert len(found) == 52 * 10
    pairs = pd.read_csv(out / "similar/duplicates.csv", dtype=str)
    assert pairs.iloc[:, :2].to_numpy().tolist() == [["009", "again"]]

    longnote.similar(notes, patient="007", **options)
    assert {int(name) % 12 for name in pd.read_parquet(file)["neighbour_id"]} == {7}  # the same disease
    summary = longnote.similar(notes, text=note_of(13, 9), **options)
    assert {int(row["neighbour_id"]) % 12 for row in summary["nearest"]} == {1}
    assert note_of(13, 9) not in (out / "similar/summary.json").read_text()


def test_fusion_is_a_system_of_the_study_on_the_same_pairs(audited, tiny_model):
    notes, out = audited
    encoder = {"encoder": "bert_te", "overflow": "slide", "model": tiny_model(), "pooling": "max"}
    longnote.identify(notes, out=out, classifier=["cosine", "fusion"], seeds=1, **encoder)
    metrics = pd.read_csv(out / "identify/metrics.csv").set_index("classifier")
    assert metrics.loc["fusion", "auc"] > max(0.95, metrics.loc["cosine", "auc"])
    assert metrics.loc["fusion", "accuracy"] >= 0.85
    pairs = pd.read_parquet(out / "identify/predictions.parquet").groupby("classifier")[
        ["note_id", "patient_id"]
    ]
    assert pairs.get_group("fusion").to_numpy().tolist() == pairs.get_group("cosine").to_numpy().tolist()
    assert pd.read_csv(out / "identify/comparisons.csv")["between"].tolist() == ["classifiers"]


def test_a_note_entered_in_error_is_no_alert_and_supports_no_other_note(audited, tmp_path):
    _, out = audited
    retracted = {"note_id": "retracted", "patient_id": "alone", "text": ROWS[0]["text"]}
    rows = [row | {"is_error": row["note_id"] in ("003-0", "retracted")} for row in [*ROWS, retracted]]
    summary = longnote.audit(write_csv(tmp_path / "n.csv", rows), out=out, fitted=out / "audit/model")
    assert set(review(out)["note_id"]) == {"040-1", f"'{FORMULA}"}
    unchecked = scores(out).query("status != 'checked'")["status"].to_dict()
    assert unchecked == {"alone": "only note", "003-0": "entered in error", "retracted": "entered in error"}
    assert summary["notes_in_error"] == 2


def test_the_matcher_in_memory_gives_the_scores_of_the_command_in_the_order_given(audited):
    _, out = audited
    found = longnote.Matcher.load(out / "audit/model").score(pd.DataFrame(ROWS[::-1]))
    assert found["note_id"].tolist() == [row["note_id"] for row in ROWS[::-1]]
    pd.testing.assert_frame_equal(found.set_index("note_id"), scores(out), check_like=True, atol=1e-3)
