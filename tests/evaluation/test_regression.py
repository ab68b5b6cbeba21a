"""The regressions behind the report's ratios, against statsmodels."""

import numpy as np
import pytest
import torch
from statsmodels import api as sm

from longnote.evaluation.regression import cox, linear, logistic

RNG = np.random.default_rng(0)
COUNT = 240
TERMS = np.c_[RNG.normal(60, 10, COUNT), RNG.integers(2, size=COUNT), RNG.normal(size=COUNT) / 1000]
EACH, THREES = np.arange(COUNT), np.arange(COUNT) // 3
RISK = (TERMS[:, 0] - 60) / 20 + TERMS[:, 1] + RNG.normal(size=COUNT)[THREES]
LABELS = (RISK + RNG.logistic(size=COUNT) > 0.5).astype(int)
TIMES = np.ceil(RNG.exponential(10 * np.exp(-RISK)))  # with many ties
EVENTS = RNG.random(COUNT) < 0.7


def by_logistic(terms, labels=LABELS, patients=EACH):
    return logistic(terms, labels, patients)


def by_cox(terms, labels=EVENTS, patients=EACH):
    return cox(terms, TIMES, labels, patients)


def efron(chosen=slice(None), terms=TERMS, events=EVENTS):
    return sm.PHReg(TIMES[chosen], terms[chosen], events[chosen], ties="efron").fit()


def assert_agrees(found, expected, first=0):
    columns = np.c_[expected.params, expected.bse, expected.conf_int(), expected.pvalues][first:]
    np.testing.assert_allclose(found.drop(columns="remark"), columns, rtol=2e-3, atol=1e-8)


def test_independent_rows():
    assert_agrees(by_logistic(TERMS), sm.Logit(LABELS, sm.add_constant(TERMS)).fit(disp=0), 1)
    assert_agrees(by_cox(TERMS), efron())


@pytest.mark.parametrize(
    ("ours", "theirs", "labels"), [(logistic, sm.Logit, LABELS), (linear, sm.OLS, 9 * RISK)]
)
def test_repeated_rows_get_the_clustered_sandwich(ours, theirs, labels):
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": THREES, "use_correction": False}}
    expected = theirs(labels, sm.add_constant(TERMS)).fit(**clustered)
    found = ours(TERMS, labels, THREES)
    assert found["coefficient"].tolist() == pytest.approx(expected.params[1:], rel=1e-5)
    assert found["error"].tolist() == pytest.approx(expected.bse[1:] * (80 / 79) ** 0.5, rel=1e-3)


def test_coxs_sandwich_sums_each_patients_influence():
    """A row's influence is how the coefficients move with its weight in Efron's likelihood, written out plainly."""
    expected = efron()
    coefficients = torch.tensor(expected.params, requires_grad=True)
    weights = torch.ones(COUNT, dtype=torch.float64, requires_grad=True)
    risks = torch.tensor(TERMS) @ coefficients
    hazards = weights * risks.exp()
    likelihood = (weights * risks)[EVENTS].sum()
    for time in np.unique(TIMES[EVENTS]):
        tied = EVENTS & (time == TIMES)
        gone = torch.arange(tied.sum()) / tied.sum()
        at_risk = hazards[time <= TIMES].sum() - gone * hazards[tied].sum()
        likelihood = likelihood - weights[tied].mean() * at_risk.log().sum()
    [slopes] = torch.autograd.grad(likelihood, coefficients, create_graph=True)
    scores = [torch.autograd.grad(slope, weights, retain_graph=True)[0].numpy() for slope in slopes]
    influences = (expected.cov_params() @ scores).reshape(3, 80, 3).sum(axis=2)
    errors = np.linalg.norm(influences, axis=1) * (80 / 79) ** 0.5
    np.testing.assert_allclose(by_cox(TERMS, patients=THREES)["error"], errors, rtol=1e-3)


def test_a_level_without_events_has_no_ratio_and_leaves_the_others_those_of_the_rest():
    is_spared = EACH < 12
    terms = np.c_[TERMS, is_spared]
    expected = sm.Logit(LABELS[12:], sm.add_constant(TERMS[12:])).fit(disp=0)
    odds, hazards = by_logistic(terms, LABELS * ~is_spared), by_cox(terms, EVENTS & ~is_spared)
    assert_agrees(odds[:3], expected, 1)
    assert_agrees(hazards[:3], efron(~is_spared))
    for found in (odds, hazards, by_cox(terms, EVENTS & ~is_spared, THREES)):
        assert found["remark"].tolist() == ["", "", "", "separated"]
        assert found.iloc[3].drop("remark").isna().all()


@pytest.mark.parametrize("fit", [by_logistic, by_cox])
def test_collinear_and_constant_terms_have_no_ratio_and_still_adjust_the_others(fit):
    found = fit(np.c_[TERMS, 12 * TERMS[:, 0], np.full(COUNT, 0.1)])
    assert found["remark"].tolist() == ["collinear", "", "", "collinear", "constant"]
    np.testing.assert_allclose(found.iloc[1:3, :5], fit(TERMS).iloc[1:, :5], rtol=1e-3)
    assert fit(np.ones((COUNT, 1)))["remark"].tolist() == ["constant"]


def test_a_fit_that_has_no_top_says_so():
    assert by_logistic(np.c_[RISK, TERMS[:, 0]], RISK > 0)["remark"].tolist() == ["separated"] * 2
    assert cox(RISK[:, None], np.exp(-RISK), EVENTS, EACH)["remark"].tolist() == ["did not converge"]
    assert by_cox(TERMS, EVENTS & False)["remark"].tolist() == ["too few"] * 3
    assert by_logistic(TERMS, patients=EACH % 3)["remark"].tolist() == ["too few"] * 3


def test_a_strong_rare_term_is_still_estimated():
    is_rare = (EACH < 6)[:, None].astype(float)
    times = np.where(EACH < 5, EACH / 10, TIMES + 1)
    times[5:7] = [0.7, 0.6]
    events = EVENTS | (EACH < 7)
    found = cox(is_rare, times, events, EACH)
    expected = sm.PHReg(times, is_rare, events, ties="efron").fit(start_params=[5.0])
    assert_agrees(found, expected)
    assert found["coefficient"][0] > 5
