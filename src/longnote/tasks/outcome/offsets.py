"""Give covariates to a method that reads none: it learns what to add to the outputs of the covariates' own model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from longnote.schema import Scores
from longnote.tasks.outcome.examples.inputs import covariate_inputs
from longnote.tasks.outcome.method_settings import MethodSettings
from longnote.tasks.outcome.methods import COVARIATES, method_named
from longnote.tasks.outcome.methods.base import Method, Training
from longnote.tasks.outcome.saved import FittedWeights
from longnote.tasks.outcome.splits import LabelledSplit


def with_offsets(
    method: Method, split: LabelledSplit, covariates: pd.DataFrame, settings: MethodSettings
) -> tuple[LabelledSplit, FittedWeights | None]:
    """If the method needs them, the split with out-of-fold offsets, and the model that gives those of others."""
    if covariates.empty or "covariates" in method.reads:
        return split, None
    learned = method_named(COVARIATES).fit(Training(covariate_inputs(covariates), split, settings))
    offsets = np.zeros((len(split.labels), split.kind.width))
    offsets[split.development] = learned.held_out
    return replace(split, offsets=offsets), learned


def whole_outputs(
    method: Method,
    learned: FittedWeights,
    inputs: Sequence[Any],
    covariates: pd.DataFrame,
    settings: MethodSettings,
    device: Any = "cpu",
) -> Scores:
    """A saved model's outputs, with those of its covariates."""
    own, inner = learned.without(COVARIATES)
    outputs = method.score(own, inputs, settings, device)
    if inner is None:
        return outputs
    return outputs + method_named(COVARIATES).score(inner, covariate_inputs(covariates), settings)


def text_outputs(
    method: Method,
    learned: FittedWeights,
    inputs: Sequence[Any],
    settings: MethodSettings,
    device: Any = "cpu",
) -> Scores:
    """The part of `whole_outputs` that comes from the notes, up to a constant. Every method adds the two parts."""
    own = _WithoutCovariates(inputs) if "covariates" in method.reads else inputs
    return method.score(learned.without(COVARIATES)[0], own, settings, device)


@dataclass(frozen=True)
class _WithoutCovariates(Sequence[Any]):
    """A stack's inputs, with every covariate missing."""

    inputs: Sequence[Any]

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, place: Any) -> Any:
        each = self.inputs[place]
        return each | {"covariates": dict.fromkeys(each["covariates"])}
