"""Tune one part of a stack by cross-validation within the training patients, and combine the parts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from longnote.optimiser import minimise
from longnote.schema import Indices, Scores
from longnote.tasks.outcome.methods.boosting import boosted_outputs, fit_trees
from longnote.tasks.outcome.methods.linear import Loss, fit_linear, linear_outputs
from longnote.tasks.outcome.splits import LabelledSplit
from longnote.training.matrices import Matrix, deviations

Model = TypeVar("Model")

_DENSE_PENALTIES = 64 / 3.0 ** np.arange(9)  # for rows of about unit length
_SPARSE_PENALTIES = 0.7 ** np.arange(16)  # as shares of the least that leaves no weight
# A part keeps only the features that look most useful on their own, so that it has at most this many weights.
_DENSE_WEIGHTS, _SPARSE_WEIGHTS, _FEWEST_FEATURES = 100_000, 1000, 300
_TREES = {"max_depth": 2, "learning_rate": 0.05, "subsample": 0.8, "min_child_weight": 2}
_ROUNDS = (10, 20, 40, 80, 160, 320)


@dataclass(frozen=True)
class InnerFolds:
    """The examples that a stack may learn from. Every matrix has a row for each, and masks pick among them."""

    split: LabelledSplit
    held_out: list[NDArray[np.bool_]]

    @classmethod
    def of(cls, split: LabelledSplit, only_validation: bool) -> Self:
        folds = split.inner_folds[split.development]
        each = [folds == fold for fold in np.unique(folds)]
        return cls(split, [np.isin(split.development, split.validation)] if only_validation else each)

    @property
    def examples(self) -> Indices:
        return self.split.development

    @property
    def losses(self) -> list[Loss]:
        """For each fold, the loss of the other examples."""
        return [Loss(self.split, self.examples, ~mask) for mask in self.held_out]

    @property
    def judge(self) -> Loss:
        return Loss(self.split, self.examples, np.any(self.held_out, axis=0))

    def main_metric(self, held_out: Scores) -> float:
        rows = np.any(self.held_out, axis=0)
        return self.split.main_metric(held_out[rows], self.examples[rows])

    def out_of_fold(self, outputs: Iterable[Scores]) -> Scores:
        """From each fold's model's outputs for all examples, each example's from the model that did not see it."""
        return np.sum(
            [each * mask[:, None] for each, mask in zip(outputs, self.held_out, strict=True)], axis=0
        )


@dataclass(frozen=True)
class Tuned(Generic[Model]):
    model: Model
    setting: float  # the penalty, or the number of trees
    held_out: Scores  # the out-of-fold outputs


def tune_linear(features: Matrix, folds: InnerFolds, is_sparse: bool = False) -> Tuned[Scores]:
    """A linear model under a dense (L2) or sparse (L1) penalty: the mean of the folds' models."""
    losses, width = folds.losses, folds.split.kind.width
    most = max((_SPARSE_WEIGHTS if is_sparse else _DENSE_WEIGHTS) // width, _FEWEST_FEATURES)
    slopes = [_slopes(features, loss) for loss in losses]
    scale = deviations(features) + folds.examples.size**-0.5 if is_sparse else 1
    kept = [np.sort(np.argsort(-slope / scale, kind="stable")[:most]) for slope in slopes]
    matrices = [features if most >= features.shape[1] else features[:, own] for own in kept]
    latest: list[Any] = [None] * len(losses)

    def attempt(penalty: float) -> Tuned[Scores]:
        l2, l1 = (1, penalty) if is_sparse else (penalty, 0)
        mean = np.zeros((features.shape[1] + 1, width))
        for fold, (matrix, loss) in enumerate(zip(matrices, losses, strict=True)):
            latest[fold] = fit_linear(matrix, loss, l2, l1, latest[fold])
            mean[np.append(kept[fold], -1)] += latest[fold] / len(losses)
        return Tuned(mean, penalty, folds.out_of_fold(map(linear_outputs, matrices, latest)))

    return _best(attempt, np.max(slopes) * _SPARSE_PENALTIES if is_sparse else _DENSE_PENALTIES, folds)


def tune_trees(features: Matrix, folds: InnerFolds) -> Tuned[dict[str, Any]]:
    """Shallow boosted trees, which find thresholds and interactions."""

    def fit(rows: Any, rounds: int) -> dict[str, Any]:
        return fit_trees(_TREES | {"n_estimators": rounds}, features[rows], folds.split, folds.examples[rows])

    def attempt(rounds: float) -> Tuned[None]:
        outputs = (boosted_outputs(fit(~mask, int(rounds)), features) for mask in folds.held_out)
        return Tuned(None, rounds, folds.out_of_fold(outputs))

    best = _best(attempt, _ROUNDS, folds)
    return Tuned(fit(slice(None), int(best.setting)), best.setting, best.held_out)


def blend(held_out: Sequence[Scores], folds: InnerFolds) -> tuple[Scores, Scores]:
    """The parts' weights, of which none is negative, and a bias, that fit the out-of-fold outputs best."""
    parts, count = np.stack(held_out), len(held_out)

    def objective(values: Scores) -> tuple[float, Scores]:
        weights, bias = values[:count], values[count:]
        value, slope = folds.judge(np.tensordot(weights, parts, 1) + bias)
        # The penalty shares the weight among parts that agree, and bounds it if one is never wrong.
        return value + float(weights @ weights) / 2, np.append(
            np.tensordot(parts, slope) + weights, slope.sum(axis=0)
        )

    start = np.append(np.full(count, 1 / count), np.zeros(parts.shape[2]))
    found = minimise(objective, start, lower=np.where(start > 0, 0, -np.inf))
    return found[:count], found[count:]


def _slopes(features: Matrix, loss: Loss) -> Scores:
    """How steeply each feature would lower the loss of a model that has only a bias."""
    nothing = np.zeros((features.shape[0], 0))
    slope = loss(linear_outputs(nothing, fit_linear(nothing, loss, 0)))[1]
    return np.abs(features.T @ slope.astype(features.dtype)).max(axis=1)


def _best(
    attempt: Callable[[float], Tuned[Model]], settings: Iterable[float], folds: InnerFolds
) -> Tuned[Model]:
    """Go from the simplest model to ever freer ones, until the out-of-fold loss has risen."""
    attempts = map(attempt, settings)
    best = next(attempts)
    for tried in attempts:
        if folds.judge(tried.held_out)[0] > folds.judge(best.held_out)[0]:
            break
        best = tried
    return best
