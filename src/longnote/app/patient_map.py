"""The map: a sample of the patients in two dimensions, where similar charts lie close together."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from flask import Blueprint, render_template, request
from sklearn.manifold import TSNE
from sklearn.preprocessing import minmax_scale

from longnote.app.folder import View, served
from longnote.app.search import asked, requested_hits
from longnote.errors import InputError
from longnote.reports.tables import as_records
from longnote.tasks.search.neighbours import ChartVectors, nearest

pages = Blueprint("map", __name__, url_prefix="/map")

_COLOURS = 10  # as in the style sheet
_NOTE_COUNT = "number of notes"
_IDENTIFYING = ["name", "mrn", "birth_date"]


@dataclass(frozen=True)
class Projection:
    places: pd.DataFrame  # x and y, from 0 to 1, by patient id
    sample: ChartVectors

    @classmethod
    def of(cls, sample: ChartVectors) -> Self:
        count = len(sample.patient_ids)
        if not count:
            raise InputError("Every chart has changed since it was indexed. Run `longnote index`.")
        places = np.column_stack([np.arange(count)] * 2)
        if count > 2:
            tsne = TSNE(perplexity=min(30, count / 3), max_iter=500, random_state=0)
            places = tsne.fit_transform(sample.vectors)
        return cls(pd.DataFrame(minmax_scale(places), list(sample.patient_ids), ["x", "y"]), sample)

    def including(self, charts: ChartVectors) -> pd.DataFrame:
        """The places, with each of these charts that is not in the sample beside the nearest that is."""
        found = nearest(charts, [self.sample], 1)
        beside = self.places.loc[found["neighbour_id"]].set_axis(found["patient_id"].tolist())
        return self.places.combine_first(beside + np.random.default_rng(0).normal(0, 0.004, beside.shape))


@pages.get("")
def patients() -> Any:
    folder = served()
    index = folder.index()
    projection = folder.kept(
        "projection", ["index", "ingest"], lambda: Projection.of(index.patient_vectors())
    )
    hits = requested_hits()["patient_id"].tolist() if request.args.get("q", "").strip() else []
    points = projection.including(index.patient_vectors(hits))
    columns = _columns(folder, points.index)
    if (colour := request.args.get("colour")) not in columns:
        colour = (columns.nunique() > 1).idxmax()
    groups = _groups(columns[colour])
    points = points.assign(group=groups, colour=groups.cat.codes, is_hit=points.index.isin(hits))
    return render_template(
        "map.html",
        points=as_records(points.sort_values("is_hit").reset_index(names="patient_id")),
        groups=groups.value_counts(sort=False),
        ungrouped=int(groups.isna().sum()),
        columns=columns.columns,
        colour=colour,
        asked=asked(),
        hits=len(hits),
        notes_lacking=index.freshness().notes_lacking,
        summary=folder.summary("index"),
    )


def _columns(folder: View, patient_ids: pd.Index) -> pd.DataFrame:
    """What these patients can be coloured by: their registration, and the usual labels of their notes."""
    notes = folder.notes()
    charts = notes[notes["patient_id"].isin(patient_ids)].astype({"patient_id": "str"}).groupby("patient_id")
    registered = (
        folder.people().registered.drop(columns=_IDENTIFYING, errors="ignore").dropna(axis=1, how="all")
    )
    columns = {str(name): values for name, values in registered.items()}
    if "sex" in columns:
        columns["sex"] = columns["sex"].map({1: "male", -1: "female"})
    for name in folder.labels():
        columns[name] = charts[name].agg(lambda values: next(iter(values.mode()), None)).astype("str")
    return pd.DataFrame(
        {
            name: values.reindex(patient_ids)
            for name, values in (columns | {_NOTE_COUNT: charts.size()}).items()
        }
    )


def _groups(values: pd.Series) -> pd.Series:
    """Ranges of numbers, or else the most frequent values. The others are missing."""
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.count() == values.count() and numbers.nunique() > _COLOURS:
        ranges = numbers.groupby(pd.qcut(numbers, 5, duplicates="drop"))
        names = ranges.min().map("{:g}".format) + " to " + ranges.max().map("{:g}".format)
        return pd.Series(
            pd.Categorical.from_codes(ranges.ngroup().fillna(-1).astype(int), names), values.index
        )
    frequent = values.value_counts().index[:_COLOURS].sort_values()
    return values.where(values.isin(frequent)).astype(pd.CategoricalDtype(frequent))
