"""The review pages: the list of alerts, one alert between its two charts, and the work list."""

import math
from typing import Any
from urllib.parse import urlencode

import pandas as pd
from flask import Blueprint, render_template, request

from longnote.app.charts import Chart
from longnote.app.comparison import ChartComparison
from longnote.app.downloads import csv_download
from longnote.app.filters import filter_arguments, requested_filters
from longnote.app.folder import View, served
from longnote.app.queue import LABEL_COLUMN, current_alerts, current_log, fitting
from longnote.errors import InputError
from longnote.matcher.saving import load_matcher
from longnote.reports.tables import as_records
from longnote.tasks.audit.context import RareTerms
from longnote.tasks.audit.decisions.log import CONFIRMED, DISMISSED, KEY, OPEN, SAID, UNDO, DecisionLog

pages = Blueprint("review", __name__, url_prefix="/review")

STATES = (OPEN, CONFIRMED, DISMISSED)

_ALERTS_A_PAGE = 50
_NOTES_SHOWN = 40  # of each chart


@pages.get("")
def alerts() -> Any:
    view = served()
    log = current_log(view)
    every = current_alerts(view, log)
    problem = None
    try:
        matching = fitting(view, every, requested_filters())
    except InputError as error:
        matching = every.head(0)
        problem = str(error)
    listed = matching[~matching["is_waiting"]]
    state = request.args["state"] if request.args.get("state") in STATES else OPEN
    shown = listed[listed["decision"] == state]
    last_page = max(1, math.ceil(len(shown) / _ALERTS_A_PAGE))
    page = min(max(request.args.get("page", 1, int), 1), last_page)
    return render_template(
        "alerts.html",
        alerts=as_records(shown.iloc[(page - 1) * _ALERTS_A_PAGE : page * _ALERTS_A_PAGE]),
        counts={name: int(listed["decision"].eq(name).sum()) for name in STATES},
        waiting=len(matching) - len(listed),
        state=state,
        page=page,
        last_page=last_page,
        labels={name: sorted(every[LABEL_COLUMN.format(name)].dropna().unique()) for name in view.labels()},
        filters=filter_arguments(),
        problem=problem,
        audit=view.summary("audit"),
        saved=_saved(log, every),
    )


@pages.get("/alert")
def alert(refusal: str | None = None, choices: list[str] | None = None) -> Any:
    """`refusal` says why a form was not saved, and `choices` whom its right patient might mean."""
    view = served()
    log = current_log(view)
    every = current_alerts(view, log)
    found = as_records(every[every["note_id"] == request.args.get("note")])
    if not found and refusal:
        return render_template("message.html", title="Nothing was saved", message=refusal, command=None)
    if not found:
        raise InputError(
            "This note is no longer an alert. It may have been corrected, or moved to another chart."
        )
    shown = found[0]
    left = left_to_review(view, every)
    filed = Chart.read(view, shown["patient_id"])
    other = shown["suggested_patient_id"]
    suggested = None if other is None else Chart.read(view, other)
    carriers = f" {shown['carried_by_notes'] or ''} "
    return render_template(
        "alert.html",
        alert=shown,
        history=log.history((shown["note_id"], shown["patient_id"])),
        comparison=ChartComparison(shown["note_id"], filed, suggested, _rare_words(view)),
        carriers=[note for note in filed.notes.itertuples() if f" {note.note_id} " in carriers],
        notes_shown=_NOTES_SHOWN,
        left=len(left),
        previous=next(iter(left["note_id"][left["rank"] < shown["rank"]].tail(1)), None),
        next=next(iter(left["note_id"][left["rank"] > shown["rank"]]), None),
        filters=filter_arguments(),
        way_back=urlencode(filter_arguments("note")),
        saved=_saved(log, every),
        refusal=refusal,
        choices=choices or [],
    )


@pages.get("/work-list.csv")
def work_list() -> Any:
    view = served()
    matching = fitting(view, current_alerts(view, current_log(view)), requested_filters())
    columns = [*KEY, "note_date", "suggested_patient_id", "carried_by_notes", "evidence", *SAID, "decided_at"]
    confirmed = matching[matching["decision"] == CONFIRMED]
    registered = view.people().registered[["name", "mrn"]].dropna(axis="columns", how="all")
    who = {
        f"{role}_{name}": confirmed[f"{role}_id"].map(values)
        for role in ("patient", "right_patient")
        for name, values in registered.items()
    }
    labels = {
        f"kept_{name}" if name in [*columns, *who] else name: confirmed[LABEL_COLUMN.format(name)]
        for name in view.labels()
    }
    return csv_download(pd.concat([confirmed[columns], pd.DataFrame(labels | who)], axis=1), "work-list.csv")


def left_to_review(view: View, alerts: pd.DataFrame) -> pd.DataFrame:
    """The open alerts that the list shows under the address's filters."""
    return fitting(view, alerts[alerts["decision"].eq(OPEN) & ~alerts["is_waiting"]], requested_filters())


def _saved(log: DecisionLog, alerts: pd.DataFrame) -> dict[str, Any] | None:
    """The entry that this reviewer has just made, as it was read back from disk."""
    entry = next((entry for entry in log if entry.entry_id == request.args.get("saved")), None)
    if entry is None:
        return None
    days = alerts["note_day"][alerts["note_id"] == entry.note_id].dropna()
    return vars(entry) | {
        "note_day": next(iter(days), None),
        "stands": entry is log.latest(entry.key),
        "is_undo": entry.source == UNDO,
    }


def _rare_words(view: View) -> RareTerms:
    def read() -> RareTerms:
        return RareTerms.of(load_matcher(view.result("audit") / "model")[0], "words")

    return view.kept("rare_words", ["audit"], read)
