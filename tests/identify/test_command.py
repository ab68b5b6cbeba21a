import html
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn import metrics

import longnote
from longnote.io.storage import Location
from longnote.recipes.demo.notes import write_noteevents
from longnote.tasks.identify.settings import IdentifySettings
from tests.support.cluster import CHECKOUT
from tests.support.files import read_rows, read_vectors, snapshot, write_csv
from tests.support.reference import pool
from tests.support.studies import themed_notes

TABLE_2 = CHECKOUT / "jobs/identify_table2.yaml"
KEYS = ["encoder", "model", "pooling", "features", "classifier", "seed"]
LEXICAL = {"encoder": "tfidf", "pooling": "avg", "features": "interaction", "seeds": 2}


def table(out, name):
    return pd.read_csv(Path(out, "identify", f"{name}.csv"))


def run_slice(folder, model, *encoders):
    """The paper's job on a generated NOTEEVENTS, cut down to a few of its rows."""
    write_noteevents(Location.parse(folder / "<b>NOTEEVENTS.csv.gz"), patients=30)
    options = {"encoder": list(encoders), "pooling": ["mean_max"], "seeds": 2, "model": model}
    options |= {"classifier": ["lr", "rf", "dt", "svm", "xgboost", "cosine"], "han_width": 8, "epochs": 2}
    options |= {
        "train_backbone": False,
        "dropout": 0,
        "config": TABLE_2,
        "notes": folder / "<b>NOTEEVENTS.csv.gz",
    }
    return folder / "out", options, longnote.identify(out=folder / "out", **options)


@pytest.fixture(scope="module")
def slice_of_table_2(tiny_model, tmp_path_factory):
    return run_slice(tmp_path_factory.mktemp("table2"), tiny_model(), "bert_te_sliding")


@pytest.fixture(scope="module")
def slice_with_han(shared_ray, tiny_model, tmp_path_factory):
    return run_slice(tmp_path_factory.mktemp("han"), tiny_model(), "bert_te_sliding", "han")


@pytest.fixture
def han_study(slice_with_han, tmp_path):
    return shutil.copytree(slice_with_han[0], tmp_path / "out"), slice_with_han[1]


@pytest.fixture
def study(slice_of_table_2, tmp_path):
    return shutil.copytree(slice_of_table_2[0], tmp_path / "out"), slice_of_table_2[1]


@pytest.fixture
def themed(tmp_path):
    return write_csv(tmp_path / "themed.csv", themed_notes(60))


@pytest.mark.parametrize(
    ("name", "trials"), [("study", 6 * 2), pytest.param("han_study", 2 * 6 * 2, marks=pytest.mark.slow)]
)
def test_the_metrics_are_those_of_the_predictions_and_all_systems_share_the_pairs(request, name, trials):
    out, _ = request.getfixturevalue(name)
    found, predictions = table(out, "metrics"), pd.read_parquet(out / "identify/predictions.parquet")
    assert list(found.columns[:11]) == [*KEYS, "accuracy", "precision", "recall", "f1", "auc"]
    assert (len(found), set(found["status"])) == (trials, {"done"})
    pairs = pd.read_parquet(out / "identify/pairs.parquet").query("split == 'test'")
    for key, rows in predictions.groupby(KEYS):
        row = found.set_index(KEYS).loc[key]
        assert row["auc"] == pytest.approx(metrics.roc_auc_score(rows["label"], rows["score"]))
        assert row["accuracy"] == pytest.approx((rows["label"] == rows["predicted"]).mean())
        same = pairs[pairs["seed"] == key[-1]]
        assert (
            rows[["note_id", "patient_id"]].to_numpy().tolist()
            == same[["note_id", "patient_id"]].to_numpy().tolist()
        )


def test_cosine_scores_follow_from_the_vectors_that_embed_exports(study, tiny_model):
    out, options = study
    predictions = pd.read_parquet(out / "identify/predictions.parquet")
    rows = predictions.query("classifier == 'cosine' and encoder == 'bert_te_sliding' and label == 1")
    # With no rule but the category, the cohort differs only in the few charts that the generator spoiled.
    longnote.embed(options["notes"], out=out, model=tiny_model(), category="Physician", replace=True)
    vectors, notes = read_vectors(out), pd.DataFrame(read_rows(out / "corpus/notes"))
    clean = notes.groupby("patient_id").filter(lambda chart: chart["charttime"].is_unique)
    rows = rows[rows["patient_id"].isin(clean["patient_id"])]
    assert len(rows) > 4
    for row in rows.itertuples():
        others = clean[(clean["patient_id"] == row.patient_id) & (clean["note_id"] != row.note_id)]["note_id"]
        history, target = pool([vectors[n] for n in others], "mean_max"), np.tile(vectors[row.note_id], 2)
        assert row.score == pytest.approx(
            metrics.pairwise.cosine_similarity([history], [target])[0, 0], abs=1e-5
        )


@pytest.mark.slow
def test_one_pass_serves_han_and_the_sliding_encoder(slice_with_han):
    summary = slice_with_han[2]
    assert (summary["trials"], summary["trials_failed"]) == (2 * 6 * 2, 0)
    assert [(run["kind"], run["notes_encoded"]) for run in summary["encodings"]] == [
        ("segments", summary["notes"]),
        ("notes", 0),
    ]


def test_the_report_stands_alone_labels_what_is_published_and_holds_no_note(study):
    out, options = study
    page = (out / "identify/report.html").read_text()
    assert {source[:5] for source in re.findall(r'src="([^"]*)"', page)} == {"data:"}
    for part in (
        "chosen on the test set",
        "Published results, not measured here",
        "33,007",
        "pretraining may",
        "not the paper&#39;s model",
    ):
        assert part in page
    best = table(out, "best").iloc[0]
    assert f"{best['auc']:.3f} ± {best['auc_std']:.3f}" in page
    assert "<b>" not in page
    assert not re.search(r"\bnan\b|SYNTHETIC NOTE", re.sub(r'src="[^"]*"', "", page), re.IGNORECASE)
    assert r"mean\_max" in (out / "identify/latex/best_concat.tex").read_text()
    shown = yaml.safe_load(html.unescape(re.search(r"(?s)<pre>(.*)</pre>", page)[1]))
    assert IdentifySettings(**shown) == IdentifySettings.load(out=shown["out"], **options)


def test_a_wider_grid_runs_only_what_is_new(study):
    out, options = study
    before = table(out, "metrics")
    wider = options | {"features": ["concat", "interaction"], "classifier": ["lr", "cosine"], "out": out}
    assert longnote.identify(**wider, dry_run=True)["trials_left"] == 2
    summary = longnote.identify(**wider)
    assert (summary["trials"], summary["trials_run"]) == (3 * 2, 2)
    assert not any(run["notes_encoded"] for run in summary["encodings"])
    assert len(table(out, "metrics").merge(before)) == 2 * 2


@pytest.mark.parametrize("change", [{"draws": 2}, {"stride": 100}, {"remove_marks": True}, {"rank": False}])
def test_a_changed_setting_reuses_no_stale_trial(study, change):
    out, options = study
    planned = longnote.identify(out=out, dry_run=True, **options | change)
    assert planned["trials_left"] == planned["trials"]


@pytest.mark.parametrize(
    ("change", "left"), [({"han_width": 9}, 2 * 6), ({"learning_rate": 1}, 2 * 6), ({"htn_layers": 1}, 0)]
)
@pytest.mark.slow
def test_a_setting_of_han_affects_its_trials_alone(han_study, change, left):
    assert longnote.identify(out=han_study[0], dry_run=True, **han_study[1] | change)["trials_left"] == left


@pytest.mark.slow
def test_htn_trains_its_backbone_on_two_workers(han_study):
    out, options = han_study
    changes = {
        "encoder": "htn",
        "classifier": "cosine",
        "seeds": 1,
        "train_workers": 2,
        "train_backbone": True,
    }
    summary = longnote.identify(out=out, **options | changes)
    assert (summary["trials_failed"], summary["encodings"]) == (0, [])
    assert table(out, "training")["held_out_loss"].nunique() == 3


@pytest.mark.slow
def test_two_workers_train_the_same_model_as_one(han_study):
    out, options = han_study
    one = table(out, "training").query("seed == 0")["held_out_loss"].tolist()
    shutil.rmtree(out / "cache")
    longnote.identify(
        out=out, **options | {"encoder": "han", "classifier": "cosine", "seeds": 1, "train_workers": 2}
    )
    assert table(out, "training")["held_out_loss"].tolist() == pytest.approx(one, abs=1e-4)
    assert one[-1] != pytest.approx(one[0], abs=1e-3)


def test_a_search_is_won_on_validation_and_a_failed_trial_is_reported(cli, themed, tmp_path):
    search = {"lr": {"C": [1e-3, 1e3]}, "xgboost": {"max_depth": -1}}
    config = tmp_path / "c.yaml"
    config.write_text(json.dumps(LEXICAL | {"classifier": ["lr", "xgboost", "cosine"], "search": search}))
    result = cli("identify", themed, "--config", config, "--out", tmp_path / "out")
    assert (result.code, "2 trials failed" in result.err) == (1, True)
    searched, found = table(tmp_path / "out", "search"), table(tmp_path / "out", "metrics")
    winners = searched.loc[
        searched.groupby("seed")["validation_auc"].idxmax(), ["seed", "parameters", "validation_auc"]
    ]
    assert len(found.query("classifier == 'lr'").merge(winners)) == 2
    assert found.query("status == 'failed'")["classifier"].tolist() == ["xgboost"] * 2
    assert table(tmp_path / "out", "failures")["reason"].str.contains("XGBoostError").all()
    assert "2 of 2 failed" in (tmp_path / "out/identify/report.html").read_text()


@pytest.mark.slow
def test_xgboost_trains_across_workers_with_ray_train(shared_ray, themed, tmp_path):
    options = LEXICAL | {"classifier": "xgboost", "seeds": 1, "draws": 3, "out": tmp_path}
    scores = []
    for engine in ("trial", "ray_train"):
        assert longnote.identify(themed, xgboost_engine=engine, **options)["trials_run"] == 1
        scores.append(pd.read_parquet(tmp_path / "identify/predictions.parquet")["score"])
    assert np.corrcoef(*scores)[0, 1] > 0.9


def test_look_alikes_leave_out_the_concatenation_unless_it_is_asked_for(cli, themed, tmp_path):
    flags = ["--encoder", "tfidf", "--negatives", "look_alike", "--out", tmp_path / "out", "--dry-run"]
    assert re.search(r"Features\W+interaction\n", cli("identify", themed, *flags).out)
    assert re.search(r"Features\W+concat\n", cli("identify", themed, *flags, "--features", "concat").out)


def test_a_dry_run_of_table_2_plans_its_22_rows(cli, study, tiny_model, tmp_path):
    flags = ["--config", TABLE_2, "--model", tiny_model(), "--out", tmp_path / "new", "--dry-run"]
    printed = cli("identify", study[1]["notes"], *flags).out
    assert re.search(r"Published cohort\) +33,007 +6,174", printed)
    assert f"{22 * 5 * 3}, of which 330 are left" in printed
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--max-patients", "9"], "Too few patients"),
        (["--test-share", "0.01"], "only one class"),
        (["--pooling", "att"], "han alone"),
        (["--target", "latest", "--draws", "2"], "--draws 1"),
        (["--trial-cpus", "64"], "No node has 64 CPU"),
        (["--encoder", "han", "--train-workers", "64"], "can never be scheduled"),
        (["--xgboost-engine", "ray_train", "--xgboost-workers", "64"], "can never be scheduled"),
        (["--xgboost-engine", "xgboost_ray"], "longnote[xgboost-ray]"),
    ],
)
def test_a_study_that_cannot_run_is_refused_before_any_encoding(cli, study, themed, tiny_model, flags, cause):
    out, _ = study
    kept = [out / name for name in ("corpus", "store", "identify")]
    before = snapshot(*kept)
    result = cli("identify", themed, "--out", out, "--replace", "--model", tiny_model(), *flags)
    assert (result.code, cause in result.err) == (2, True)
    assert snapshot(*kept) == before


@pytest.mark.parametrize("job", sorted(path.name for path in CHECKOUT.glob("jobs/identify_*.yaml")))
def test_every_shipped_job_plans(study, tiny_model, tmp_path, job):
    options = {
        "config": CHECKOUT / "jobs" / job,
        "model": tiny_model(),
        "out": tmp_path / "new",
        "dry_run": True,
    }
    assert longnote.identify(study[1]["notes"], **options)["trials_left"] > 0
