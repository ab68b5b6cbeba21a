"""Cox, logistic and linear regression without a penalty, for intervals of their coefficients.

Each takes `terms`, (rows, terms), and returns a table with a row for each: `coefficient`, its standard `error`,
`ci_low`, `ci_high` and `p` by Wald's test, and a `remark` where the data give no estimate.
If a patient has several rows, the errors are those of the sandwich estimator, clustered by patient.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats

from longnote.schema import Scores

Z_95 = float(stats.norm.ppf(0.975))
CONSTANT, COLLINEAR, SEPARATED = "constant", "collinear", "separated"
NOT_CONVERGED, TOO_FEW = "did not converge", "too few"

_MOST_STEPS, _MOST_HALVINGS = 100, 30
_LEAST_GAIN = 1e-7
_FIRST_REACH = 5  # how far the first step may move a row's log odds or log hazard
# A coefficient on its way to infinity stops with an error of about `_LEAST_GAIN` ** -0.5 over its term's range.
_LARGEST_ERROR = 300


class _Point(NamedTuple):
    log_likelihood: float
    scores: Scores  # each row's share of the gradient
    information: Scores


_Likelihood = Callable[[Scores, Scores], _Point]  # of terms and their coefficients


def logistic(terms: Scores, labels: ArrayLike, patients: ArrayLike) -> pd.DataFrame:
    """Log odds ratios."""
    known = np.asarray(labels, float)

    def likelihood(matrix: Scores, coefficients: Scores) -> _Point:
        logits = matrix @ coefficients
        chances = special.expit(logits)
        return _Point(
            special.log_expit((2 * known - 1) * logits).sum(),
            (known - chances)[:, None] * matrix,
            matrix.T * (chances * special.expit(-logits)) @ matrix,
        )

    return _fit(likelihood, terms, patients)


def linear(terms: Scores, values: ArrayLike, patients: ArrayLike) -> pd.DataFrame:
    """Least squares, always with the sandwich estimator."""
    known = np.asarray(values, float)
    unit = known.std() or 1

    def likelihood(matrix: Scores, coefficients: Scores) -> _Point:
        residuals = (known - known.mean()) / unit - matrix @ coefficients
        return _Point(-residuals @ residuals / 2, residuals[:, None] * matrix, matrix.T @ matrix)

    return _fit(likelihood, terms / unit, patients, is_robust=True)


def cox(terms: Scores, times: ArrayLike, events: ArrayLike, patients: ArrayLike) -> pd.DataFrame:
    """Log hazard ratios, with Efron's method for tied times."""
    order = np.argsort(times, kind="stable")
    ends = np.asarray(times, float)[order]
    had_event = np.flatnonzero(np.asarray(events, bool)[order])
    if not len(had_event):
        return _without_estimates(terms, TOO_FEW)
    _, tie_starts, tie, tie_sizes = np.unique_all(ends[had_event])
    gone = ((np.arange(len(tie)) - tie_starts[tie]) / tie_sizes[tie])[:, None]  # the share of its tie
    first_at_risk = np.searchsorted(ends, ends[had_event])
    events_so_far = np.searchsorted(ends[had_event], ends, "right")

    def over_tie(values: Scores) -> Scores:
        return np.add.reduceat(values, tie_starts)[tie]

    def likelihood(matrix: Scores, coefficients: Scores) -> _Point:
        risks = matrix @ coefficients
        risks -= risks.max()
        hazards = np.exp(risks)[:, None]
        weighted = np.hstack([hazards, hazards * matrix])
        at_risk = weighted[::-1].cumsum(axis=0)[::-1][first_at_risk] - gone * over_tie(weighted[had_event])
        totals = at_risk[:, :1]
        means = at_risk[:, 1:] / totals
        # The baseline hazard's steps, and those steps times the mean terms of all at risk.
        steps = at_risk / totals / totals
        exposure = np.cumulative_sum(steps, axis=0, include_initial=True)[events_so_far]
        exposure[had_event] -= over_tie(gone * steps)
        expected = hazards * exposure[:, :1]
        scores = hazards * exposure[:, 1:] - expected * matrix
        scores[had_event] += matrix[had_event] - over_tie(means) / tie_sizes[tie, None]
        information = (expected * matrix).T @ matrix - means.T @ means
        return _Point(risks[had_event].sum() - np.log(totals).sum(), scores, information)

    return _fit(likelihood, terms[order], np.asarray(patients)[order], has_intercept=False)


def _sum_by_patient(values: Scores, patients: ArrayLike) -> Scores:
    return pd.DataFrame(values).groupby(np.asarray(patients), sort=False).sum().to_numpy()


def _fit(
    likelihood: _Likelihood,
    terms: Scores,
    patients: ArrayLike,
    has_intercept: bool = True,
    is_robust: bool = False,
) -> pd.DataFrame:
    rows, count = terms.shape
    patient_count = len(pd.unique(np.asarray(patients)))
    if patient_count <= count + 1:
        return _without_estimates(terms, TOO_FEW)
    spans = np.ptp(terms, axis=0)
    scales = np.where(spans > 0, terms.std(axis=0), np.inf)
    matrix = np.hstack([(terms - terms.mean(axis=0)) / scales, np.ones((rows, int(has_intercept)))])

    # The fit moves only in directions that change the likelihood. A term with a share in another has no one value.
    curvatures, directions = np.linalg.eigh(likelihood(matrix, np.zeros(matrix.shape[1])).information)
    is_flat = curvatures < 1e-10 * rows
    is_collinear = np.linalg.norm(directions[:count, is_flat], axis=1) > 1e-4
    try:
        found, point = _maximise(likelihood, matrix @ directions[:, ~is_flat])
        covariance = np.linalg.inv(point.information)
    except (np.linalg.LinAlgError, FloatingPointError):
        return _without_estimates(terms, NOT_CONVERGED)

    to_terms = directions[:count, ~is_flat] / scales[:, None]
    errors = np.sqrt(np.abs(np.diag(to_terms @ covariance @ to_terms.T)))
    is_separated = errors * spans > _LARGEST_ERROR
    if is_robust or patient_count < rows:
        influences = _sum_by_patient(point.scores, patients) @ covariance @ to_terms.T
        errors = np.linalg.norm(influences, axis=0) * np.sqrt(patient_count / (patient_count - 1))
    remarks = np.select([spans == 0, is_collinear, is_separated], [CONSTANT, COLLINEAR, SEPARATED], "")
    return _table(to_terms @ found, errors, remarks)


@np.errstate(all="ignore")  # a step too far gives a likelihood that is not finite, and is halved
def _maximise(likelihood: _Likelihood, matrix: Scores) -> tuple[Scores, _Point]:
    """Newton's method. Unlike `minimise`, it leaves the other coefficients exact while one runs to infinity."""
    found = np.zeros(matrix.shape[1])
    point = likelihood(matrix, found)
    for _ in range(_MOST_STEPS):
        gradient = point.scores.sum(axis=0)
        step = np.linalg.solve(point.information, gradient)
        if abs(gradient @ step) < _LEAST_GAIN:
            return found + step, point
        # Far from the top, a whole step can land where the likelihood is flat to rounding.
        reach = max(_FIRST_REACH, np.abs(matrix @ found).max())
        step *= min(1, reach / np.abs(matrix @ step).max())
        for _ in range(_MOST_HALVINGS):
            tried = likelihood(matrix, found + step)
            if np.isfinite(tried.information).all() and tried.log_likelihood >= point.log_likelihood:
                break
            step /= 2
        else:
            break
        found = found + step
        point = tried
    raise FloatingPointError(NOT_CONVERGED)


def _without_estimates(terms: Scores, remark: str) -> pd.DataFrame:
    nothing = np.zeros(terms.shape[1])
    return _table(nothing, nothing, np.full(len(nothing), remark))


def _table(coefficients: Scores, errors: Scores, remarks: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame({"coefficient": coefficients, "error": errors})
    table[remarks != ""] = np.nan
    return table.assign(
        ci_low=table["coefficient"] - Z_95 * table["error"],
        ci_high=table["coefficient"] + Z_95 * table["error"],
        p=2 * stats.norm.sf((table["coefficient"] / table["error"]).abs()),
        remark=remarks,
    )
