"""Fit each part of a stack, and score with their weighted sum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from longnote.encoders.catalog import default_model
from longnote.schema import Floats, Scores
from longnote.tasks.outcome.labels.covariates import CovariateCoding
from longnote.tasks.outcome.method_settings import MethodSettings
from longnote.tasks.outcome.methods.base import Chosen, Method, Source, Training
from longnote.tasks.outcome.methods.boosting import boosted_outputs, tree_influence
from longnote.tasks.outcome.methods.linear import linear_influence, linear_outputs
from longnote.tasks.outcome.methods.stack.parts import InnerFolds, Tuned, blend, tune_linear, tune_trees
from longnote.tasks.outcome.methods.stack.terms import count_words_and_phrases, learn_terms, presence
from longnote.tasks.outcome.saved import FittedWeights
from longnote.text.tfidf import inverse_document_frequency, weigh
from longnote.text.tokenisers import ALPHANUMERIC, TOKENISER
from longnote.training.matrices import Matrix, deviations

_TREES, _JOINT, _SPARSE = "covariate_trees", "words_and_covariates", "few_"
MOST_FOR_FOLDS = 10_000  # with more examples, the validation patients alone are enough to tune on


@dataclass(frozen=True)
class Stack(Method):
    """Each input is a dictionary of what it `reads`."""

    reads: tuple[Source, ...] = ()

    input_settings = frozenset({"clean_text", "encoder", "pooling"})
    tunes_itself = True
    counts_words = True

    def default_model(self, settings: MethodSettings) -> str | None:
        return default_model(settings.language) if self.has_model else None

    def fit(self, training: Training) -> FittedWeights:
        split = training.split
        inputs = Chosen(training.inputs, split.development)
        arrays, parts = dict[str, Any](), self._rules(inputs)
        features = _features(inputs, arrays, parts)
        folds = InnerFolds.of(split, "text" in self.reads and len(inputs) > MOST_FOR_FOLDS)
        tuned: dict[str, Tuned[Any]] = {
            name: tune_trees(matrix, folds)
            if name == _TREES
            else tune_linear(matrix, folds, name.startswith(_SPARSE))
            for name, matrix in features.items()
        }
        weights, arrays["bias"] = blend([part.held_out for part in tuned.values()], folds)
        held_out, parts["stack"], influences = arrays["bias"], [], dict[str, Any]()
        for (name, part), weight in zip(tuned.items(), weights, strict=True):
            held_out = held_out + weight * part.held_out
            found = {"weight": weight, "setting": part.setting, "score": folds.main_metric(part.held_out)}
            parts["stack"].append({"part": name} | {key: float(value) for key, value in found.items()})
            (parts if name == _TREES else arrays)[name] = part.model
            for source, influence in _influences(name, part.model, features).items():
                influences[source] = influences.get(source, 0) + weight * influence
        if "covariates" in influences:
            arrays["covariate_influence"] = influences.pop("covariates")
        if influences:
            arrays["influence"] = np.vstack(list(influences.values()))
        parts["stack"].append(
            {"part": "all", "weight": None, "setting": None, "score": folds.main_metric(held_out)}
        )
        held_out[~np.any(folds.held_out, axis=0)] = np.nan
        return FittedWeights(arrays, parts, held_out=held_out)

    def score(
        self, learned: FittedWeights, inputs: Sequence[Any], settings: MethodSettings, device: Any = "cpu"
    ) -> Scores:
        outputs, weights = (
            learned.arrays["bias"],
            {row["part"]: row["weight"] for row in learned.parts["stack"]},
        )
        for name, matrix in _features(inputs, dict(learned.arrays), dict(learned.parts)).items():
            own = (
                boosted_outputs(learned.parts[name], matrix)
                if name == _TREES
                else linear_outputs(matrix, learned.arrays[name])
            )
            outputs = outputs + weights[name] * own
        return outputs

    def _rules(self, inputs: Sequence[Any]) -> dict[str, Any]:
        rules: dict[str, Any] = {}
        if "text" in self.reads:
            shuffled = Chosen(inputs, np.random.default_rng(0).permutation(len(inputs)))
            rules["vocabulary"] = learn_terms(each["text"] for each in shuffled)
            rules["tokeniser"] = TOKENISER
        if inputs[0]["covariates"]:
            rules["coding"] = CovariateCoding.learn(_covariates(inputs)).rules
        return rules


def _features(inputs: Sequence[Any], arrays: dict[str, Any], parts: dict[str, Any]) -> dict[str, Matrix]:
    """Each part's matrix. The first call learns how to scale them, and adds that to `arrays`."""
    features, is_first = dict[str, Matrix](), not arrays
    if "vocabulary" in parts:
        texts = (each["text"] for each in inputs)
        tokeniser = parts.get("tokeniser", ALPHANUMERIC)
        for name, counts in count_words_and_phrases(texts, parts["vocabulary"], tokeniser).items():
            if is_first:
                arrays[f"{name}_idf"] = inverse_document_frequency(counts)
            features |= {name: weigh(counts, arrays[f"{name}_idf"]), _SPARSE + name: presence(counts)}
    if "vectors" in inputs[0]:
        vectors = np.stack([each["vectors"] for each in inputs])
        if is_first:
            # A dimension that hardly varies holds only rounding, which must not be blown up.
            scale = (spread := deviations(vectors)).clip(spread.mean() / 100 or 1) * vectors.shape[1] ** 0.5
            arrays |= {"vector_mean": vectors.mean(axis=0), "vector_scale": scale}
        vectors -= arrays["vector_mean"]
        features["vectors"] = np.divide(vectors, arrays["vector_scale"], out=vectors)
    if "coding" in parts:
        features |= dict.fromkeys(
            ("covariates", _TREES), CovariateCoding(parts["coding"]).matrix(_covariates(inputs))
        )
        if "words" in features:
            features[_JOINT] = sparse.hstack([features["words"], features["covariates"]], "csr")
    return features


def _influences(part: str, model: Any, features: dict[str, Matrix]) -> dict[str, Floats]:
    """A part's influences, by what they are of. A vector's dimensions mean nothing to a reader."""
    if part == "vectors":
        return {}
    if part == _TREES:
        return {"covariates": tree_influence(model, features[part])}
    influence = linear_influence(model, features[part])
    if part == _JOINT:
        words = features["words"].shape[1]
        return {"words": influence[:words], "covariates": influence[words:]}
    return {part.removeprefix(_SPARSE): influence}


def _covariates(inputs: Sequence[Any]) -> pd.DataFrame:
    return pd.DataFrame([each["covariates"] for each in inputs])


STACK, STACK_OF_WORDS = Stack(("text", "vectors", "covariates")), Stack(("text", "covariates"))
COVARIATES_ALONE = Stack(("covariates",))
