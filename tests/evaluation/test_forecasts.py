"""Kaplan-Meier intervals, calibration and net benefit, against statsmodels and against counting."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from statsmodels import api as sm
from statsmodels.stats.proportion import proportion_confint

from longnote.evaluation.follow_up import survival_table, time_quartiles
from longnote.evaluation.forecasts import Chances, ChancesByHorizon, Forecast, rank_groups

THRESHOLDS = np.array([0.1, 0.3, 0.5])


def cohort(count):
    """`score` is the true chance of the event by 5, and `by_5` whether it came. Over a third are lost by then."""
    rng = np.random.default_rng(0)
    hazard = np.exp(rng.normal(size=count)) / 10
    event, lost = np.ceil(rng.exponential(1 / hazard) * 10) / 10, rng.exponential(8, count).round(1)
    rows = {"time": np.minimum(event, lost), "label": event <= lost, "by_5": event <= 5}
    return pd.DataFrame(rows).assign(score=-np.expm1(-5 * hazard), patient_id=range(count))


ROWS = cohort(300)
BINARY = ROWS.assign(label=ROWS["by_5"].astype(int))


def table_of(rows, at):
    return survival_table(rows["time"], rows["label"], rows["patient_id"], at)


def test_the_curve_is_kaplan_meiers_and_its_band_wilsons_for_greenwoods_variance():
    expected = sm.SurvfuncRight(ROWS["time"], ROWS["label"])
    share, error = expected.surv_prob[:-1], expected.surv_prob_se[:-1]
    found = table_of(ROWS, expected.surv_times[:-1])
    size = share * (1 - share) / error**2
    np.testing.assert_allclose(found["survival"], share)
    np.testing.assert_allclose(
        found[["ci_low", "ci_high"]].T, proportion_confint(share * size, size, method="wilson")
    )
    assert found["at_risk"].tolist() == expected.n_risk[:-1].tolist()
    assert found["events"].tolist() == expected.n_events[:-1].cumsum().tolist()


def test_copies_of_a_patient_narrow_no_interval():
    columns = ["survival", "ci_low", "ci_high"]
    thrice = pd.concat([ROWS] * 3)
    np.testing.assert_allclose(table_of(thrice, [0, 2, 9])[columns], table_of(ROWS, [0, 2, 9])[columns])
    for kind in (Chances, Forecast):
        assert kind(pd.concat([BINARY] * 3)).means() == pytest.approx(
            kind(BINARY).means() | {"examples": 900}
        )


def test_nothing_is_known_past_the_last_follow_up_unless_all_had_the_event():
    assert survival_table([1, 2], [1, 0], [0, 1], [2, 3])["survival"].isna().tolist() == [False, True]
    assert survival_table([1, 2], [0, 1], [0, 1], [3])["survival"].tolist() == [0]
    lost_early = ChancesByHorizon(ROWS[(ROWS["time"] < 4) & ~ROWS["label"]], 5)
    assert np.isnan([lost_early.means()["observed"], *lost_early.net_benefit(THRESHOLDS[:1])]).all()


def test_quartiles_of_time():
    expected = sm.SurvfuncRight(ROWS["time"], ~ROWS["label"])
    assert time_quartiles(ROWS["time"], ~ROWS["label"]) == [expected.quantile(q) for q in (0.25, 0.5, 0.75)]
    assert time_quartiles([1, 2, 4, 8], [1, 1, 1, 1]) == [1.5, 3, 6]
    np.testing.assert_equal(time_quartiles([1, 2, 3], [1, 0, 0]), [1, np.nan, np.nan])


@pytest.mark.parametrize("positives", [0, 7, 40])
def test_an_observed_share_has_wilsons_interval(positives):
    found = Chances(BINARY[:40].assign(label=(np.arange(40) < positives).astype(int))).means()
    expected = [positives / 40, *proportion_confint(positives, 40, method="wilson")]
    assert [found[f"observed{end}"] for end in ("", "_low", "_high")] == pytest.approx(expected, abs=1e-9)


def test_bins_are_of_equal_size_and_never_part_equal_scores():
    found = Chances(BINARY).calibration()
    expected = BINARY.groupby(pd.qcut(BINARY["score"], 10))[["score", "label"]].mean()
    np.testing.assert_allclose(found[["predicted", "observed"]], expected)
    assert rank_groups([1, 5, 5, 5, 5, 5], 3).tolist() == [0, 1, 1, 1, 1, 1]


def test_slopes():
    def slope_of(forecast):
        return list(forecast.slope().values())[:3]

    def last_of(fit):
        return pytest.approx([np.asarray(fit.params)[-1], *np.asarray(fit.conf_int())[-1]], rel=2e-3)

    log_odds, log_hazards = logit(ROWS["score"]), np.log(-np.log(1 - ROWS[["score"]]))
    assert slope_of(Chances(BINARY)) == last_of(
        sm.Logit(BINARY["label"], sm.add_constant(log_odds)).fit(disp=0)
    )
    overdone = Chances(BINARY.assign(score=expit(1.25 * log_odds)))
    assert overdone.slope()["slope"] == pytest.approx(Chances(BINARY).slope()["slope"] / 1.25, rel=0.01)
    cut = sm.PHReg(ROWS["time"].clip(upper=5), log_hazards, ROWS["label"] & ROWS["by_5"], ties="efron").fit()
    assert slope_of(ChancesByHorizon(ROWS, 5)) == last_of(cut)
    assert slope_of(Forecast(BINARY)) == last_of(
        sm.OLS(BINARY["label"], sm.add_constant(ROWS["score"])).fit(cov_type="HC0")
    )


def counted_benefit(rows, threshold):
    flagged = rows["by_5"][rows["score"] >= threshold]
    return (flagged.sum() - (~flagged).sum() * threshold / (1 - threshold)) / len(rows)


def test_net_benefit_counts_true_and_false_positives():
    assert Chances(BINARY).net_benefit(THRESHOLDS) == pytest.approx(
        [counted_benefit(ROWS, t) for t in THRESHOLDS]
    )
    everyone = [counted_benefit(ROWS.assign(score=1), t) for t in THRESHOLDS]
    assert Chances(BINARY).net_benefit_of_all(THRESHOLDS) == pytest.approx(everyone)
    assert Chances(BINARY.assign(score=0)).net_benefit(THRESHOLDS).tolist() == [0, 0, 0]


def test_with_censoring_the_benefit_and_calibration_are_those_of_whole_follow_up():
    rows = cohort(20_000)
    forecast = ChancesByHorizon(rows, 5)
    expected = [counted_benefit(rows, threshold) for threshold in THRESHOLDS]
    assert forecast.net_benefit(THRESHOLDS) == pytest.approx(expected, abs=0.01)
    bins = forecast.calibration()
    assert bins["observed"].tolist() == pytest.approx(bins["predicted"].tolist(), abs=0.035)
