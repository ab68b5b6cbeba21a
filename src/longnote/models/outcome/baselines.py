"""The two methods to try first: TF-IDF with logistic regression, and pooled vectors with XGBoost."""

import json
from collections.abc import Sequence

import numpy as np
import xgboost
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from longnote.errors import InputError
from longnote.models.classifiers import Parameters, fit_booster
from longnote.models.outcome.saved import Learned
from longnote.models.tfidf import OPTIONS
from longnote.schema import Floats, Scores

_LOGISTIC = {"max_iter": 1000}
# A cohort has fewer examples than a vector has dimensions, and deep, greedy trees would give wild probabilities.
_BOOSTING = {
    "n_estimators": 300,
    "max_depth": 3,
    "learning_rate": 0.03,
    "subsample": 0.8,
    "colsample_bytree": 0.1,
}


def fit_tfidf(texts: Sequence[str], labels: Scores, parameters: Parameters, seed: int) -> Learned:
    vectoriser = TfidfVectorizer(**OPTIONS)
    try:
        features = vectoriser.fit_transform(texts)
    except ValueError:
        raise InputError("The training notes hold no words.") from None
    model = LogisticRegression(**_LOGISTIC | {"random_state": seed} | parameters).fit(features, labels)
    return Learned(
        {"idf": vectoriser.idf_, "weights": model.coef_[0], "bias": model.intercept_},
        {"vocabulary": vectoriser.get_feature_names_out().tolist()},
    )


def score_tfidf(learned: Learned, texts: Sequence[str]) -> Scores:
    vectoriser = TfidfVectorizer(**OPTIONS, vocabulary=learned.parts["vocabulary"])
    vectoriser.idf_ = learned.arrays["idf"]
    return expit(vectoriser.transform(texts) @ learned.arrays["weights"] + learned.arrays["bias"])


def fit_boosted(vectors: Sequence[Floats], labels: Scores, parameters: Parameters, seed: int) -> Learned:
    booster = fit_booster(
        _BOOSTING | {"random_state": seed} | parameters, np.stack(vectors), labels.astype(int)
    )
    return Learned({}, {"trees": json.loads(booster.save_raw("json"))})


def score_boosted(learned: Learned, vectors: Sequence[Floats]) -> Scores:
    booster = xgboost.Booster(model_file=bytearray(json.dumps(learned.parts["trees"]).encode()))
    return booster.inplace_predict(np.stack(vectors)).astype(np.float64)
