"""From a search space to the hyperparameters to try."""

from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from longnote.training.classifiers import Parameters, check_parameters
from longnote.training.settings import Range, Space


def candidates(classifier: str, space: Space, samples: int) -> list[Parameters]:
    """The sets of hyperparameters to try for a classifier, each checked."""
    drawn = expand(space, samples)
    for parameters in drawn:
        check_parameters(classifier, parameters)
    return drawn


def expand(space: Space, samples: int) -> list[Parameters]:
    """The whole grid, or samples if the space holds a range. More samples begin with the same ones."""
    if any(isinstance(values, Range) for values in space.values()):
        rng = np.random.default_rng(0)
        drawn = [{name: _draw(space[name], rng) for name in sorted(space)} for _ in range(samples)]
    else:
        drawn = list(ParameterGrid(space))
    return [parameters for i, parameters in enumerate(drawn) if parameters not in drawn[:i]]


def _draw(values: Range | tuple[Any, ...], rng: np.random.Generator) -> Any:
    if not isinstance(values, Range):
        return values[rng.integers(len(values))]
    is_whole = isinstance(values.low, int) and isinstance(values.high, int)
    low, high = values.low, values.high + is_whole
    value = np.exp(rng.uniform(np.log(low), np.log(high))) if values.log else rng.uniform(low, high)
    return int(np.floor(value)) if is_whole else float(f"{value:.4g}")
