"""The search page, and its hits as a cohort."""

from typing import Any

import pandas as pd
from flask import Blueprint, render_template, request

from longnote.app.downloads import csv_download
from longnote.app.folder import served
from longnote.app.marks import marked
from longnote.errors import InputError
from longnote.reports.tables import as_records

pages = Blueprint("search", __name__, url_prefix="/search")

_HIT_COUNTS = (20, 100, 1000)
_MOST_CHOICES = 200  # in a list; a column with more values is typed in


@pages.get("")
def results() -> Any:
    index, hits, absent, problem = (folder := served()).index(), None, [], None
    if query := request.args.get("q", "").strip():
        try:
            hits = as_records(requested_hits())
            absent = index.absent_words(query)
        except InputError as error:
            problem = str(error)
    return render_template(
        "search.html",
        hits=hits,
        absent=absent,
        problem=problem,
        mark=lambda text: marked(text, {"query": index.parse(query).places_in(text)}),
        labels={
            name: values if len(values) <= _MOST_CHOICES else None for name, values in folder.labels().items()
        },
        hit_counts=_HIT_COUNTS,
        asked=asked(),
        summary=folder.summary("index"),
        notes_lacking=index.freshness().notes_lacking,
    )


@pages.get("/cohort.csv")
def cohort() -> Any:
    if served().index().freshness().notes_lacking:  # a file would not say what it lacks
        raise InputError("Some notes are not indexed yet. Run `longnote index`, and export again.")
    hits = requested_hits().drop(columns=["query_id", "passage"])
    return csv_download(hits[["patient_id", *hits.columns.drop("patient_id")]], "cohort.csv")


def asked() -> dict[str, str]:
    """The query and its filters, for links to other pages."""
    wanted = ("q", "hits", "since", "until", "patient")
    return {
        name: value
        for name, value in request.args.items()
        if value and (name in wanted or name.startswith("label:"))
    }


def requested_hits() -> pd.DataFrame:
    given = asked()
    return (
        served()
        .index()
        .search(
            given.get("q", ""),
            min(request.args.get("hits", _HIT_COUNTS[0], int), _HIT_COUNTS[-1]),
            since=given.get("since"),
            until=given.get("until"),
            where=[
                f"{name.removeprefix('label:')}={value}"
                for name, value in given.items()
                if name.startswith("label:")
            ],
            patient=given.get("patient", "").strip() or (),
        )
    )
