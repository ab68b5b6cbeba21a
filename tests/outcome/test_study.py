"""What a study chooses by itself, what it counts, and what becomes of the study before it."""

import json
import shutil

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import longnote
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.tasks.outcome.settings import OutcomeSettings
from longnote.tasks.outcome.study.design import with_cleaning_of
from longnote.training.provenance import RECORD, hashed, read_clean_text
from tests.release.releases import copy_of
from tests.support.files import snapshot
from tests.support.models import save_tiny_model
from tests.support.outcomes import cohort

COHORT = cohort(120)
NOTES = COHORT[["patient_id", "text"]]
LABELS = COHORT[["patient_id", "worse"]]
FOLLOW_UP = {"labels": COHORT[["patient_id", "dead", "days"]], "event_column": "dead", "time_column": "days"}


def planned(out, notes=NOTES, **options):
    return longnote.outcome(notes, out=out, dry_run=True, **{"labels": LABELS, "method": "tfidf"} | options)


def folds_of(plan):
    return len({split["fold"] for split in plan["splits"] if "fold" in split})


def model_with_record(folder, **record):
    model = save_tiny_model(folder)
    (folder / RECORD).write_text(json.dumps({"format": 1, "patients_seen": []} | record))
    return model


def test_a_small_cohort_is_tested_in_folds_by_the_stack_and_tfidf(shared_ray, tmp_path, tiny_model):
    summary = longnote.outcome(NOTES, labels=LABELS, model=tiny_model(), out=tmp_path)
    assert (summary["settings"]["folds"], summary["warnings"]) == (5, [])
    predictions = pd.read_parquet(tmp_path / "outcome/predictions.parquet").merge(LABELS)
    aurocs = pd.read_csv(tmp_path / "outcome/metrics.csv").set_index("method")["auroc"]
    assert set(aurocs.index) == set(predictions["method"]) == {"stack", "tfidf"}
    for method, rows in predictions.groupby("method"):
        assert sorted(rows["patient_id"]) == list(LABELS["patient_id"])
        assert rows["fold"].value_counts().tolist() == [24] * 5
        assert aurocs[method] == pytest.approx(roc_auc_score(rows["worse"], rows["probability"]))


def test_predict_gives_the_studys_risks_and_probabilities(shared_ray, tmp_path, tiny_model):
    options = {"method": "stack", "model": tiny_model(), "test_share": 0.3, "seeds": 1, "horizon": 50}
    longnote.outcome(NOTES, out=tmp_path / "study", **FOLLOW_UP, **options)
    fitted = shutil.copytree(tmp_path / "study/outcome/models/dead-stack-seed0", tmp_path / "model")
    assert longnote.OutcomeModel.load(fitted).kind.slope != 1
    longnote.predict(NOTES, fitted=fitted, out=tmp_path / "new")
    expected = pd.read_parquet(tmp_path / "study/outcome/predictions.parquet").set_index("patient_id")
    found = pd.read_parquet(tmp_path / "new/predict/predictions.parquet").set_index("patient_id")
    assert len(expected) == 40
    for column in ("risk", "probability_50"):
        assert found[column][expected.index].tolist() == pytest.approx(expected[column].tolist(), abs=1e-4)


def test_the_test_set_is_fixed_if_it_is_large_enough_or_asked_for(tmp_path):
    large = cohort(1400, sentences=0)
    plan = planned(tmp_path, large[["patient_id", "text"]], labels=large[["patient_id", "worse"]])
    assert (folds_of(plan), plan["trials"], plan["warnings"]) == (0, 3, [])
    plan = planned(tmp_path, test_share=0.1)
    assert folds_of(plan) == 0
    assert "Give --folds 5" in plan["warnings"][0]


def test_a_model_that_was_pretrained_on_the_cohort_keeps_the_fixed_test_set(tmp_path):
    model = model_with_record(tmp_path / "model", patients_seen=list(hashed(["p0007"])))
    assert folds_of(planned(tmp_path / "out", method="stack", model=model)) == 0


def test_the_counts_are_of_what_is_fitted(tmp_path, caplog):
    caplog.set_level("INFO", "longnote")
    labels = FOLLOW_UP["labels"].copy()
    labels.loc[:1, "days"] = [float("nan"), -3]
    plan = planned(tmp_path, NOTES[:-1], **FOLLOW_UP | {"labels": labels})
    tested = pd.DataFrame(plan["splits"]).query("split == 'test'")
    events = labels["dead"][2:-1].sum()
    assert plan["examples"] == tested["examples"].sum() == 117
    assert (plan["examples_without_notes"], plan["unlabelled"]) == (1, {"dead": 2})
    assert plan["flow"][-1]["examples_removed"] == 2
    assert tested["events"].sum() == events
    assert f"117 examples of 117 patients, with {events} events" in caplog.text


def test_a_horizon_past_the_last_follow_up_is_refused(tmp_path):
    labels = FOLLOW_UP["labels"].assign(days=COHORT["days"].clip(upper=100))
    with pytest.raises(longnote.InputError, match="horizon= of at most 100,"):
        planned(tmp_path, **FOLLOW_UP | {"labels": labels}, horizon=[50, 101])
    assert planned(tmp_path, **FOLLOW_UP | {"labels": labels}, horizon=100)["examples"] == 120


def test_text_is_cleaned_as_it_was_for_the_pretrained_model(tmp_path):
    options = {"method": "clinical_bert", "model": model_with_record(tmp_path / "model", clean_text=True)}
    with pytest.raises(longnote.InputError, match="trained with clean_text=True"):
        planned(tmp_path / "out", clean_text=False, **options)
    checkpoints = {"clinical_bert": Checkpoint.resolve(str(options["model"]))}
    assert with_cleaning_of(checkpoints, OutcomeSettings.load(**options)).clean_text


def test_a_release_left_its_cleaning_in_the_summary_beside_the_model(tmp_path):
    model = copy_of("545b3a3", tmp_path / "given") / "run/pretrain/model"
    assert read_clean_text(Checkpoint.resolve(str(model))) is False


@pytest.mark.parametrize(
    ("release", "options"),
    [
        ("3d92929", {}),
        (
            "545b3a3",
            {"outcome": ["died", "grade", "lactate"], "event_column": "relapsed", "time_column": "months"},
        ),
    ],
)
def test_the_study_of_a_release_may_be_repeated_but_not_with_other_labels(tmp_path, release, options):
    given = copy_of(release, tmp_path / "given")
    options = {"out": given / "run", "notes": None, "outcome": "died", "test_share": 0.3} | options
    assert planned(labels=given / "labels.csv", **options)["examples"] == 40
    others = pd.read_csv(given / "labels.csv", dtype=str)[1:]
    with pytest.raises(longnote.InputError, match="replace_study=True"):
        planned(labels=others, **options)


def test_a_study_of_other_labels_is_refused_and_one_of_the_same_keeps_the_other_models(tmp_path):
    def study(labels, **options):
        longnote.outcome(NOTES, labels=labels, out=tmp_path, method="tfidf", test_share=0.3, **options)
        return sorted(card.parent.name for card in tmp_path.glob("outcome/models/*/model.json"))

    both = ["worse-tfidf-seed0", "worse-tfidf-seed1"]
    assert study(LABELS[:100], seeds=2) == both
    before = snapshot(tmp_path / "outcome")
    renamed = LABELS.rename(columns={"worse": "sepsis"})
    for others in (renamed, LABELS.assign(worse=COHORT["is_ill"]), LABELS[50:]):
        with pytest.raises(longnote.InputError, match=r"models of 'worse'.*replace_study=True"):
            study(others)
    assert snapshot(tmp_path / "outcome") == before
    assert study(LABELS, seeds=1) == both
    assert len(longnote.OutcomeModel.load(tmp_path / "outcome/models" / both[1]).predict(NOTES)) == 120
    assert study(renamed, seeds=1, replace_study=True) == ["sepsis-tfidf-seed0"]

    corpus = snapshot(tmp_path / "corpus")
    assert longnote.predict(NOTES[:3], fitted=tmp_path / "outcome", out=tmp_path)["examples"] == 3
    assert snapshot(tmp_path / "corpus") == corpus
