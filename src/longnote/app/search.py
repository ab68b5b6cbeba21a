"""The search page: every patient who matches a query, or the best hits. Its address is its whole state."""

import math
from typing import Any

import pandas as pd
from flask import Blueprint, render_template, request

from longnote.app.cohort import FoundPatients
from longnote.app.downloads import csv_download
from longnote.app.filters import filter_arguments, requested_filters
from longnote.app.folder import NotReadyError, served
from longnote.app.marks import marked, marking
from longnote.errors import InputError
from longnote.reports.tables import as_records
from longnote.tasks.find.settings import COUNTED_BY_DEFAULT
from longnote.text.query import ProseError, parse_criteria
from longnote.text.status import Status

pages = Blueprint("search", __name__, url_prefix="/search")

_HIT_COUNTS = (20, 100, 1000)
_PATIENTS_A_PAGE = 50
_MOST_CHOICES = 200  # in a list; a column with more values is typed in


@pages.get("")
def results() -> Any:
    folder = served()
    labels = folder.labels()
    cohort = None
    ranked = None
    problem: InputError | None = None
    if "q" in asked():
        try:
            if not is_ranked():
                try:
                    cohort = _page_of_cohort()
                except ProseError as error:
                    problem = error
            # A description seldom gives a cohort, since no chart holds its every word.
            if is_ranked() or (not (cohort and cohort["patients"]) and folder.summary("index")):
                ranked = _page_of_hits()
        except InputError as error:
            problem = error
    return render_template(
        "search.html",
        is_ranked=is_ranked(),
        cohort=cohort,
        ranked=ranked,
        problem=problem,
        needed=problem if isinstance(problem, NotReadyError) else None,
        asked=asked(),
        labels={name: values if len(values) <= _MOST_CHOICES else None for name, values in labels.items()},
        statuses=list(Status) if folder.language().has_statuses else [],
        counted=_counted(),
        hit_counts=_HIT_COUNTS,
        hit_count=_hit_count(),
        summary=folder.summary("ingest"),
    )


@pages.get("/cohort.csv")
def export_cohort() -> Any:
    return csv_download(requested_cohort().table("sentences" in request.args), "cohort.csv")


@pages.get("/hits.csv")
def save_hits() -> Any:
    if served().index().freshness().notes_lacking:  # a file would not say what it lacks
        raise InputError("Some notes are not indexed yet. Run `longnote index`, and save the hits again.")
    found = requested_hits().drop(columns=["query_id", "passage"])
    return csv_download(found[["patient_id", *found.columns.drop("patient_id")]], "best_hits.csv")


def asked() -> dict[str, str]:
    """The query and its filters, for links to other pages."""
    return filter_arguments("q", "hits")


def is_ranked() -> bool:
    return request.args.get("view") == "ranked"


def requested_hits() -> pd.DataFrame:
    filters = requested_filters()
    return served().index().search(asked().get("q", ""), _hit_count(), **filters.model_dump())


def requested_cohort() -> FoundPatients:
    folder = served()
    query = parse_criteria(asked().get("q", ""))
    filters = requested_filters()
    counted = _counted()
    if not counted:
        raise InputError("No mention would count. Tick at least one status.")

    def find() -> FoundPatients:
        return FoundPatients.of(folder.corpus(), query, filters, counted, folder.language())

    return folder.kept("cohort", ["ingest"], find, query, filters, counted)


def _page_of_cohort() -> dict[str, Any]:
    found = requested_cohort()
    last = max(1, math.ceil(len(found.patients) / _PATIENTS_A_PAGE))
    number = min(max(request.args.get("page", 1, int), 1), last)
    patients = found.patients.iloc[(number - 1) * _PATIENTS_A_PAGE : number * _PATIENTS_A_PAGE]
    sentences = as_records(found.sentences(patients["patient_id"]))
    return {
        "found": found,
        "page": number,
        "last_page": last,
        "patients": [
            patient | {"mentions": [row for row in sentences if row["patient_id"] == patient["patient_id"]]}
            for patient in as_records(patients)
        ],
        "mark": marking(asked()["q"], served().language().code),
    }


def _page_of_hits() -> dict[str, Any]:
    found = requested_hits()
    index = served().index()
    query = index.parse(asked()["q"])
    return {
        "hits": as_records(found),
        "absent": index.absent_words(asked()["q"]),
        "mark": lambda text: marked(text, {"query": query.places_in(text)}),
        "notes_lacking": index.freshness().notes_lacking,
    }


def _counted() -> list[str]:
    """The form also sends a blank status, which tells no tick from an address that names none."""
    if not served().language().has_statuses:
        return list(Status)
    ticked = request.args.getlist("status") or COUNTED_BY_DEFAULT
    return [status for status in Status if status in ticked]


def _hit_count() -> int:
    given = request.args.get("hits", 0, int)
    return given if given in _HIT_COUNTS else _HIT_COUNTS[0]
