"""TF-IDF with logistic regression: the baseline to try first."""

from collections.abc import Sequence
from typing import Any

from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from longnote.errors import InputError
from longnote.schema import Scores
from longnote.tasks.outcome.methods.base import Method, Training
from longnote.tasks.outcome.saved import FittedWeights
from longnote.tasks.outcome.settings import MethodSettings
from longnote.training.tfidf import OPTIONS


class TfidfRegression(Method):
    """The `tfidf` method: logistic regression over the TF-IDF of an example's text."""

    classifier = "lr"

    def fit(self, training: Training) -> FittedWeights:
        (texts, labels), vectoriser = training.examples, TfidfVectorizer(**OPTIONS)
        try:
            features = vectoriser.fit_transform(texts)
        except ValueError:
            raise InputError("The training notes hold no words.") from None
        parameters = {"max_iter": 1000, "random_state": training.split.seed} | training.parameters
        model = LogisticRegression(**parameters).fit(features, labels)
        return FittedWeights(
            {"idf": vectoriser.idf_, "weights": model.coef_[0], "bias": model.intercept_},
            {"vocabulary": vectoriser.get_feature_names_out().tolist()},
        )

    def score(
        self, learned: FittedWeights, inputs: Sequence[Any], settings: MethodSettings, device: Any = "cpu"
    ) -> Scores:
        vectoriser = TfidfVectorizer(**OPTIONS, vocabulary=learned.parts["vocabulary"])
        vectoriser.idf_ = learned.arrays["idf"]
        return expit(vectoriser.transform(inputs) @ learned.arrays["weights"] + learned.arrays["bias"])


TFIDF = TfidfRegression()
