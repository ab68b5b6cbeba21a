"""The optimiser of every linear model: L-BFGS within bounds."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from longnote.schema import Scores

# From parameters to a loss and its gradient.
Objective = Callable[[Scores], tuple[float, Scores]]

_TOLERANCE = 1e-6  # it stops when a step lowers the loss by less than this share
_MANY_PARAMETERS = 1000  # with more, a long memory of past steps costs more time than it saves


def minimise(
    objective: Objective,
    start: Scores,
    lower: Scores | float = -np.inf,
    upper: Scores | float = np.inf,
    most_steps: int = 1000,
) -> Scores:
    """The parameters at which a smooth objective is least."""
    is_bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
    bounds = optimize.Bounds(lower, upper) if is_bounded else None  # SciPy reads bounds one at a time
    memory = 5 if len(start) > _MANY_PARAMETERS else 10
    options = {"maxiter": most_steps, "maxcor": memory, "ftol": _TOLERANCE}
    return optimize.minimize(objective, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options).x
