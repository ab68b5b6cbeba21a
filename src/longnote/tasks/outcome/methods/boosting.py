"""XGBoost over the pooled vectors of an example's notes."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost

from longnote.encoders.catalog import ENCODERS
from longnote.schema import Scores
from longnote.tasks.outcome.methods.base import Method, Training
from longnote.tasks.outcome.saved import FittedWeights
from longnote.tasks.outcome.settings import MethodSettings
from longnote.training.classifiers import fit_booster

# A cohort has fewer examples than a vector has dimensions, and deep, greedy trees would give wild probabilities.
_BOOSTING = {
    "n_estimators": 300,
    "max_depth": 3,
    "learning_rate": 0.03,
    "subsample": 0.8,
    "colsample_bytree": 0.1,
}


class BoostedVectors(Method):
    """The `xgboost` method: boosted trees over an example's pooled note vectors."""

    reads = "vectors"
    input_settings = frozenset({"encoder", "pooling"})
    classifier = "xgboost"

    def default_model(self, settings: MethodSettings) -> str:
        return ENCODERS[settings.encoder].default_model

    def fit(self, training: Training) -> FittedWeights:
        vectors, labels = training.examples
        parameters = _BOOSTING | {"random_state": training.split.seed} | training.parameters
        booster = fit_booster(parameters, np.stack(vectors), labels.astype(int))
        return FittedWeights({}, {"trees": json.loads(booster.save_raw("json"))})

    def score(
        self, learned: FittedWeights, inputs: Sequence[Any], settings: MethodSettings, device: Any = "cpu"
    ) -> Scores:
        booster = xgboost.Booster(model_file=bytearray(json.dumps(learned.parts["trees"]).encode()))
        return booster.inplace_predict(np.stack(inputs)).astype(np.float64)


XGBOOST = BoostedVectors()
