"""The survival metrics, against scikit-survival's."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score
from sksurv import metrics
from sksurv.util import Surv

from longnote.evaluation.survival import survival_metrics, weighted_concordance


def cohort(seed, digits):
    """With few digits, many times and risks are tied."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=300).round(digits)
    event, lost = (rng.exponential(8 * scale, 300).round(digits) for scale in (np.exp(-risk), 2))
    rows = {"time": np.minimum(event, lost), "label": event <= lost, "score": risk}
    return pd.DataFrame(rows).assign(chance=1 - np.exp(-np.exp(risk) * 5 / 8))


@pytest.mark.parametrize(("seed", "digits"), [(0, 0), (1, 1), (2, 9)])
def test_metrics(seed, digits):
    rows = cohort(seed, digits)
    rows.loc[rows["time"].idxmax(), "label"] = False
    known, risk = Surv.from_dataframe("label", "time", rows), rows["score"]
    # scikit-survival takes follow-up that ends at the horizon for unknown, so it gets it a little longer.
    longer = rows["time"].mask(~rows["label"] & (rows["time"] == 5), 5.001)
    past_5 = Surv.from_arrays(rows["label"], longer)
    expected = {
        "c_index": metrics.concordance_index_censored(rows["label"], rows["time"], risk)[0],
        "uno_c_index": metrics.concordance_index_ipcw(known, known, risk, tau=5)[0],
        "auroc_5": metrics.cumulative_dynamic_auc(past_5, past_5, risk, 5)[0][0],
        "brier_5": metrics.brier_score(past_5, past_5, 1 - rows["chance"], 5)[1][0],
    }
    found = survival_metrics(rows, {5: "chance"})
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_follow_up_that_ends_at_the_horizon_gives_the_plain_metrics():
    rows = cohort(0, 0)
    rows = rows.assign(label=rows["time"] <= 5, time=rows["time"].clip(upper=5))
    found = survival_metrics(rows, {5: "chance"})
    assert found["auroc_5"] == pytest.approx(roc_auc_score(rows["label"], rows["score"]))
    assert found["brier_5"] == pytest.approx(brier_score_loss(rows["label"], rows["chance"]))
    assert found["observed_5"] == pytest.approx(rows["label"].mean())


def test_a_weight_counts_as_that_many_copies():
    rows, weights = cohort(0, 0), np.random.default_rng(0).integers(3, size=(4, 300))
    copies = [rows.loc[rows.index.repeat(own)] for own in weights]
    expected = [metrics.concordance_index_censored(r["label"], r["time"], r["score"])[0] for r in copies]
    assert weighted_concordance(rows["time"], rows["label"], rows["score"], weights) == pytest.approx(
        expected
    )


def test_what_cannot_be_known_is_missing():
    rows = cohort(0, 1)
    assert "auroc_999" not in survival_metrics(rows, {999: "chance"})
    found = survival_metrics(rows.assign(label=False), {5: "chance"})
    assert np.isnan([found["c_index"], found["uno_c_index"], found["auroc_5"]]).all()
