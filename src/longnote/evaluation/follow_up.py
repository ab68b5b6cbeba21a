"""Kaplan-Meier curves with intervals, and how long patients were followed."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from longnote.evaluation.regression import Z_95
from longnote.evaluation.survival import kaplan_meier
from longnote.schema import Scores


def survival_table(times: ArrayLike, events: ArrayLike, patients: ArrayLike, at: ArrayLike) -> pd.DataFrame:
    """At each `time`: the rows `at_risk`, the `events` so far, and `survival` with `ci_low` and `ci_high`.

    The interval is Wilson's, for a sample of the size that the variance implies. That variance is Greenwood's, or
    its sum over patients if they have several rows. Past the last follow-up, only a survival of 0 is known.
    """
    ends = np.asarray(times, float)
    had_event = np.asarray(events, bool)
    asked = np.asarray(at, float)
    at_risk = len(ends) - np.searchsorted(np.sort(ends), asked)
    survival = kaplan_meier(ends, had_event, asked)
    survival[(at_risk == 0) & (survival > 0)] = np.nan
    size = _effective_sizes(ends, had_event, pd.factorize(np.asarray(patients))[0], asked, survival)
    centre = (survival * size + Z_95**2 / 2) / (size + Z_95**2)
    margin = Z_95 * np.sqrt(survival * (1 - survival) * size + Z_95**2 / 4) / (size + Z_95**2)
    return pd.DataFrame(
        {
            "time": asked,
            "at_risk": at_risk,
            "events": np.searchsorted(np.sort(ends[had_event]), asked, "right"),
            "survival": survival,
            "ci_low": np.clip(centre - margin, 0, survival),
            "ci_high": np.clip(centre + margin, survival, 1),
        }
    )


def time_quartiles(times: ArrayLike, events: ArrayLike) -> list[float]:
    """When a quarter, half and three quarters have had the event. NaN where the curve never falls so far.

    With the events and the censoring swapped, these are the quartiles of follow-up, by reverse Kaplan-Meier.
    """
    distinct = np.unique(times)
    survival = kaplan_meier(times, events, distinct).round(12)
    # Where the curve rests on the level, the middle of that stretch counts, as in a plain median.
    bounds = [(distinct[survival <= level], distinct[survival < level]) for level in (0.75, 0.5, 0.25)]
    return [float(np.mean([*on[:1], *below[:1]])) if len(on) else np.nan for on, below in bounds]


def _effective_sizes(
    times: Scores, events: np.ndarray, owners: np.ndarray, at: Scores, survival: Scores
) -> Scores:
    distinct, moments, leaving = np.unique(times, return_inverse=True, return_counts=True)
    at_risk = leaving[::-1].cumsum()[::-1]
    counts = np.bincount(moments, events)
    left = np.maximum(at_risk - counts, 1)  # if none is left, the survival is 0 and has no variance
    expected = np.cumsum(counts / at_risk / left)
    sizes = []
    for time, share in zip(at, survival, strict=True):
        if 0 < share < 1:
            last = np.searchsorted(distinct, time, "right") - 1
            influences = events * (moments <= last) / left[moments] - expected[np.minimum(moments, last)]
            variance_of_log = np.sum(np.bincount(owners, influences) ** 2)
            sizes.append(len(times) / max(1, len(times) * variance_of_log * share / (1 - share)))
        else:  # by the patients who were still there to show otherwise
            end = min(time, distinct[-1])
            before = float(kaplan_meier(times, events, np.nextafter(end, -np.inf)))
            sizes.append(min(len(np.unique(owners[times >= end])) / before, owners.max() + 1))
    return np.array(sizes, float)
