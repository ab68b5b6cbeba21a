from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from longnote.errors import InputError
from longnote.tasks.outcome.kinds import Binary
from longnote.tasks.outcome.settings import OutcomeStudySettings
from longnote.tasks.outcome.splits import EVERYONE
from longnote.tasks.outcome.study.grid import Trial, plan_grid
from longnote.tasks.outcome.study.results import Results

LABELS = np.arange(200) % 2


def scored(validation_skill, test_skill, seed, copies=1):
    noise = np.random.default_rng(seed).normal(size=400)
    scores = 1 / (1 + np.exp(-noise - np.append(LABELS * validation_skill, LABELS * test_skill)))
    rows = pd.DataFrame(
        {"split": np.repeat(["validation", "test"], 200), "label": np.tile(LABELS, 2), "score": scores}
    )
    return pd.concat([rows] * copies, ignore_index=True).reset_index(names="example")


def results_of(cells, copies=1):
    """Each patient has `copies` identical rows."""
    rows = pd.DataFrame(
        {
            "patient_id": np.tile(np.arange(400).astype(str), copies),
            "encounter_id": None,
            "prediction_time": None,
        }
    )
    groups = pd.DataFrame(
        {"site": pd.Categorical(np.where(np.arange(len(rows)) % 400 < 300, "north", "south"))}
    )
    finished = {trial: table for cell in cells for trial, table in cell.items() if table is not None}
    return Results([list(cell) for cell in cells], finished, rows, groups, {"y": Binary()})


def two_methods(copies=1):
    skills = {"tfidf": 0.3, "lstm": 2}
    cells = [
        {Trial("y", method, "none", seed): scored(skill, skill, [seed, len(method)], copies)}
        for method, skill in skills.items()
        for seed in range(2)
    ]
    return results_of(cells, copies)


def test_metrics_means_and_subgroups_are_those_of_the_predictions():
    results = two_methods()
    measures = {"auroc": roc_auc_score, "auprc": average_precision_score, "brier": brier_score_loss}
    by_seed = [rows for _, rows in results.predictions.query("method == 'lstm'").groupby("seed")]
    for name, measure in measures.items():
        values = [measure(rows["label"], rows["probability"]) for rows in by_seed]
        assert results.metrics[name][2:].tolist() == pytest.approx(values)
        assert results.means.loc[1, [name, f"{name}_std"]].tolist() == pytest.approx(
            [np.mean(values), np.std(values, ddof=1)]
        )
    [south] = results.subgroups.query("method == 'lstm' and group == 'south'").to_dict("records")
    assert (south["examples"], south["positives"]) == (100, 50)
    assert south["auroc"] == pytest.approx(
        np.mean([roc_auc_score(r["label"][100:], r["probability"][100:]) for r in by_seed])
    )


def test_comparisons_resample_patients_not_rows():
    [once], [thrice] = (two_methods(copies).comparisons.to_dict("records") for copies in (1, 3))
    assert thrice == pytest.approx(once)
    assert (once["method_a"], once["method_b"]) == ("lstm", "tfidf")
    assert 0 < once["ci_low"] < once["difference"] < once["ci_high"]
    assert once["p_bootstrap"] == pytest.approx(2 / 2001)


def test_a_subgroup_too_small_or_too_clean_to_resample_gets_no_interval():
    table = scored(1, 1, 0)
    table.loc[200:239, "score"] = table["label"]
    table.loc[240:243, "score"] = [0.1, 0.2, 0.3, 0.4]
    groups = np.repeat(["rest", "two", "clean", "four", "rest"], [200, 2, 38, 4, 156])
    results = replace(
        results_of([{Trial("y", "tfidf", "none", 0): table}]),
        groups=pd.DataFrame({"g": pd.Categorical(groups)}),
    )
    found = results.subgroups.set_index("group")
    assert found["auroc"].notna().all()
    assert found["auroc_low"].dropna().index.tolist() == ["rest"]


def test_folds_are_pooled_and_each_chooses_its_own_hyperparameters():
    halves = [scored(*skills, 0) for skills in ((3, 1), (0, 2))]

    def cell(fold, best):
        tested = slice(200 + 100 * fold, 299 + 100 * fold) if fold != EVERYONE else slice(0, -1)
        return {
            Trial("y", "tfidf", "none", 0, {"C": c}, fold): pd.concat([rows[:200], rows.loc[tested]])
            for c, rows in zip((best, 3 - best), halves, strict=True)
        }

    results = results_of([cell(0, 1), cell(1, 2), cell(EVERYONE, 1)])
    [row] = results.metrics.to_dict("records")
    assert row["auroc"] == pytest.approx(roc_auc_score(LABELS, halves[0]["score"][200:]))
    assert results.folds["parameters"].tolist() == ['{"C": 1}', '{"C": 2}']


def test_a_clear_difference_survives_the_adjustment_for_many_methods():
    results = results_of([{Trial("y", str(i), "none", 0): scored(0, 3 * (i == 0), i)} for i in range(11)])
    assert results.comparisons["p_bootstrap_holm"].min() < 0.02


def test_equal_methods_do_not_differ():
    results = results_of([{Trial("y", method, "none", 0): scored(1, 1, 0)} for method in ("lstm", "han")])
    assert results.comparisons.loc[0, ["difference", "ci_low", "ci_high", "p_bootstrap"]].tolist() == [
        0,
        0,
        0,
        1,
    ]


def test_hyperparameters_are_chosen_on_validation_and_a_failed_seed_leaves_no_mean():
    search = {
        Trial("y", "tfidf", "none", 0, {"C": c}): scored(*skills, 0)
        for c, skills in {1: (0, 3), 2: (3, 0)}.items()
    }
    results = results_of(
        [search, {Trial("y", "han", "none", 0): scored(1, 1, 0)}, {Trial("y", "han", "none", 1): None}]
    )
    assert results.metrics["parameters"][0] == '{"C": 2}'
    assert results.metrics["status"].tolist() == ["done", "done", "failed"]
    assert results.means["auroc"].isna().tolist() == [False, True]
    assert results.comparisons.empty


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"lstm": {"lstm_width": 4}}, "not a hyperparameter of lstm"),
        ({"lstm": {"epochs": -1}}, "'epochs'"),
        ({"tfidf": {"C": -1}}, "Bad value"),
        ({"stack": {"C": 1}}, "tunes itself"),
    ],
)
def test_a_bad_search_is_refused_before_any_work(search, message):
    with pytest.raises(InputError, match=message):
        plan_grid(["y"], {}, OutcomeStudySettings(method=["lstm", "tfidf", "stack"], search=search))
