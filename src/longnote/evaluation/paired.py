"""Paired tests over repeated splits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from longnote.schema import Scores

_ROUNDING = 1e-12


@dataclass(frozen=True)
class PairedTest:
    """A mean difference between two systems, with its two-sided p-values.

    Where the t-test is undefined they are conservative, and `remark` says why.
    """

    difference: float
    p_paired: float
    p_corrected: float
    remark: str = ""


def paired_test(first: ArrayLike, second: ArrayLike, test_to_train: float) -> PairedTest:
    """The paired t-test of two systems' scores by seed, plain and with Nadeau and Bengio's correction.

    Repeated splits share patients, so the plain test is too sure. The correction scales the variance by
    1/seeds + `test_to_train`, the ratio of the two sets' sizes, instead of 1/seeds.
    """
    differences = np.subtract(first, second)
    seeds, mean = len(differences), float(differences.mean())
    if np.abs(differences).max() < _ROUNDING:
        return PairedTest(0.0, 1.0, 1.0, "equal scores")
    if seeds == 1:
        return PairedTest(mean, 1.0, 1.0, "one seed, so no test is possible")
    if np.ptp(differences) < _ROUNDING:
        p_sign = float(stats.binomtest(seeds, seeds).pvalue)
        return PairedTest(mean, p_sign, p_sign, "the same difference in every seed, so this is the sign test")
    plain = stats.ttest_rel(first, second)
    corrected = plain.statistic / np.sqrt(1 + seeds * test_to_train)
    return PairedTest(mean, float(plain.pvalue), float(2 * stats.t.sf(abs(corrected), seeds - 1)))


def holm(p_values: ArrayLike) -> Scores:
    """Holm's adjustment of a family of p-values, in the order given."""
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]
