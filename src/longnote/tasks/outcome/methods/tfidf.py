"""TF-IDF with a linear model: the baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from longnote.schema import Scores
from longnote.tasks.outcome.method_settings import MethodSettings
from longnote.tasks.outcome.methods.base import Method, Training
from longnote.tasks.outcome.methods.linear import Loss, fit_linear, linear_influence
from longnote.tasks.outcome.saved import FittedWeights
from longnote.text.tfidf import Tfidf
from longnote.text.tokenisers import ALPHANUMERIC
from longnote.training.documents import pieces_of


class TfidfRegression(Method):
    """The `tfidf` method: a linear model over the TF-IDF of an example's text."""

    classifier = "lr"
    counts_words = True

    def fit(self, training: Training) -> FittedWeights:
        split = training.split
        tfidf, features = Tfidf.fit(training.examples[0])
        weights = fit_linear(features, Loss(split, split.train), l2=1 / training.parameters.get("C", 1))
        arrays = {
            "idf": tfidf.idf,
            "weights": weights[:-1],
            "bias": weights[-1],
            "influence": linear_influence(weights, features),
        }
        return FittedWeights(arrays, {"vocabulary": tfidf.vocabulary, "tokeniser": tfidf.tokeniser})

    def score(
        self, learned: FittedWeights, inputs: Sequence[Any], settings: MethodSettings, device: Any = "cpu"
    ) -> Scores:
        tokeniser = learned.parts.get("tokeniser", ALPHANUMERIC)
        tfidf = Tfidf(learned.parts["vocabulary"], learned.arrays["idf"], tokeniser)
        weights = learned.arrays["weights"].reshape(len(tfidf.idf), -1)
        outputs = np.vstack([tfidf.vectors(batch) @ weights for batch in pieces_of(inputs)])
        return outputs + learned.arrays["bias"]


TFIDF = TfidfRegression()
