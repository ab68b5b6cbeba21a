"""A study of three kinds of outcome with covariates, in folds, on real Ray; then its models and explanations."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, r2_score
from sksurv.metrics import concordance_index_censored

import longnote
from longnote.encoders.inputs.sentences import split_sentences
from longnote.training.provenance import RECORD, hashed
from tests.support.models import save_tiny_model
from tests.support.outcomes import TELLING, cohort

COHORT = cohort(150)
NOTES, LABELS = COHORT[["patient_id", "text"]], COHORT.drop(columns=["text", "is_ill", "worse"])
STUDY = {"labels": LABELS, "event_column": "dead", "time_column": "days", "covariate": ["age", "Ward"]}
STUDY |= {"folds": 2, "seeds": 1, "horizon": 50, "subgroup": "ward"}


@pytest.fixture(scope="module")
def out(shared_ray, tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    options = {"outcome": ["grade", "stay"], "method": ["stack", "tfidf"], "model": tiny_model("bert")}
    assert longnote.outcome(NOTES, out=folder, explain=True, **STUDY, **options)["trials_failed"] == 0
    return folder / "outcome"


@pytest.mark.slow
def test_each_example_is_predicted_once_and_the_metrics_are_of_those_predictions(out):
    predictions = pd.read_parquet(out / "predictions.parquet")
    metrics = pd.read_csv(out / "metrics.csv").set_index(["outcome", "method"])
    assert len(metrics) == 9 and len(pd.read_csv(out / "folds.csv")) == 18
    measures = {
        "dead": ("c_index", lambda r: concordance_index_censored(r["dead"] == 1, r["days"], r["risk"])[0]),
        "grade": ("accuracy", lambda r: accuracy_score(r["grade"], r["predicted_class"])),
        "stay": ("r2", lambda r: r2_score(r["stay"], r["prediction"])),
    }
    for (outcome, method), rows in predictions.merge(LABELS).groupby(["outcome", "method"]):
        assert sorted(rows["patient_id"]) == list(LABELS["patient_id"])
        name, measure = measures[outcome]
        assert metrics.loc[(outcome, method), name] == pytest.approx(measure(rows))


@pytest.mark.slow
def test_the_report_leads_with_what_the_notes_add_and_names_the_telling_words(out):
    added = pd.read_csv(out / "comparisons.csv").query("method_b == 'covariates'")
    assert len(added) == 6 and (added["ci_low"] > 0).all()
    page = (out / "report.html").read_text()
    assert page.split("<h2")[1].startswith(">What the notes add")
    assert "Kaplan-Meier curves" in page and "oxygen" in page
    assert set(pd.read_csv(out / "calibration_slopes.csv")["outcome"]) == {"dead", "grade", "stay"}
    assert set(pd.read_csv(out / "ratios.csv")["outcome"]) == {"dead"}
    strongest = pd.read_csv(out / "explanations.csv").groupby(["outcome", "method", "source"])["term"].first()
    assert set(strongest.xs("covariates", level="source")) == {"age"}
    assert all(term in " ".join(TELLING).lower() for term in strongest.xs("notes", level="source"))


@pytest.mark.parametrize(("name", "column"), [("dead-stack", "risk"), ("stay-tfidf", "prediction")])
@pytest.mark.slow
def test_the_model_of_everyone_predicts_for_new_patients_and_asks_for_its_covariates(
    out, tmp_path, name, column
):
    assert len(list((out / "models").iterdir())) == 9
    new, fitted = cohort(60, seed=1), out / f"models/{name}-seed0"
    notes, examples = (
        new[["patient_id", "text"]],
        new[["patient_id", "age", "ward"]].rename(columns=str.upper),
    )
    longnote.predict(notes, fitted=fitted, examples=examples, out=tmp_path, explain=True)
    found, model = (
        pd.read_parquet(tmp_path / "predict/predictions.parquet"),
        longnote.OutcomeModel.load(fitted),
    )
    assert found[column].corr(new["stay"]) > 0.85
    pd.testing.assert_frame_equal(model.predict(notes, examples), found, atol=1e-4)
    explained = pd.read_parquet(tmp_path / "predict/explanations.parquet")
    strongest = explained.loc[explained["effect"].abs().groupby(explained["patient_id"]).idxmax()]
    assert set(strongest["sentence"]) == set(TELLING)
    assert list(strongest["effect"] > 0) == list(new["is_ill"] == 1)
    with pytest.raises(longnote.InputError, match="needs the covariates ward"):
        model.predict(notes, examples.drop(columns="WARD"))


@pytest.mark.parametrize(("name", "column"), [("dead-tfidf", "risk"), ("grade-stack", "probability")])
@pytest.mark.slow
def test_removing_the_top_sentences_of_a_long_chart_moves_its_score_more_than_removing_others(
    out, name, column
):
    model, rng = longnote.OutcomeModel.load(out / f"models/{name}-seed0"), np.random.default_rng(0)
    new = cohort(12, sentences=80, seed=2).query("is_ill == 1").assign(age=80)
    examples = new[["patient_id", "age", "ward"]]
    explained = model.explain(new[["patient_id", "text"]], examples, sentences=2).query("effect > 0")
    assert set(explained.groupby("patient_id")["sentence"].first()) == {TELLING[1]}

    def score(removed):
        texts = [
            " ".join(np.setdiff1d(own := split_sentences(text), removed(patient, own), assume_unique=True))
            for patient, text in zip(new["patient_id"], new["text"], strict=True)
        ]
        return model.predict(new[["patient_id"]].assign(text=texts), examples)[column]

    whole, at_random = score(lambda *_: []), score(lambda _, own: rng.choice(own, 2))
    top = score(lambda patient, _: list(explained["sentence"][explained["patient_id"] == patient]))
    assert (whole - top).abs().mean() > 5 * (whole - at_random).abs().mean()


def test_a_model_that_was_pretrained_on_any_folds_patients_is_refused(tmp_path):
    model = save_tiny_model(tmp_path / "model")
    pd.Series({"format": 1, "patients_seen": list(hashed(["p0007"]))}).to_json(f"{model}/{RECORD}")
    with pytest.raises(longnote.InputError, match="trained on 1 of the 150 test patients"):
        longnote.outcome(NOTES, out=tmp_path / "out", method="stack", model=model, dry_run=True, **STUDY)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "clinical_xlnet_mean"}, "'dead' is not binary"),
        ({"search": {"tfidf": {"tol": 1}}}, "only 'C'"),
        ({"splits": LABELS}, "cannot follow splits="),
        ({"method": "covariates", "covariate": []}, "needs covariate="),
        ({"folds": 140}, "lower folds="),
    ],
)
def test_what_cannot_work_is_refused_before_any_fitting(tmp_path, options, message):
    with pytest.raises(longnote.InputError, match=message):
        longnote.outcome(NOTES, out=tmp_path, **STUDY | {"method": "tfidf"} | options)
