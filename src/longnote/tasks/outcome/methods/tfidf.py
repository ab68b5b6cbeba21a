"""TF-IDF with a linear model: the baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from longnote.errors import InputError
from longnote.schema import Scores
from longnote.tasks.outcome.kinds import Binary
from longnote.tasks.outcome.method_settings import MethodSettings
from longnote.tasks.outcome.methods.base import Method, Training
from longnote.tasks.outcome.methods.linear import Loss, fit_linear, linear_influence
from longnote.tasks.outcome.saved import FittedWeights
from longnote.training.documents import pieces_of
from longnote.training.tfidf import OPTIONS


class TfidfRegression(Method):
    """The `tfidf` method: a linear model over the TF-IDF of an example's text."""

    classifier = "lr"

    def fit(self, training: Training) -> FittedWeights:
        (texts, labels), vectoriser = training.examples, TfidfVectorizer(**OPTIONS)
        try:
            features = vectoriser.fit_transform(texts)
        except ValueError:
            raise InputError("The training notes hold no words.") from None
        split, parameters = training.split, training.parameters
        if (
            isinstance(split.kind, Binary) and split.offsets is None
        ):  # so any of its parameters can be searched
            model = LogisticRegression(**{"max_iter": 1000, "random_state": split.seed} | parameters)
            weights = np.append(model.fit(features, labels).coef_, model.intercept_)[:, None]
        else:
            weights = fit_linear(features, Loss(split, split.train), 1 / parameters.get("C", 1))
        return FittedWeights(
            {"idf": vectoriser.idf_, "weights": weights[:-1], "bias": weights[-1]}
            | {"influence": linear_influence(weights, features)},
            {"vocabulary": vectoriser.get_feature_names_out().tolist()},
        )

    def score(
        self, learned: FittedWeights, inputs: Sequence[Any], settings: MethodSettings, device: Any = "cpu"
    ) -> Scores:
        vectoriser = TfidfVectorizer(**OPTIONS, vocabulary=learned.parts["vocabulary"])
        vectoriser.idf_ = learned.arrays["idf"]
        weights, bias = learned.arrays["weights"].reshape(len(vectoriser.idf_), -1), learned.arrays["bias"]
        return np.vstack([vectoriser.transform(piece) @ weights + bias for piece in pieces_of(inputs)])


TFIDF = TfidfRegression()
