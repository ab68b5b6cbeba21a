"""Every kind of outcome under the linear, boosted, stacked and neural methods, without Ray."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from longnote.corpus.splits import Holdout
from longnote.errors import InputError
from longnote.io.storage import Location
from longnote.tasks.outcome.calibration import calibrated_kind
from longnote.tasks.outcome.examples.inputs import covariate_inputs
from longnote.tasks.outcome.labels.covariates import CovariateCoding
from longnote.tasks.outcome.labels.settings import LabelSettings
from longnote.tasks.outcome.labels.table import Labels
from longnote.tasks.outcome.method_settings import MethodSettings
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.methods.base import Chosen, Training
from longnote.tasks.outcome.methods.linear import Loss, fit_linear, linear_outputs
from longnote.tasks.outcome.methods.snippet_networks import SnippetHead
from longnote.tasks.outcome.methods.stack import method as stack
from longnote.tasks.outcome.offsets import text_outputs, whole_outputs, with_offsets
from longnote.tasks.outcome.saved import FittedWeights, SavedModel
from longnote.tasks.outcome.splits import draw_split
from tests.support.outcomes import cohort

COHORT = cohort(400)
TEXT = COHORT.astype("str").assign(encounter_id=None, prediction_time=None)
NO_COVARIATES = TEXT[[]]
FEATURES = np.c_[
    COHORT["is_ill"], COHORT["age"].fillna(60) / 10 - 6, np.random.default_rng(1).normal(size=400)
]
KINDS = {
    "binary": {"outcome": "worse"},
    "multiclass": {"outcome": "grade"},
    "numeric": {"outcome": "stay"},
    "survival": {"event_column": "dead", "time_column": "days", "horizon": 50},
}
SETTINGS = MethodSettings(epochs=6, batch_size=32, learning_rate=3e-2, word_width=8, word_learning_rate=3e-2)


def split_of(kind, table=TEXT):
    labels = Labels.of(table, LabelSettings(**KINDS[kind]))
    return draw_split(labels.table, labels.outcomes[0], Holdout(0.4), 0)


def inputs_for(method, covariates=NO_COVARIATES):
    texts, vectors = list(TEXT["text"]), FEATURES[:, [0, 2]].astype(np.float32)
    sources = {"text": texts, "vectors": list(vectors), "snippets": list(vectors[:, None])}
    own = {name: sources[name] for name in method.reads if name in sources}
    return covariate_inputs(covariates, **own) if "covariates" in method.reads else own[method.reads[0]]


def fit_and_test(name, split, folder, covariates=NO_COVARIATES):
    method, head = method_named(name), FittedWeights.of(SnippetHead(2, 0, split.kind.width))
    head.arrays["summarise.0.weight"][:] = np.eye(2)
    inputs, (shifted, inner) = (
        inputs_for(method, covariates),
        with_offsets(method, split, covariates, SETTINGS),
    )
    learned = method.fit(Training(inputs, shifted, SETTINGS, head=head))
    (saved := SavedModel(Location.parse(folder))).write({}, learned.including("covariates", inner))
    tested = Chosen(inputs, split.test), covariates.iloc[split.test]
    return split.main_metric(whole_outputs(method, saved.learned(), *tested, SETTINGS), split.test)


def reachable(split, columns):
    """By a linear model that is told what the text and the covariates mean."""
    weights = fit_linear(FEATURES[split.train, :columns], Loss(split, split.train), 0.1)
    return split.main_metric(linear_outputs(FEATURES[split.test, :columns], weights), split.test)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["tfidf", "xgboost", "xlnet", "stack"])
def test_each_method_learns_each_kind(method, kind, tmp_path):
    split = split_of(kind)
    assert fit_and_test(method, split, tmp_path) > reachable(split, 1) - 0.08 > 0.45


@pytest.mark.parametrize(
    ("method", "kind"),
    [
        ("tfidf", "binary"),
        ("xgboost", "multiclass"),
        ("rcnn", "survival"),
        pytest.param("stack", "numeric", marks=pytest.mark.slow),
    ],
)
def test_covariates_add_to_any_method(method, kind, tmp_path):
    split = split_of(kind)
    halfway = (reachable(split, 1) + reachable(split, 2)) / 2
    assert fit_and_test(method, split, tmp_path, TEXT[["age", "ward"]]) > halfway


def test_the_linear_models_are_the_libraries():
    def fitted(kind, l2, l1=0):
        split = split_of(kind)
        return (
            split,
            FEATURES[split.train],
            fit_linear(FEATURES[split.train], Loss(split, split.train), l2, l1),
        )

    split, features, weights = fitted("multiclass", 2)
    expected = LogisticRegression(C=0.5).fit(features, split.labels[split.train]).predict_proba(features)
    assert softmax(linear_outputs(features, weights), axis=1) == pytest.approx(expected, abs=5e-3)
    split, features, weights = fitted("numeric", 2)
    assert weights[:-1, 0] == pytest.approx(
        Ridge(2).fit(features, split.targets[split.train]).coef_, abs=2e-3
    )
    split, features, weights = fitted("numeric", 0, 20)
    expected = Lasso(20 / len(features)).fit(features, split.targets[split.train]).coef_
    assert weights[:-1, 0] == pytest.approx(expected, abs=2e-3) and weights[2, 0] == 0
    split, features, weights = fitted("survival", 0.1)
    known = Surv.from_arrays(split.labels[split.train] == 1, split.times[split.train])
    cox = CoxPHSurvivalAnalysis(0.1).fit(features, known).predict(features)
    assert np.corrcoef(cox, linear_outputs(features, weights)[:, 0])[0, 1] > 0.995


def test_the_chance_of_the_event_by_a_horizon_is_breslows():
    split = split_of("survival")
    cox = CoxPHSurvivalAnalysis().fit(FEATURES, Surv.from_arrays(split.labels == 1, split.times))
    outputs = cox.predict(FEATURES)[:, None]
    kind = split.kind.with_baseline(outputs, split.label_rows(np.arange(400)))
    expected = [1 - curve(50) for curve in cox.predict_survival_function(FEATURES)]
    assert kind.predictions(outputs)["probability_50"] == pytest.approx(expected)


def survival_model(name, texts, split):
    """The kind that would be saved, and the model's outputs for the test examples."""
    method = method_named(name)
    inputs = covariate_inputs(pd.DataFrame(index=range(len(texts))), text=texts) if "stack" in name else texts
    training = Training(inputs, split, SETTINGS)
    learned = method.fit(training)

    def outputs(examples):
        return method.score(learned, Chosen(inputs, examples), SETTINGS)

    return calibrated_kind(method, training, learned, outputs(split.validation), outputs), outputs(split.test)


@pytest.mark.parametrize(
    ("name", "most_for_folds"), [("tfidf", 0), ("stack_words", 9999), ("stack_words", 9)]
)
def test_a_strong_effect_is_as_large_as_in_coxs_model(monkeypatch, name, most_for_folds):
    monkeypatch.setattr(stack, "MOST_FOR_FOLDS", most_for_folds)
    rng = np.random.default_rng(0)
    is_ill = rng.integers(2, size=1200)
    event, lost = rng.exponential(500 * np.exp(-2.5 * is_ill)), rng.exponential(2000, 1200)
    table = pd.DataFrame({"patient_id": range(1200), "dead": event < lost, "days": np.minimum(event, lost)})
    table = table.astype("str").assign(patient_id=[f"{i:04}" for i in range(1200)])
    split = split_of("survival", table.assign(encounter_id=None, prediction_time=None))
    kind, outputs = survival_model(name, [["resting well", "more oxygen"][ill] for ill in is_ill], split)
    found = pd.DataFrame(kind.predictions(outputs)).groupby(is_ill[split.test]).mean()

    known = split.development if name == "tfidf" or most_for_folds > 9 else split.validation
    cox = CoxPHSurvivalAnalysis().fit(
        is_ill[known, None], Surv.from_arrays(split.labels[known] == 1, split.times[known])
    )
    assert found["score"][1] - found["score"][0] == pytest.approx(cox.coef_[0], rel=0.04)
    expected = [1 - curve(50) for curve in cox.predict_survival_function([[0], [1]])]
    if len(known) == len(split.development):
        assert found["probability_50"].tolist() == pytest.approx(expected, rel=0.06)


def test_the_slope_does_not_blow_up_what_a_model_has_learned_by_heart():
    rng = np.random.default_rng(0)
    noise = [" ".join(f"w{word}" for word in rng.integers(3000, size=30)) for _ in range(400)]
    kind, outputs = survival_model("tfidf", noise, split_of("survival"))
    assert kind.predictions(outputs)["score"].std() < 0.15


@pytest.mark.parametrize("most_for_folds", [10_000, 10])
def test_the_stack_finds_one_phrase_among_many_words(monkeypatch, most_for_folds):
    monkeypatch.setattr(stack, "MOST_FOR_FOLDS", most_for_folds)
    rng, split, method = np.random.default_rng(0), split_of("binary"), method_named("stack_words")
    # Both classes have the same words, so only their order tells.
    texts = [
        " ".join(
            [*(f"w{word}" for word in rng.integers(2000, size=100)), "not alive" if label else "alive not"]
        )
        for label in split.labels
    ]
    inputs = covariate_inputs(NO_COVARIATES, text=texts)
    learned = method.fit(Training(inputs, split, SETTINGS))
    assert split.main_metric(method.score(learned, Chosen(inputs, split.test), SETTINGS), split.test) == 1
    *parts, whole = (row["score"] for row in learned.parts["stack"])
    assert whole >= max(parts)
    assert learned.parts["vocabulary"][learned.arrays["influence"].argmax()] == "not alive"


@pytest.mark.parametrize("method", ["stack", "tfidf"])
def test_nothing_of_the_test_patients_reaches_a_model(method):
    def fitted(table):
        split, covariates, declared = (
            split_of("survival", table),
            table[["age", "ward"]],
            method_named(method),
        )
        vectors = list(table[["stay"]].to_numpy(np.float32))
        inputs = covariate_inputs(covariates, text=list(table["text"]), vectors=vectors)
        split = with_offsets(declared, split, covariates, SETTINGS)[0]
        return declared.fit(Training(inputs if method == "stack" else list(table["text"]), split, SETTINGS))

    changed = TEXT.copy()
    others = {"text": "new words", "age": "999", "ward": "East", "stay": "0", "dead": "1", "days": "7"}
    changed.loc[split_of("survival").test, list(others)] = list(others.values())
    before, after = fitted(TEXT), fitted(changed)
    assert before.parts == after.parts
    np.testing.assert_equal(dict(before.arrays), dict(after.arrays))


@pytest.mark.parametrize("name", ["stack_words", "tfidf"])
def test_the_notes_score_is_the_whole_prediction_less_that_of_the_covariates(name):
    method, covariates = method_named(name), TEXT[["age", "ward"]]
    split, inner = with_offsets(method, split_of("binary"), covariates, SETTINGS)
    inputs = inputs_for(method, covariates)
    learned = method.fit(Training(inputs, split, SETTINGS)).including("covariates", inner)
    of_text = text_outputs(method, learned, inputs, SETTINGS)[:, 0]
    others = inputs_for(method, covariates[::-1])
    assert text_outputs(method, learned, others, SETTINGS)[:, 0] == pytest.approx(of_text)
    assert np.corrcoef(of_text, COHORT["is_ill"])[0, 1] > 0.9
    rest = pd.Series(whole_outputs(method, learned, inputs, covariates, SETTINGS)[:, 0] - of_text)
    assert rest.groupby([TEXT["age"], TEXT["ward"]]).std().max() < 1e-5 < 0.1 < rest.std()


def test_with_shuffled_labels_the_stack_is_at_chance():
    split = split_of("binary")
    split = replace(split, labels=np.random.default_rng(0).permutation(split.labels))
    method = method_named("stack")
    learned = method.fit(Training(inputs := inputs_for(method, TEXT[["age"]]), split, SETTINGS))
    outputs = method.score(learned, Chosen(inputs, split.test), SETTINGS)
    assert split.main_metric(outputs, split.test) == pytest.approx(0.5, abs=0.1)
    assert outputs.std() < 0.3


def test_covariates_are_coded_by_the_training_examples():
    training = pd.DataFrame({"age": ["1", "3", None, "1", "3"], "sex": ["F", "f", "F", "M", None]})
    coding = CovariateCoding.learn(training)
    new = pd.DataFrame(
        {"age": ["2,5", "900", None], "sex": ["\N{FULLWIDTH LATIN CAPITAL LETTER F}", "X", None]}
    )
    assert coding.names == ["age", "age is missing", "sex = f", "sex is missing"]
    assert coding.matrix(new).tolist() == [[0.5, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 1]]
    with pytest.raises(InputError, match="'age' is not a number"):
        coding.read_new(pd.Series(["old"], name="age"))
