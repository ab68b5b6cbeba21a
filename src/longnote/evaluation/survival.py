"""Metrics of a predicted time to an event, where some follow-up ends before the event."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats
from sklearn.metrics import roc_auc_score

from longnote.schema import Scores


def kaplan_meier(times: ArrayLike, events: ArrayLike, at: ArrayLike) -> Scores:
    """The estimated share of patients who are still free of the event at these times."""
    sample = stats.CensoredData.right_censored(np.asarray(times, float), ~np.asarray(events, bool))
    return np.asarray(stats.ecdf(sample).sf.evaluate(at))


def weighted_concordance(
    times: ArrayLike, events: ArrayLike, risks: ArrayLike, weights: NDArray[np.number]
) -> Scores:
    """Harrell's C-index under each row of `weights`, (resamples, examples). NaN where no pair is comparable.

    Pairs are counted as in a merge sort, one bit of their order in time after another, and never listed.
    """
    return _concordance(times, events, risks, weights.T, weights.T)


def survival_metrics(rows: pd.DataFrame, probabilities: dict[float, str]) -> dict[str, float]:
    """Both C-indexes of `score` against `time` and `label`, and figures at each horizon.

    `probabilities` names the column that holds the chance of the event by each horizon.
    """
    times = rows["time"].to_numpy(float)
    events = rows["label"].to_numpy(bool)
    risks = rows["score"].to_numpy()
    ones = np.ones((len(rows), 1))
    early = (_event_weights(times, events) ** 2 * (times < max(probabilities)))[:, None]
    found = {
        "c_index": _concordance(times, events, risks, ones, ones)[0],
        "uno_c_index": _concordance(times, events, risks, early, ones)[0],
    }
    for horizon, column in probabilities.items():
        figures = _at_horizon(times, events, risks, rows[column].to_numpy(), horizon)
        found |= {f"{name}_{horizon:g}": value for name, value in figures.items()}
    return {name: float(value) for name, value in found.items()}


def _at_horizon(
    times: Scores, events: NDArray[np.bool_], risks: Scores, chances: Scores, horizon: float
) -> dict[str, float]:
    # Whoever was followed right up to the horizon is known to be free of the event then.
    times = np.where(~events & (times == horizon), np.nextafter(horizon, np.inf), times)
    is_early = times <= horizon
    if is_early.all():
        return {}
    weights = np.where(is_early, _event_weights(times, events), 1 / _share_followed(times, events, horizon))
    has_events = (weights * is_early).any()
    return {
        "auroc": roc_auc_score(is_early, risks, sample_weight=weights) if has_events else np.nan,
        "brier": float(np.mean(weights * (is_early - chances) ** 2)),
        "observed": float(1 - kaplan_meier(times, events, horizon)),
        "predicted": chances.mean(),
    }


def _event_weights(times: Scores, events: NDArray[np.bool_]) -> Scores:
    """An event stands for the patients like it who were lost before their own."""
    followed = _share_followed(times, events, times)
    return np.divide(events, followed, np.zeros(len(times)), where=followed > 0)


def _moments(times: ArrayLike, events: ArrayLike) -> NDArray[np.int64]:
    """The order in time. Follow-up that ends on the day of an event is taken to outlast it."""
    return np.unique(2 * stats.rankdata(times, "dense") - np.asarray(events, int), return_inverse=True)[1]


def _share_followed(times: Scores, events: NDArray[np.bool_], at: ArrayLike) -> Scores:
    return kaplan_meier(np.where(events, np.nextafter(times, -np.inf), times), ~events, at)


def _concordance(
    times: ArrayLike,
    events: ArrayLike,
    risks: ArrayLike,
    as_earlier: NDArray[np.number],
    as_later: NDArray[np.number],
) -> Scores:
    moments, ranks = _moments(times, events), np.unique(risks, return_inverse=True)[1]
    wins, pairs = np.zeros((2, as_later.shape[1]))
    for bit in range(int(moments.max()).bit_length()):
        is_later, group = (moments >> bit) % 2 == 1, (moments >> bit + 1) * len(ranks)
        keys, earlier = group + ranks, np.flatnonzero(np.asarray(events, bool) & ~is_later)
        later = np.flatnonzero(is_later)[np.argsort(keys[is_later])]
        sums = np.cumulative_sum(as_later[later], axis=0, include_initial=True)
        first, below, up_to, last = (
            sums[np.searchsorted(keys[later], bound[earlier])]
            for bound in (group, keys, keys + 1, group + len(ranks))
        )
        wins += (as_earlier[earlier] * (below + up_to - 2 * first)).sum(axis=0) / 2
        pairs += (as_earlier[earlier] * (last - first)).sum(axis=0)
    with np.errstate(invalid="ignore"):
        return wins / pairs
