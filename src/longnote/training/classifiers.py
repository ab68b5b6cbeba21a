"""Binary classifiers by name, at their libraries' defaults unless given hyperparameters."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from longnote.errors import InputError
from longnote.schema import Indices, Scores
from longnote.training.kernels import KernelMachine
from longnote.training.matrices import Matrix

Parameters = dict[str, Any]

# From XGBoost's parameters, the number of trees, features and labels to a booster.
Boost = Callable[[Parameters, int, Matrix, Indices], xgboost.Booster]

_ESTIMATORS = {
    "lr": LogisticRegression,
    "rf": RandomForestClassifier,
    "dt": DecisionTreeClassifier,
    "svm": SVC,
    "xgboost": xgboost.XGBClassifier,
}
_TREES = 100
_LARGEST_KERNEL_MATRIX = 15_000


@dataclass(frozen=True)
class Classifier:
    """A fitted classifier: its scoring function, and the score above which it predicts the positive class."""

    score: Callable[[Matrix], Scores]  # higher for the positive class
    threshold: float


def check_parameters(name: str, parameters: Parameters) -> None:
    """Refuse hyperparameters that a classifier does not accept.

    A classifier takes its library's hyperparameters, and `standardize`, which scales each feature first.
    """
    known = {*_ESTIMATORS[name]().get_params(), "standardize"}
    if unknown := set(parameters) - known:
        raise InputError(
            f"'{min(unknown)}' in `search` is not a hyperparameter of {name}. Use one of: {', '.join(sorted(known))}."
        )
    if name != "xgboost":  # which checks values only when it trains
        try:
            _ESTIMATORS[name](
                **{key: parameters[key] for key in set(parameters) - {"standardize"}}
            )._validate_params()
        except ValueError as error:
            raise InputError(f"Bad value in `search`: {error}") from None


def boost_here(
    parameters: Parameters, trees: int, features: Matrix, labels: Indices, margins: Scores | None = None
) -> xgboost.Booster:
    """Train an XGBoost booster in this process. Its trees add to `margins`."""
    table = xgboost.QuantileDMatrix(features, labels, base_margin=margins, max_bin=parameters.get("max_bin"))
    return xgboost.train(parameters, table, trees)


def fit_classifier(
    name: str, parameters: Parameters, features: Matrix, labels: Indices, seed: int, boost: Boost = boost_here
) -> Classifier:
    """Fit the classifier of this name. `boost` says where XGBoost trains."""
    parameters = {"random_state": seed, **parameters}
    if parameters.pop("standardize", False):
        scaler = StandardScaler(with_mean=not sparse.issparse(features)).fit(features)
        inner = fit_classifier(name, parameters, scaler.transform(features), labels, seed, boost)
        return Classifier(lambda rows: inner.score(scaler.transform(rows)), inner.threshold)
    if name == "xgboost":
        return _fit_xgboost(parameters, features, labels, boost)
    estimator = _ESTIMATORS[name](**parameters)
    if name == "svm":
        return _fit_svm(estimator, features, labels)
    # `max_iter` is a hyperparameter.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(features, labels)
    return Classifier(lambda rows: estimator.predict_proba(rows)[:, 1], 0.5)


def fit_booster(
    parameters: Parameters, features: Matrix, labels: Any, boost: Boost = boost_here
) -> xgboost.Booster:
    """Train an XGBoost model, by default a binary one, from hyperparameters as scikit-learn's interface names them."""
    parameters = {"objective": "binary:logistic", "tree_method": "hist", **parameters}
    trees = parameters.pop("n_estimators", _TREES)
    return boost(parameters, trees, features, labels)


def _fit_xgboost(parameters: Parameters, features: Matrix, labels: Indices, boost: Boost) -> Classifier:
    # It does not know sparse arrays.
    accepted = sparse.csr_matrix if sparse.issparse(features) else np.asarray
    booster = fit_booster(parameters, accepted(features), labels, boost)
    return Classifier(lambda rows: booster.inplace_predict(accepted(rows)), 0.5)


def _fit_svm(svm: SVC, features: Matrix, labels: Indices) -> Classifier:
    """The same machine as `SVC.fit`. Its kernel by matrix products is many times faster on wide vectors."""
    if svm.kernel != "rbf" or len(labels) > _LARGEST_KERNEL_MATRIX:
        return Classifier(svm.fit(features, labels).decision_function, 0)
    variance = float((features * features).mean(dtype=np.float64) - features.mean(dtype=np.float64) ** 2)
    named = {"scale": 1 / (features.shape[1] * (variance or 1)), "auto": 1 / features.shape[1]}
    gamma = named.get(svm.gamma, svm.gamma)
    svm.set_params(kernel="precomputed").fit(rbf_kernel(features, gamma=gamma), labels)
    return Classifier(KernelMachine(features[svm.support_], svm.dual_coef_[0], svm.intercept_[0], gamma), 0)
