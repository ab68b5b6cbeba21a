"""Fit a linear model to the loss of any kind of outcome."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from longnote.optimiser import minimise
from longnote.schema import Floats, Indices, Scores
from longnote.tasks.outcome.splits import LabelledSplit
from longnote.training.matrices import Matrix, deviations

_MOST_STEPS = 200


@dataclass(frozen=True)
class Loss:
    """The summed loss over `examples`, which are the rows of a matrix. `counts` masks them without a copy."""

    split: LabelledSplit
    examples: Indices
    counts: NDArray[np.bool_] | bool = True

    def __call__(self, outputs: Scores) -> tuple[float, Scores]:
        """Its value, and its gradient by the outputs."""
        leaf = torch.tensor(outputs, dtype=torch.float64, requires_grad=True)
        total = (self.split.loss(leaf, self.examples) * torch.tensor(self.counts)).sum()
        return total.item(), torch.autograd.grad(total, leaf)[0].numpy()


def fit_linear(features: Matrix, loss: Loss, l2: float, l1: float = 0, start: Scores | None = None) -> Scores:
    """Minimise loss + l2 |w|² / 2 + l1 |w|. Returns the weights, (features + 1, outputs), with the bias last."""
    shape = (features.shape[1] + 1, loss.split.kind.width)
    # The bias has the scale of a weight, and no penalty.
    is_weight = np.append(np.ones(shape[0] - 1), 0)[:, None]
    size = shape[0] * shape[1]
    penalty = np.tile(np.broadcast_to(l1 * is_weight, shape).ravel(), 2)

    def smooth(flat: Scores) -> tuple[float, Scores]:
        weights = flat.reshape(shape)
        value, slope = loss(linear_outputs(features, weights))
        gradient = np.vstack([features.T @ slope.astype(features.dtype), slope.sum(axis=0)])
        return value + l2 * np.sum(is_weight * weights**2) / 2, (gradient + l2 * is_weight * weights).ravel()

    def in_halves(halves: Scores) -> tuple[float, Scores]:
        """|w| is smooth in w's positive and negative parts."""
        value, gradient = smooth(halves[:size] - halves[size:])
        return value + penalty @ halves, np.append(gradient, -gradient) + penalty

    first = np.zeros(size) if start is None else start.ravel()
    if not l1:
        return minimise(smooth, first, most_steps=_MOST_STEPS).reshape(shape)
    halves = minimise(in_halves, np.append(first, -first).clip(0), lower=0, most_steps=_MOST_STEPS)
    return (halves[:size] - halves[size:]).reshape(shape)


def linear_outputs(features: Matrix, weights: Scores) -> Scores:
    # In the features' type, or SciPy would convert all of them each time.
    return features @ weights[:-1].astype(features.dtype) + weights[-1]


def linear_influence(weights: Scores, features: Matrix) -> Floats:
    """How far one standard deviation of each feature moves each output."""
    return np.asarray(weights[:-1] * deviations(features)[:, None], np.float32)
