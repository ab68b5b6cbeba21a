"""Where each patient lies on the map. Similar charts lie close together."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.manifold import TSNE
from sklearn.preprocessing import minmax_scale

from longnote.errors import InputError
from longnote.tasks.search.neighbours import ChartVectors, nearest

LANDMARKS = 2000  # t-SNE takes seconds for this many, and minutes for 50,000

_NEIGHBOURS = 5
_REACH = 0.05  # a neighbour that lies further from the nearest one is in another cluster
_JITTER = 0.003
_MOST_PARTED = 5000  # more dots cannot all have room of their own
_WIDEST_GAP = 0.02
_PUSHES = 40


@dataclass(frozen=True)
class Layout:
    places: pd.DataFrame  # x and y, from 0 to 1, by patient id, in a random order
    digest: str  # an outline encloses the same patients only on the same layout

    @classmethod
    def of(cls, landmarks: ChartVectors, everyone: Iterable[ChartVectors]) -> Self:
        """Lay out the landmarks by t-SNE, and put each other chart among the landmarks that are most like it."""
        fitted = _fitted(landmarks)
        others = (
            [_among(fitted, landmarks, charts) for charts in everyone] if len(fitted) >= LANDMARKS else []
        )
        places = pd.concat([fitted, *others])
        places = places[~places.index.duplicated()].sort_index().sample(frac=1, random_state=0)
        xy = places.to_numpy() + np.random.default_rng(0).normal(0, _JITTER, places.shape)
        if len(xy) <= _MOST_PARTED:
            xy = _parted(xy)
        places = pd.DataFrame(minmax_scale(xy).round(5), places.index, ["x", "y"])
        return cls(places, hashlib.sha256(pd.util.hash_pandas_object(places).to_numpy()).hexdigest()[:8])


def _fitted(charts: ChartVectors) -> pd.DataFrame:
    count = len(charts.patient_ids)
    if not count:
        raise InputError("Every chart has changed since it was indexed. Run `longnote index`.")
    xy = np.zeros((count, 2))
    if count > 2 and np.ptp(charts.vectors, axis=0).any():  # t-SNE cannot start from equal charts
        xy = TSNE(perplexity=min(30, count / 3), max_iter=500, random_state=0).fit_transform(charts.vectors)
    return pd.DataFrame(minmax_scale(xy), pd.Index(charts.patient_ids, "str"))


def _among(fitted: pd.DataFrame, landmarks: ChartVectors, charts: ChartVectors) -> pd.DataFrame:
    """The mean place of each chart's nearest landmarks, weighted by how near they are."""
    found = nearest(charts, [landmarks], _NEIGHBOURS)
    xy = fitted.loc[found["neighbour_id"]].to_numpy().reshape(-1, _NEIGHBOURS, 2)
    distances = 1 - found["score"].to_numpy().reshape(-1, _NEIGHBOURS)
    weights = (np.linalg.norm(xy - xy[:, :1], axis=2) < _REACH) / (distances + 1e-6) ** 2
    means = (xy * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True)
    return pd.DataFrame(means, pd.Index(charts.patient_ids, "str"))


def _parted(xy: np.ndarray) -> np.ndarray:
    """Push apart the dots that would cover each other."""
    gap = min(_WIDEST_GAP, 0.45 / np.sqrt(len(xy)))
    for _ in range(_PUSHES if len(xy) > 1 else 0):
        distances, rows = KDTree(xy).query(xy, [2])
        xy = xy + (xy - xy[rows[:, 0]]) * (np.maximum(gap / distances, 1) - 1) / 2
    return xy
