import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from longnote.evaluation.bootstrap import PatientBootstrap, interval, weighted_auc


def test_the_weighted_auc_agrees_with_scikit_learn_ties_included():
    rng = np.random.default_rng(0)
    labels, scores, weights = (
        rng.integers(2, size=50),
        rng.integers(6, size=50),
        rng.integers(4, size=(5, 50)),
    )
    expected = [roc_auc_score(labels, scores, sample_weight=row) for row in weights]
    np.testing.assert_allclose(weighted_auc(labels, scores, weights), expected)


def test_the_interval_agrees_with_scipys_and_repeated_rows_do_not_narrow_it():
    rng = np.random.default_rng(0)
    true, wrong = rng.normal(1, size=150), rng.normal(size=150)
    rows = pd.DataFrame({"patient": np.tile(np.arange(150), 2), "label": np.repeat([1, 0], 150), "seed": 0})
    rows["score"] = np.append(true, wrong)
    bootstrap = PatientBootstrap(rows["patient"])
    found = interval(bootstrap.mean_auc(rows, "patient"))

    def auc(positives, negatives):
        return (positives[:, None] > negatives).mean()

    expected = stats.bootstrap(
        (true, wrong), auc, paired=True, method="percentile", n_resamples=2000, rng=rng
    )
    assert found == pytest.approx(tuple(expected.confidence_interval), abs=0.008)
    assert interval(bootstrap.mean_auc(pd.concat([rows] * 5), "patient")) == pytest.approx(found)
