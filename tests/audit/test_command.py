import json
import runpy
import shutil
import sys

import pandas as pd
import pytest

import longnote
from longnote.engine.matching import checking, search
from longnote.io.workspace import Workspace
from longnote.matcher.inputs import filing, note_table
from longnote.tasks.audit import command
from tests.admin.traces import decide, decisions_of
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


def write_in_list(out, note_id, decision):
    listed = review(out).set_index("note_id")
    listed.loc[note_id, "decision"] = decision
    listed.to_csv(out / "audit/review.csv")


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
        patch.setattr(filing, "_NOTES_PER_SHARD", 30)
        patch.setattr(filing, "_TRAINING_NOTES", 160)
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
    decide(bucket, "003-0", "020", "dismissed")
    summary = longnote.audit(tmp_path / "none.csv", out=bucket, append=True, fitted=f"{bucket}/audit/model")
    assert (summary["run"], summary["notes"], summary["alerts"]) == (2, len(ROWS), 2)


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


def test_nights_check_new_notes_and_an_alert_stays_until_it_is_dismissed_or_moved(audited, tmp_path):
    _, out = audited
    before, tonight = scores(out), write_csv(tmp_path / "tonight.csv", TONIGHT)
    assert run_job("nightly.py", tonight, "--out", out) == 0
    summary = json.loads((out / "audit/summary.json").read_text())
    assert [summary[name] for name in ("notes_encoded", "notes_checked", "notes_not_checkable")] == [3, 2, 1]
    queue = review(out).set_index("note_id")
    assert queue["first_run"].to_dict() == {"003-0": "1", "040-1": "1", f"'{FORMULA}": "1", "wrong": "2"}
    assert queue.loc["wrong", "suggested_patient_id"] == "008"
    pd.testing.assert_frame_equal(scores(out).loc[before.index], before)

    # One decision is written into the list where it lies, and two come in a file.
    queue.loc["003-0", ["decision", "reviewer", "right_patient_id"]] = "confirmed", "ab", "003"
    queue.to_csv(out / "audit/review.csv")
    (tmp_path / "none.csv").write_text("note_id,patient_id,text\n")
    (tmp_path / "decisions.csv").write_text(f"note_id,decision\nwrong,dismissed\n'{FORMULA},dismissed\n")
    assert (
        run_job("nightly.py", tmp_path / "none.csv", "--out", out, "--decisions", tmp_path / "decisions.csv")
        == 0
    )
    queue = review(out).set_index("note_id")
    assert queue["decision"].to_dict() == {"003-0": "confirmed", "040-1": ""}
    assert (queue.loc["003-0", "reviewer"], len(scores(out))) == ("ab", len(ROWS) + 3)
    earlier = sorted((out / "audit/earlier").iterdir())
    assert [len(review(out, path)) for path in earlier] == [3, 4]

    # Sent again, a dismissed note stays away. Under another patient it is a new question, or is put right.
    again = [TONIGHT[1], ROWS[-2] | {"patient_id": "012"}, ROWS[12] | {"patient_id": "003"}]
    summary = longnote.audit(write_csv(tonight, again), out=out, append=True, fitted=out / "audit/model")
    assert (set(review(out)["note_id"]), summary["alerts_dismissed"]) == ({"040-1", f"'{FORMULA}"}, 1)


def test_a_dismissal_lapses_with_its_text_though_its_table_is_given_every_night(audited, tmp_path):
    _, out = audited
    dismissals = pd.DataFrame({"note_id": ["003-0", "040-1"], "decision": "dismissed"})
    night = {"out": out, "append": True, "fitted": out / "audit/model", "decisions": dismissals}
    assert longnote.audit(pd.DataFrame(TONIGHT[:1]), **night)["alerts_dismissed"] == 2
    edited = [
        {"note_id": "003-0", "patient_id": "020", "text": note_of(3, 9)},
        {"note_id": "040-1", "patient_id": "005", "text": note_of(5, 9)},  # corrected, and so no alert
    ]
    for notes in (edited, TONIGHT[:1]):
        longnote.audit(pd.DataFrame(notes), **night)
        assert review(out).set_index("note_id")["decision"].to_dict() == {"003-0": "", f"'{FORMULA}": ""}
    write_in_list(out, "003-0", "dismissed")
    assert longnote.audit(pd.DataFrame(TONIGHT[:1]), **night)["alerts_dismissed"] == 1


@pytest.mark.parametrize(
    ("owner", "step"), [(command, "read_alerts"), (command, "save_matcher"), (Workspace, "publish")]
)
def test_a_list_that_is_saved_while_an_audit_runs_is_read(audited, monkeypatch, owner, step):
    _, out = audited
    again = {"out": out, "fitted": out / "audit/model"}

    def with_an_edit(*arguments, real=getattr(owner, step), **options):  # noqa: B008
        write_in_list(out, "003-0", "confirmed")
        return real(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(owner, step, with_an_edit)
        longnote.audit(**again)
    assert decisions_of(out) == {("003-0", "020"): ("confirmed", None)}
    assert ",confirmed," in max(out.glob("audit/earlier/*")).read_text()
    assert not (out / "audit/replaced-review.csv").exists()


def test_a_corrected_note_is_no_alert_and_the_budget_goes_to_the_most_suspect_of_all_notes(audited):
    _, out = audited

    def queue_after(note, **settings):
        longnote.audit(pd.DataFrame([note]), out=out, append=True, refit=False, **settings)
        return set(pd.read_parquet(out / "audit/alerts.parquet")["note_id"])

    assert queue_after({"note_id": "040-1", "patient_id": "005", "text": note_of(5, 9)}) == {"003-0", FORMULA}
    assert queue_after(TONIGHT[0], budget=3) == set(scores(out)["suspicion"].nlargest(3).index)
    decide(out, "003-0", "020", "confirmed")
    assert "003-0" not in queue_after(
        {"note_id": "003-0", "patient_id": "003", "text": note_of(3, 0)}, budget=3
    )


def test_a_later_note_that_shares_only_a_template_carries_nothing(tiny_model, tmp_path):
    """Few notes have the template, and its phrases are as rare as those of the copied passage."""
    template = note_of(90, 0)
    rows = [
        row | {"chartdate": f"2024-01-1{row['note_id'][-1]}"}
        for row in moved(chart_rows(30), {"003-1": "020"})
    ]
    added = dict.fromkeys(["003-1", "020-2", "008-0", "015-0"], template) | {"020-3": note_of(3, 1)[:90]}
    rows = [row | {"text": f"{row['text']} {added.get(row['note_id'], '')}"} for row in rows]
    longnote.audit(pd.DataFrame(rows), out=tmp_path, model=tiny_model(), budget=120)
    assert review(tmp_path).set_index("note_id")["carried_by_notes"]["003-1"] == "020-3"


def test_an_edit_of_the_list_counts_after_the_page_has_touched_its_alert_and_the_clash_is_told_once(audited):
    _, out = audited
    again = {"out": out, "fitted": out / "audit/model"}
    decide(out, "003-0", "020", "dismissed")
    decide(out, "040-1", "005", comment="ask the ward")
    write_in_list(out, "003-0", "confirmed")
    write_in_list(out, "040-1", "confirmed")
    assert longnote.audit(**again)["decisions_clashed"] == ["003-0"]
    assert "had not seen" in (out / "audit/report.html").read_text()
    assert review(out).set_index("note_id").loc[list(MOVES), "decision"].tolist() == ["confirmed"] * 2
    assert longnote.audit(**again)["decisions_clashed"] == []


def test_an_alert_that_stays_below_the_threshold_does_not_raise_the_estimated_recall(audited, tmp_path):
    _, out = audited
    tonight = write_csv(tmp_path / "tonight.csv", TONIGHT)
    night = {"append": True, "fitted": out / "audit/model"}
    plain = longnote.audit(tonight, out=shutil.copytree(out, tmp_path / "plain"), **night)
    confirmed = write_csv(tmp_path / "decisions.csv", [{"note_id": "009-0", "decision": "confirmed"}])
    summary = longnote.audit(tonight, out=out, decisions=confirmed, **night)
    assert summary["alerts"] == plain["alerts"] + 1
    assert summary["estimate"] == pytest.approx(plain["estimate"], abs=0.01)


def test_a_budget_makes_alerts_wait_and_a_later_copy_is_listed(audited, tmp_path):
    _, out = audited
    night = {"out": out, "append": True, "fitted": out / "audit/model"}
    later = {"note_id": "later", "patient_id": "020", "text": f"{note_of(20, 9)} {ROWS[12]['text'][:90]}"}
    summary = longnote.audit(write_csv(tmp_path / "night.csv", [later]), budget=1, **night)
    assert (summary["alerts"], summary["alerts_waiting"]) == (1, 2)
    longnote.audit(tmp_path / "night.csv", **night)
    assert review(out).set_index("note_id")["carried_by_notes"].to_dict() == {
        "003-0": "later",
        "040-1": "",
        f"'{FORMULA}": "",
    }


@pytest.mark.parametrize("is_fitted", [True, False])
def test_a_selection_leaves_the_other_notes_their_scores_alerts_and_decisions(audited, tiny_model, is_fitted):
    _, out = audited
    notes = pd.DataFrame(ROWS).assign(category="Nursing")
    notes.loc[notes["note_id"].str.endswith("-1"), "category"] = "Radiology"
    longnote.ingest(notes, out=out, append=True)
    listed = review(out).set_index("note_id")
    listed.loc["003-0", "decision"] = "confirmed"
    listed.to_csv(out / "audit/review.csv")
    before = scores(out)
    matcher = {"fitted": out / "audit/model"} if is_fitted else {"model": tiny_model()}

    summary = longnote.audit(out=out, category="radiology", **matcher)
    nursing = notes["note_id"][notes["category"] == "Nursing"].tolist()
    pd.testing.assert_frame_equal(scores(out).loc[nursing], before.loc[nursing])
    assert (summary["notes_checked"], set(scores(out).drop(nursing)["run"])) == (50, {2})
    decisions = review(out).set_index("note_id")["decision"].to_dict()
    assert decisions == {"003-0": "confirmed", "040-1": "", f"'{FORMULA}": ""}
    assert longnote.status(out=out)["audit"]["state"] == "done"

    longnote.ingest(pd.DataFrame(TONIGHT).assign(category="Nursing"), out=out, append=True)
    longnote.audit(out=out, category="Radiology", fitted=out / "audit/model")
    assert longnote.status(out=out)["audit"]["state"] == "stale"
    longnote.audit(out=out, category="Nursing", fitted=out / "audit/model")
    assert "wrong" in set(review(out)["note_id"])
    assert longnote.status(out=out)["audit"]["state"] == "done"


def test_the_report_names_a_trait_that_conflicts_too_often_to_count(tiny_model, tmp_path):
    notes = pd.DataFrame(chart_rows(15))
    notes["text"] += " DOB: 2101-01-01"
    patients = notes[["patient_id"]].drop_duplicates().assign(birth_date="1960-03-04")
    summary = longnote.audit(notes, patients=patients, out=tmp_path, model=tiny_model())
    assert summary["distrusted_traits"] == ["birth date"]
    assert "The birth date in many notes disagreed" in (tmp_path / "audit/report.html").read_text()


def test_a_later_audit_has_the_peers_model_and_registration_table_of_the_last(tiny_model, tmp_path):
    notes = pd.DataFrame(chart_rows(15)).assign(ward="a")
    notes.loc[0, "text"] += " a 55-year-old male"
    registered = [{"patient_id": f"{number:03d}", "sex": "F", "age": 30} for number in range(15)]
    patients = write_csv(tmp_path / "p.csv", registered)
    options = {"out": tmp_path / "out", "model": tiny_model()}
    first = longnote.audit(notes, patients=patients, peer_column="ward", language="fr", **options)
    later = longnote.audit(out=options["out"])
    assert (later["peer_columns"], later["settings"]["language"]) == (["ward"], "fr")
    assert later["model"] == first["model"]
    assert "registered female" in review(options["out"]).set_index("note_id").loc["000-0", "evidence"]
    longnote.erase(patient="014", out=options["out"], confirm=True)
    after_erasing = longnote.audit(out=options["out"])
    assert after_erasing["settings"] == later["settings"]
    (tmp_path / "p.csv").unlink()
    with pytest.raises(longnote.InputError, match="patients=, or give inherit=False"):
        longnote.audit(**options)
    summary = longnote.audit(inherit=False, **options)
    assert (summary["peer_columns"], summary["settings"]["patients"]) == ([], None)


def test_erasing_a_patient_keeps_the_decisions_about_the_others(audited, tiny_model):
    _, out = audited
    listed = review(out).set_index("note_id")
    listed.loc["003-0", ["decision", "right_patient_id", "comment"]] = (
        "confirmed",
        "003",
        "is the other one's",
    )
    listed.loc[["040-1", f"'{FORMULA}"], "decision"] = "dismissed"
    listed.to_csv(out / "audit/review.csv")
    for patient in ("004", "005"):
        longnote.erase(out=out, patient=patient, confirm=True)
    assert [path.name for path in (out / "audit").rglob("[!.]*.*")] == ["decisions.parquet"]
    kept = pd.read_parquet(out / "audit/decisions.parquet").set_index("note_id")
    assert kept["decision"].to_dict() == {"003-0": "confirmed", FORMULA: "dismissed"}
    assert kept.loc["003-0", ["right_patient_id", "comment"]].tolist() == ["003", "is the other one's"]
    longnote.audit(out=out, model=tiny_model())
    assert review(out).set_index("note_id")["decision"].to_dict() == {"003-0": "confirmed"}


def test_a_corpus_of_many_blocks_gives_the_same_alerts_and_a_night_reads_few_notes(
    shared_ray, audited, tiny_model, tmp_path, monkeypatch
):
    _, out = audited
    monkeypatch.setattr(note_table, "BLOCK_NOTES", 160)
    monkeypatch.setattr(checking, "_SUSPECTS", 40)
    monkeypatch.setattr(search, "_PRODUCTS_IN_THE_DRIVER", 0)
    rows = [*ROWS, *chart_rows(90)[200:]]
    summary = longnote.audit(write_csv(tmp_path / "n.csv", rows), out=out, model=tiny_model(), workers=1)
    assert summary["share_searched"] == pytest.approx(40 / len(rows), abs=0.01)
    suggested = review(out).set_index("note_id")["suggested_patient_id"].to_dict()
    assert suggested == {"003-0": "003", "040-1": "040", f"'{FORMULA}": "030"}
    assert scores(out).query("status == 'checked'")["suggested_patient_id"].notna().sum() == len(rows) - 1
    assert [path.name for path in (out / "store/signatures").iterdir()] == [summary["signatures"]]

    read, texts = [], note_table.Block.texts
    monkeypatch.setattr(
        note_table.Block, "texts", lambda block, corpus: read.extend(block.numbers) or texts(block, corpus)
    )
    monkeypatch.setattr("longnote.engine.on_demand.has_cluster", bool)
    monkeypatch.setattr("longnote.engine.on_demand._MOST_SHARDS_HERE", 9)
    wrong = {"note_id": "wrong", "patient_id": "007", "text": note_of(88, 9)}
    longnote.audit(
        write_csv(tmp_path / "night.csv", [wrong]), out=out, append=True, fitted=out / "audit/model"
    )
    assert review(out).set_index("note_id").loc["wrong", "suggested_patient_id"] == "088"
    assert 0 < len(set(read)) < len(rows) / 2


def test_peers_and_registration_reach_the_list_and_the_library_but_no_name_is_kept(
    tiny_model, tmp_path, caplog
):
    caplog.set_level("DEBUG", "longnote")
    patients = pd.DataFrame(
        {"patient_id": [f"{p:03d}" for p in range(52)], "sex": ["F", "M"] * 26, "age": 63}
    )
    patients["name"] = [f"Zqfamily{p}, Zqgiven{p}" for p in range(52)]
    rows = [row | {"Ward": f"w{int(row['patient_id']) % 3}", "comment": "x"} for row in chart_rows(50)]
    rows[0]["text"] += " a 55-year-old male"
    rows.append(
        {
            "note_id": "first",
            "patient_id": "050",
            "text": "Patient: Zqgiven51 Zqfamily51",
            "Ward": "w0",
            "comment": "x",
        }
    )
    notes, out = pd.DataFrame(rows).assign(chartdate="2024-05-01", category="Nursing"), tmp_path / "out"
    options = {"out": out, "patients": patients, "keep_column": "comment"}
    summary = longnote.audit(notes, model=tiny_model(), peer_column="ward", **options)
    listed = review(out).set_index("note_id")
    assert set(listed.index) == {"000-0", "first"}
    assert listed.loc["000-0", "evidence"].startswith("Says 55-year-old male; registered female, 63.")
    described = listed.loc["first", ["suggested_patient_id", "note_date", "category", "ward", "kept_comment"]]
    assert described.tolist() == ["051", "2024-05-01", "Nursing", "w0", "x"]
    written = b"".join(path.read_bytes() for path in (out / "audit").rglob("*.*"))
    assert b"zqgiven" not in (written + caplog.text.encode()).lower()
    assert summary["estimate"] in summary["estimates"]
    found = longnote.Matcher.load(out / "audit/model").score(notes, patients=patients).set_index("note_id")
    pd.testing.assert_frame_equal(found, scores(out), check_like=True, atol=1e-3)
    with pytest.raises(longnote.InputError, match="fitted with peer_column= ward"):
        longnote.audit(fitted=out / "audit/model", peer_column="comment", **options)


def test_a_refusal_loses_nothing(audited, cli, tiny_model, tmp_path):
    notes, out = audited
    before, fitted = snapshot(out / "audit", out / "corpus"), ["--fitted", out / "audit/model"]
    for arguments, message in [
        (
            ["audit", write_csv(tmp_path / "few.csv", ROWS[:12]), "--replace", "--model", tiny_model()],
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


@pytest.mark.slow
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
