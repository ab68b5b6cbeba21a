"""The report's Table 1, ratios, curves, methods and settings."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import yaml
from statsmodels import api as sm

import longnote
from longnote.tasks.outcome.kinds import Binary, Multiclass, Numeric, Outcome, Survival
from longnote.tasks.outcome.labels.settings import LabelSettings
from longnote.tasks.outcome.labels.table import Labels
from longnote.tasks.outcome.settings import OutcomeSettings
from longnote.tasks.outcome.study.report.curves import Curves
from longnote.tasks.outcome.study.report.ratios import cautions, ratio_table, shown_ratios
from longnote.tasks.outcome.study.report.table_one import shown_table_one, table_one
from longnote.tasks.outcome.study.report.used_settings import used_settings
from longnote.tasks.outcome.study.report.variables import read_variables
from tests.support.outcomes import WORDS, cohort

COHORT = cohort(200)
WARD = "=<b>$ward^$"
LABELS = COHORT[["patient_id", "dead", "days", "age"]].assign(
    ward=COHORT["ward"].replace("South", WARD), referrer=[f"ref{i // 3:03}x" for i in range(200)]
)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    options = {"event_column": "dead", "time_column": "days", "covariate": ["age", "ward", "referrer"]}
    options |= {"method": "tfidf", "test_share": 0.5, "seeds": 1, "horizon": 50, "subgroup": "ward"}
    longnote.outcome(COHORT[["patient_id", "text"]], labels=LABELS, out=folder, **options)
    return folder / "outcome"


def test_the_ratios_are_those_of_the_saved_score_among_the_tested_patients(out):
    rows = pd.read_parquet(out / "predictions.parquet").query("method == 'tfidf'").merge(LABELS)
    score = rows["text_score"] / rows["text_score"].std()
    age = rows["age"].fillna(rows["age"].mean()) / 10
    terms = np.c_[score, age, rows["age"].isna(), rows["ward"] == "North"]
    expected = sm.PHReg(rows["days"], terms, rows["dead"], ties="efron").fit()
    found = pd.read_csv(out / "ratios.csv").query("model == 'covariates + tfidf' and remark != 'reference'")
    assert found["level"].tolist() == ["tfidf, per SD", "per 10", "(missing)", "North"]
    np.testing.assert_allclose(
        found[["ratio", "ci_low", "ci_high"]], np.exp(np.c_[expected.params, expected.conf_int()]), rtol=1e-3
    )


def test_table_one_and_the_numbers_at_risk_count_the_labels(out):
    table = pd.read_csv(out / "table_one.csv").set_index(["group", "variable", "level"]).sort_index()
    tested = LABELS[LABELS["patient_id"].isin(pd.read_parquet(out / "predictions.parquet")["patient_id"])]
    for group, rows in {"All": LABELS, "Test": tested, "Development": LABELS.drop(tested.index)}.items():
        own = table.loc[group]
        assert own.loc[("age", "(missing)"), "count"] == rows["age"].isna().sum()
        assert own.loc[("age", "median (IQR)"), "median"] == rows["age"].median()
        assert own.loc[("dead", "event"), "share"] == pytest.approx(rows["dead"].mean())
        reverse = sm.SurvfuncRight(rows["days"], 1 - rows["dead"])
        assert own.loc[("Follow-up, days", "median (IQR)"), "median"] == reverse.quantile(0.5)
    at_risk = (
        pd.read_csv(out / "kaplan_meier.csv").query("method == 'tfidf'").groupby("time")["at_risk"].sum()
    )
    assert at_risk.tolist() == [(tested["days"] >= time).sum() for time in at_risk.index]


def test_no_id_or_note_reaches_the_report_and_a_level_stays_text(out):
    for file in [out / "report.html", out / "methods.txt", *out.glob("*.csv"), *out.glob("latex/*")]:
        text = re.sub(r"base64,[^\"]*", "", file.read_text())
        assert not re.search("|".join([r"p0\d{3}", r"ref\d{3}x", "oxygen", *WORDS]), text), file
    page = (out / "report.html").read_text()
    assert "<b>" not in page
    assert html.escape(WARD) in page
    for name in ("table_one", "ratios"):
        assert f"'{WARD}" in set(pd.read_csv(out / f"{name}.csv")["level"])


def test_the_methods_and_settings_are_of_this_study_alone(out):
    methods = (out / "methods.txt").read_text()
    tested = pd.read_parquet(out / "predictions.parquet")["patient_id"].nunique()
    for words in (
        "200 patients",
        f"{tested} held-out patients",
        "at 50 days",
        "TF-IDF",
        "age, ward and referrer",
    ):
        assert words in methods
    assert not re.search("LSTM|Adam|vectors|odds|repeat|clustered|Holm|search", methods)
    findings, listed = html.unescape((out / "report.html").read_text()).split("<pre>")
    assert not re.search("seed|±", re.sub(r"base64,[^\"]*", "", findings).replace(str(out), ""))
    assert set(yaml.safe_load(listed.split("</pre>")[0])) == {
        *("notes", "labels", "out", "event_column", "time_column", "horizon", "covariate", "subgroup"),
        *("method", "seeds", "test_share", "clean_text"),
    }


def test_the_listed_settings_repeat_what_had_an_effect():
    given = {"out": "run", "folds": 3, "test_share": 0.4, "max_words": 9, "window": 64, "language": "fr"}
    of_words = used_settings(OutcomeSettings.load(method="han", **given))
    of_vectors = used_settings(OutcomeSettings.load(method="stack", **given))
    assert given.keys() & of_words.keys() == {"out", "folds", "max_words", "language"}
    assert given.keys() & of_vectors.keys() == {"out", "folds", "window", "language"}
    assert of_words["epochs"] == 30
    assert OutcomeSettings.load(**of_vectors).window == 64


def variables_of(**columns):
    covariates = pd.DataFrame(columns, dtype="str")
    return read_variables(covariates, covariates[[]])


def test_references_have_events_and_hard_cases_are_explained():
    rng = np.random.default_rng(0)
    stage = np.repeat(["I", "II", "ii", "III"], [50, 10, 10, 30])
    labels = (rng.random(100) < 0.5) & (stage != "I")
    dose = rng.normal(size=100).round(2)
    covariates = variables_of(stage=stage, smokes=np.arange(100) % 5 > 0, dose=dose, grams=dose * 1000)
    rows = pd.DataFrame({"example": range(100), "patient_id": range(100), "label": labels.astype(int)})
    # A model that learned nothing, and so differs only from fold to fold.
    rows = rows.assign(fold=np.arange(100) % 2, score=np.tile([0.2, 0.3], 50))
    table = ratio_table(Binary(), {"tfidf": rows}, covariates)
    shown = shown_ratios(table, Binary()).set_index("Level")
    assert shown.loc[["I", "II", "False"], "Covariates"].tolist() == ["separated", "reference", "reference"]
    assert shown.loc[["per 1", "per 1,000"], "Covariates"].tolist() == ["collinear"] * 2
    assert shown.loc["tfidf, per SD", "Covariates + tfidf"] == "constant"
    odds = pd.Series(labels).groupby(np.char.upper(stage)).mean().map(lambda share: share / (1 - share))
    assert shown.loc["III", "Unadjusted"].startswith(f"{odds['III'] / odds['II']:.2f} (")
    said = " ".join(cautions(table, rows, Binary()))
    assert all(words in said for words in ("separated", "collinear", "constant", "for 6 terms"))


def test_table_one_names_no_value_of_one_patients_many_rows():
    rows = pd.DataFrame({"patient_id": ["a"] * 6 + list("bcdefg"), "y": [0.0, 1] * 6})
    variables = variables_of(doctor=["Smith"] * 6 + ["Jones"] * 5 + [None])
    shown = shown_table_one(table_one(Outcome("y", Binary()), rows, variables, None))
    assert shown["Level"].tolist() == ["", "", "Jones", "(rare)", "(missing)", "positive"]
    assert shown["All"].tolist() == ["7", "12", "5 (41.7%)", "6 (50.0%)", "1 (8.3%)", "6 (50.0%)"]


@pytest.mark.parametrize(
    "kind", [Binary(), Survival([2]), Numeric(), Multiclass(["a", "b"])], ids=lambda k: k.name
)
def test_two_tested_patients_with_one_score_still_get_their_tables(kind):
    rows = pd.DataFrame({"patient_id": ["a", "b"], "label": [1, 0], "time": [0.0, 1], "score": 1.0})
    rows = rows.assign(probability_2=1.0, true_class=["b", "a"], predicted_class="a")
    outcome = Outcome("y", kind, "$t^$" if isinstance(kind, Survival) else None)
    curves = Curves(outcome, {"tfidf": rows})
    assert curves.shown_slopes()["Slope (95% interval)"].tolist() == ["none: too few"]
    assert len(curves.calibration_figures()) == 1
    assert len(curves.decision_figures()) == bool(kind.ratio)
    assert (curves.survival_figure() is None) == curves.kaplan_meier.empty == (outcome.time_column is None)
    everyone = rows.assign(**{"y": rows["label"], "$t^$": rows["time"]})
    assert shown_table_one(table_one(outcome, everyone, {}, None))["All"][0] == "2"


def unit_of(name, values, **options):
    table = pd.DataFrame({"patient_id": ["a", "b"], "dead": ["1", "0"], name: values}, dtype="str")
    table = table.assign(encounter_id=None, prediction_time=pd.Timestamp("2020-01-01"))
    return Labels.of(table, LabelSettings(event_column="dead", time_column=name, **options)).outcomes[0].unit


def test_the_unit_of_time():
    assert unit_of("OS_MONTHS", ["3", "4"]) == "months"
    assert unit_of("time", ["1 Week", "4 weeks"]) == "weeks"
    assert unit_of("time_5_years", ["3", "4"]) == "units of time_5_years"
    assert unit_of("time", ["3", "4"], time_unit="years") == "years"
    assert unit_of("last_month", ["2020-03-01", "2020-04-01"]) == "days"
    with pytest.raises(longnote.InputError, match="read as days, not years"):
        unit_of("seen", ["2020-03-01", "2020-04-01"], time_unit="years")
