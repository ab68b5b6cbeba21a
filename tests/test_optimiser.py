"""The optimiser, against SciPy's solver of bounded least squares."""

import numpy as np
import pytest
from scipy.optimize import lsq_linear

from longnote.optimiser import minimise


@pytest.mark.parametrize(("lower", "upper"), [(-np.inf, np.inf), (0, np.inf), (np.array([0, -np.inf, 0]), 1)])
def test_it_finds_the_minimum_within_the_bounds(lower, upper):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50, 3))
    targets = features @ [-1, -2, 3] + rng.normal(size=50)

    def squares(weights):
        errors = features @ weights - targets
        return errors @ errors / 2, errors @ features

    expected = lsq_linear(features, targets, (lower, np.full(3, upper))).x
    assert minimise(squares, np.zeros(3), lower, upper) == pytest.approx(expected, abs=2e-3)
