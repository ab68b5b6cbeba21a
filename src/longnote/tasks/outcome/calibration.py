"""Scale a fitted survival model, so that its hazard ratios and probabilities hold for new patients."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from longnote.schema import Indices, Scores
from longnote.tasks.outcome.kinds import OutcomeKind, Survival
from longnote.tasks.outcome.methods.base import Chosen, Method, Training
from longnote.tasks.outcome.saved import FittedWeights

_ENOUGH_EVENTS = 100  # to tell a slope from the validation examples alone


def calibrated_kind(
    method: Method,
    training: Training,
    learned: FittedWeights,
    validation_outputs: Scores,
    saved_outputs: Callable[[Indices], Scores],
) -> OutcomeKind:
    """The kind to save with a model. `saved_outputs` gives that model's own, with those of its covariates.

    The slope comes from held-out outputs, as a model always looks too timid on the examples that it has learned.
    """
    split, kind = training.split, training.split.kind
    if not isinstance(kind, Survival):
        return kind
    examples, outputs = _held_out(method, training, learned, validation_outputs)
    if split.offsets is not None:
        outputs = outputs + split.offsets[examples]
    kind = kind.with_slope(outputs, split.label_rows(examples))
    if len(examples) < len(split.development):  # too few are followed to the horizons
        outputs = saved_outputs(split.development)
    return kind.with_baseline(outputs, split.label_rows(split.development))


def _held_out(
    method: Method, training: Training, learned: FittedWeights, validation_outputs: Scores
) -> tuple[Indices, Scores]:
    """Examples, and their outputs from models that did not see them."""
    split = training.split
    if learned.held_out is not None:
        is_known = ~np.isnan(learned.held_out[:, 0])
        return split.development[is_known], learned.held_out[is_known]
    if method.is_network or split.kind.count(split.labels[split.validation]) >= _ENOUGH_EVENTS:
        return split.validation, validation_outputs
    folds = split.inner_folds[split.development]
    outputs = np.zeros((len(folds), split.kind.width))
    for fold in np.unique(folds):
        others = replace(split, train=split.development[folds != fold])
        weights = method.fit(replace(training, split=others))
        inputs = Chosen(training.inputs, split.development[folds == fold])
        outputs[folds == fold] = method.score(weights, inputs, training.settings, training.device)
    return split.development, outputs
