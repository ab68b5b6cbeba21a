import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

from longnote.errors import InputError
from longnote.training.classifiers import fit_classifier
from longnote.training.search import candidates
from longnote.training.settings import SearchSettings

FEATURES = np.random.default_rng(0).normal(2, 3, size=(120, 6)).astype(np.float32)
LABELS = (FEATURES[:, 0] * FEATURES[:, 1] > 3).astype(int)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("parameters", [{}, {"gamma": 0.3, "C": 4}, {"kernel": "poly"}])
def test_the_svm_is_scikit_learns(form, parameters):
    expected = SVC(**parameters).fit(FEATURES[:80], LABELS[:80]).decision_function(FEATURES[80:])
    found = fit_classifier("svm", parameters, form(FEATURES[:80]), LABELS[:80], 0).score(form(FEATURES[80:]))
    np.testing.assert_allclose(found, expected, atol=5e-3)


@pytest.mark.parametrize(
    ("name", "parameters", "reference"),
    [
        ("xgboost", {}, XGBClassifier()),
        ("xgboost", {"n_estimators": 7, "max_bin": 9}, XGBClassifier(n_estimators=7, max_bin=9)),
        ("lr", {"standardize": True, "C": 0.1}, make_pipeline(StandardScaler(), LogisticRegression(C=0.1))),
    ],
)
def test_classifiers_are_their_libraries_own(name, parameters, reference):
    expected = reference.fit(FEATURES[:80], LABELS[:80]).predict_proba(FEATURES[80:])[:, 1]
    found = fit_classifier(name, parameters, FEATURES[:80], LABELS[:80], 0).score(FEATURES[80:])
    np.testing.assert_allclose(found, expected, atol=1e-6)


def tried(space, samples=5):
    return candidates("rf", SearchSettings(search={"rf": space}).search["rf"], samples)


def test_lists_make_a_grid():
    assert tried({"max_depth": [2, None], "criterion": "gini"}) == [
        {"criterion": "gini", "max_depth": depth} for depth in (2, None)
    ]


def test_ranges_are_sampled_and_more_samples_begin_with_the_same():
    space = {"max_depth": {"low": 2, "high": 4}, "max_features": {"low": 0.001, "high": 1.0, "log": True}}
    many = tried(space, 200)
    assert many[:5] == tried(space, 5)
    assert {parameters["max_depth"] for parameters in many} == {2, 3, 4}
    assert 0.01 < np.median([parameters["max_features"] for parameters in many]) < 0.1


def test_a_number_that_yaml_reads_as_text_is_a_number():
    assert tried({"ccp_alpha": ["1e-4"]}) == [{"ccp_alpha": 0.0001}]


@pytest.mark.parametrize("name", ["depth", "max_depth"])
def test_an_unknown_hyperparameter_or_a_bad_value_is_refused(name):
    with pytest.raises(InputError, match=f"'{name}'"):
        tried({name: [-1]})
