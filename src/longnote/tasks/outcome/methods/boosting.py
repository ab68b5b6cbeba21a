"""XGBoost over the pooled vectors of an example's notes."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xgboost
from sklearn.preprocessing import StandardScaler

from longnote.encoders.catalog import ENCODERS
from longnote.schema import Floats, Indices, Scores
from longnote.tasks.outcome.method_settings import MethodSettings
from longnote.tasks.outcome.methods.base import Method, Training
from longnote.tasks.outcome.saved import FittedWeights
from longnote.tasks.outcome.splits import LabelledSplit
from longnote.training.classifiers import Parameters, boost_here, fit_booster
from longnote.training.matrices import Matrix

# A cohort has fewer examples than a vector has dimensions, and deep, greedy trees would give wild probabilities.
_BOOSTING = {
    "n_estimators": 300,
    "max_depth": 3,
    "learning_rate": 0.03,
    "subsample": 0.8,
    "colsample_bytree": 0.1,
}
_ROWS_FOR_SHAP = 2000


class BoostedVectors(Method):
    """The `xgboost` method: boosted trees over an example's pooled note vectors."""

    reads = ("vectors",)
    input_settings = frozenset({"encoder", "pooling"})
    classifier = "xgboost"

    def default_model(self, settings: MethodSettings) -> str:
        return ENCODERS[settings.encoder].default_model(settings.language)

    def fit(self, training: Training) -> FittedWeights:
        split, vectors = training.split, np.stack(list(training.examples[0]))
        return FittedWeights(
            {}, {"trees": fit_trees(_BOOSTING | training.parameters, vectors, split, split.train)}
        )

    def score(
        self, learned: FittedWeights, inputs: Sequence[Any], settings: MethodSettings, device: Any = "cpu"
    ) -> Scores:
        return boosted_outputs(learned.parts["trees"], np.stack(list(inputs)))


def fit_trees(
    parameters: Parameters, features: Matrix, split: LabelledSplit, examples: Indices
) -> dict[str, Any]:
    """Boost trees on the loss of the split's kind, and return them as JSON. `features` has a row for each example."""
    own, margins = split.kind.boosting | {"random_state": split.seed}, split.margins[examples]
    if split.kind.width > 1:
        own["num_class"] = split.kind.width
    if not margins.any():  # so XGBoost estimates where to start
        del own["base_score"]
    boost = partial(boost_here, margins=margins if margins.any() else None)
    trees: dict[str, Any] = json.loads(
        fit_booster(own | parameters, features, split.targets[examples], boost).save_raw("json")
    )
    return trees


def boosted_outputs(trees: dict[str, Any], features: Matrix) -> Scores:
    outputs = _booster(trees).inplace_predict(features, predict_type="margin")
    return outputs.astype(float).reshape(features.shape[0], -1)


def tree_influence(trees: dict[str, Any], features: Floats) -> Floats:
    """As `linear_influence`, from the slope of each feature's SHAP values."""
    sample = features[:: 1 + len(features) // _ROWS_FOR_SHAP]
    shares = _booster(trees).predict(xgboost.DMatrix(sample), pred_contribs=True, strict_shape=True)
    return np.einsum("ekf,ef->fk", shares[..., :-1], StandardScaler().fit_transform(sample)) / len(sample)


def _booster(trees: dict[str, Any]) -> xgboost.Booster:
    return xgboost.Booster(model_file=bytearray(json.dumps(trees).encode()))


XGBOOST = BoostedVectors()
