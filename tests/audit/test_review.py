import numpy as np
import pytest

from longnote.matcher.inputs.conflicts import Traits
from longnote.tasks.audit.context import AlertContext
from longnote.tasks.audit.estimates import Estimator
from longnote.tasks.audit.explanation import _against_chart


@pytest.mark.parametrize("budget", [200, 1000, 4000])
def test_the_estimates_are_those_measured_where_the_truth_is_known(budget):
    # Right filings are N(0, 1) and wrong ones N(3, 1), so the log likelihood ratio is 3x - 4.5.
    rng, is_moved = np.random.default_rng(0), np.arange(100_000) < 1000
    log_ratio, swaps = 3 * rng.normal(3.0 * is_moved) - 4.5, 3 * rng.normal(3, 1, 5000) - 4.5
    order = np.argsort(-log_ratio)
    found = is_moved[order[:budget]].sum()
    measured = {"budget": budget, "recall": found / 1000, "precision": found / budget}
    swaps = {"random": np.column_stack([swaps, np.zeros(5000)])}
    estimate = Estimator(log_ratio[order], swaps, 0.01, 0).at(budget)
    assert {name: estimate[name] for name in measured} == pytest.approx(measured, abs=0.04)


def test_recall_is_the_lower_of_the_two_and_counts_only_swaps_that_would_be_searched_for():
    swaps = {"random": np.array([[9, 0], [9, 0], [9, 0], [9, 0.5]]), "similar": np.array([[9, 0], [1, 0]])}
    estimator = Estimator(np.array([8.0, 7, 0.5, -3]), swaps, 0.01, cut=4, share_searched=0.1)
    assert [estimator.at(2)[name] for name in ("recall", "recall_random", "recall_similar")] == [
        0.5,
        0.75,
        0.5,
    ]
    assert estimator.at(3)["recall_similar"] == 1
    assert estimator.at_usual_budgets(listed=2) == [estimator.at(2)]


@pytest.mark.parametrize(
    ("chart", "implied"), [(Traits(-1, 31), "31-year-old at that time"), (Traits(1, 60), "male")]
)
def test_an_age_that_is_worked_out_from_other_notes_is_not_given_as_a_quote(chart, implied):
    [sentence] = _against_chart(AlertContext(Traits(-1, 59), chart, [0, 0], []))
    assert sentence == f"Says 59-year-old female; the chart's other notes imply {implied}."
