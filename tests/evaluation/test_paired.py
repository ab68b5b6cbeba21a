from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import t as student
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import DescrStatsW

from longnote.evaluation.paired import holm, paired_test


def test_the_tests_agree_with_statsmodels_and_with_the_published_formula():
    first, second = np.array([0.91, 0.93, 0.90, 0.95]), np.array([0.90, 0.90, 0.895, 0.91])
    differences, found = first - second, paired_test(first, second, test_to_train=0.25)
    assert found.p_paired == pytest.approx(DescrStatsW(differences).ttest_mean()[1])
    statistic = differences.mean() / np.sqrt((1 / 4 + 0.25) * differences.var(ddof=1))
    assert found.p_corrected == pytest.approx(2 * (1 - student.cdf(statistic, 3)))


@pytest.mark.parametrize(
    ("first", "second", "p", "remark"),
    [
        ([0.9, 0.8], [0.9, 0.8], 1, "equal"),
        ([0.9], [0.7], 1, "one seed"),
        ([0.9, 0.8, 0.7], [0.8, 0.7, 0.6], 0.25, "sign"),
    ],
)
def test_a_degenerate_comparison_has_a_stated_result(first, second, p, remark):
    found = paired_test(first, second, 0.25)
    assert (found.p_paired, found.p_corrected) == (p, p)
    assert remark in found.remark


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_agrees_with_statsmodels(p_values):
    with patch("gc.collect"):  # statsmodels collects in every call, which takes seconds late in a test run
        expected = multipletests(p_values, method="holm")[1]
    np.testing.assert_allclose(holm(p_values), expected)


def test_the_corrected_test_holds_its_false_positive_rate_where_the_plain_one_does_not():
    """Two nearest-mean classifiers, each on its own and equally informative feature, on resplit data."""
    rng, examples, tested = np.random.default_rng(0), 200, 40
    found = []
    for _ in range(600):
        labels = np.arange(examples) % 2 == 1
        features = rng.normal(size=(examples, 2)) + labels[:, None]
        accuracies = []
        for _ in range(10):
            test, train = np.split(rng.permutation(examples), [tested])
            middle = (features[train][labels[train]].mean(0) + features[train][~labels[train]].mean(0)) / 2
            accuracies.append(((features[test] > middle) == labels[test, None]).mean(0))
        found.append(paired_test(*np.transpose(accuracies), tested / (examples - tested)))
    assert 0.01 < np.mean([test.p_corrected < 0.05 for test in found]) < 0.07
    assert np.mean([test.p_paired < 0.05 for test in found]) > 0.15
