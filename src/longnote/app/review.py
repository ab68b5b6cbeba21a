"""The review pages: the list of alerts, one alert between its two charts, and the work list."""

import getpass
from dataclasses import replace
from threading import Lock
from typing import Any

import pandas as pd
from flask import Blueprint, abort, redirect, render_template, request, url_for

from longnote.app.charts import Chart
from longnote.app.comparison import ChartComparison
from longnote.app.downloads import csv_download
from longnote.app.folder import Folder, served
from longnote.app.queue import current_alerts, current_log, filing_of
from longnote.errors import InputError
from longnote.matcher.saving import load_matcher
from longnote.reports.tables import as_records
from longnote.tasks.audit.context import RareTerms
from longnote.tasks.audit.decisions.log import CONFIRMED, DISMISSED, KEY, OPEN, SAID, UNDO, DecisionLog, Entry

pages = Blueprint("review", __name__, url_prefix="/review")

_STATES = (OPEN, CONFIRMED, DISMISSED)
_ALERTS_A_PAGE, _NOTES_SHOWN = 50, 40
_CLASH = (
    "Not saved: someone else has just decided this alert, as its history shows. Decide again to replace that."
)
_deciding = Lock()  # so that of two reviewers, the second is told of the first


@pages.get("")
def alerts() -> Any:
    folder = served()
    log = current_log(folder)
    every = current_alerts(folder, log)
    matching = _matching(every)
    state = request.args.get("state", OPEN)
    shown = matching[matching["decision"] == state]
    page = max(request.args.get("page", 0, int), 0)
    return render_template(
        "alerts.html",
        alerts=as_records(shown.iloc[page * _ALERTS_A_PAGE : (page + 1) * _ALERTS_A_PAGE]),
        counts={name: int(matching["decision"].eq(name).sum()) for name in _STATES},
        state=state,
        page=page,
        has_more=len(shown) > (page + 1) * _ALERTS_A_PAGE,
        labels={name: sorted(every[f"label:{name}"].dropna().unique()) for name in folder.labels()},
        filters=_filters(),
        audit=folder.summary("audit"),
        saved=_saved(log),
    )


@pages.get("/alert")
def alert(problem: str | None = None) -> Any:
    folder = served()
    log = current_log(folder)
    every = current_alerts(folder, log)
    found = as_records(every[every["note_id"] == request.args.get("note")])
    if not found and problem:
        return render_template("message.html", title="Nothing was saved", message=problem, command=None)
    if not found:
        raise InputError("This note is no longer an alert. It may have been moved to another chart.")
    shown = found[0]
    waiting = _open(every)
    filed = Chart.read(folder, shown["patient_id"])
    other = shown["suggested_patient_id"]
    suggested = None if other is None else Chart.read(folder, other)
    return render_template(
        "alert.html",
        alert=shown,
        history=log.history((shown["note_id"], shown["patient_id"])),
        comparison=ChartComparison(shown["note_id"], filed, suggested, _rare_words(folder)),
        notes_shown=_NOTES_SHOWN,
        left=len(waiting),
        previous=next(iter(waiting["note_id"][waiting["rank"] < shown["rank"]].tail(1)), None),
        next=next(iter(waiting["note_id"][waiting["rank"] > shown["rank"]]), None),
        filters=_filters(),
        saved=_saved(log),
        problem=problem,
        lacks_registration=folder.lacks_registration(),
        reviewer=getpass.getuser(),
    )


@pages.post("/alert")
def decide() -> Any:
    folder = served()
    entry = _entry_of_form()
    problem = _changed_note(folder, entry)
    if problem:
        return alert(problem), 409
    with _deciding:
        log = current_log(folder)
        latest = log.latest(entry.key)
        if latest and (latest.said, latest.seen_entry) == (entry.said, entry.seen_entry):
            return _go_on(folder, log, latest)  # the form was sent twice
        if entry.seen_entry != log.latest_id(entry.key):
            return alert(_CLASH), 409
        problem = _wrong_patient(folder, entry.right_patient_id, entry.patient_id)
        if problem:
            return alert(problem), 400
        log = log.adding([entry]).save()
    return _go_on(folder, log, entry)


@pages.post("/undo")
def undo() -> Any:
    """Restore the state before an entry, unless another has followed it."""
    key = (request.args["note"], request.form["patient_id"])
    with _deciding:
        log = current_log(served())
        if log.latest_id(key) != request.form["seen"]:
            return alert("Not undone: this alert has been decided again since, as its history shows."), 409
        entry = log.undoing(key)
        log.adding([entry]).save()
    return _redirect(entry.note_id, entry)


@pages.get("/work-list.csv")
def work_list() -> Any:
    folder = served()
    every = current_alerts(folder, current_log(folder))
    columns = [*KEY, "note_date", "suggested_patient_id", "carried_by_notes", "evidence", *SAID, "decided_at"]
    labels = {f"label:{name}": f"kept_{name}" if name in columns else name for name in folder.labels()}
    confirmed = every[every["decision"] == CONFIRMED]
    return csv_download(confirmed[[*columns, *labels]].rename(columns=labels), "work-list.csv")


def _entry_of_form() -> Entry:
    form = request.form
    if form["decision"] not in _STATES:
        abort(400)
    entry = Entry(
        request.args["note"],
        form["patient_id"],
        form["decision"],
        right_patient_id=form.get("right_patient_id", "").strip() or None,
        comment=form.get("comment", "").strip() or None,
        reviewer=form.get("reviewer", "").strip() or None,
        text_hash=form["text_hash"],
        seen_entry=form["seen"] or None,
    )
    return replace(entry, right_patient_id=None) if entry.decision == DISMISSED else entry


def _changed_note(folder: Folder, entry: Entry) -> str | None:
    if not folder.summary("ingest"):
        return None  # the corpus is being published, and a decision need not wait for that
    filing = filing_of(folder, entry.note_id)
    if filing is None or filing["patient_id"] != entry.patient_id:
        return "Not saved: this note has left that patient's chart since you opened it."
    if filing["text_hash"] != entry.text_hash:
        return "Not saved: the note's text has changed since you opened it. Read it, and decide again."
    return None


def _go_on(folder: Folder, log: DecisionLog, saved: Entry) -> Any:
    """Lead to the next open alert, or to the list if none is left."""
    if saved.decision == OPEN or "stay" in request.args or not folder.summary("audit"):
        return _redirect(saved.note_id, saved)
    every = current_alerts(folder, log)
    waiting = _open(every)
    rank = every["rank"][every["note_id"] == saved.note_id].max()
    following = [*waiting["note_id"][waiting["rank"] > rank], *waiting["note_id"]]
    return _redirect(following[0] if following else None, saved)


def _redirect(note_id: str | None, saved: Entry) -> Any:
    endpoint = ".alerts" if note_id is None else ".alert"
    return redirect(url_for(endpoint, note=note_id, saved=saved.entry_id, **_filters()), 303)


def _filters() -> dict[str, Any]:
    wanted = ("patient", "since", "until")
    return {
        name: value
        for name, value in request.args.items()
        if value and (name in wanted or name.startswith("label:"))
    }


def _matching(alerts: pd.DataFrame) -> pd.DataFrame:
    for name, value in _filters().items():
        if name == "patient":
            alerts = alerts[alerts[["patient_id", "suggested_patient_id"]].eq(value.strip()).any(axis=1)]
        elif name in ("since", "until"):
            days = alerts["note_date"].astype("str").str[:10]
            alerts = alerts[days >= value if name == "since" else days <= value]
        elif name in alerts:
            alerts = alerts[alerts[name] == value]
    return alerts


def _open(alerts: pd.DataFrame) -> pd.DataFrame:
    return _matching(alerts[alerts["decision"] == OPEN])


def _saved(log: DecisionLog) -> dict[str, Any] | None:
    """The entry that this reviewer has just made, as it was read back from disk."""
    entry = next((entry for entry in log if entry.entry_id == request.args.get("saved")), None)
    if entry is None:
        return None
    return vars(entry) | {"stands": entry is log.latest(entry.key), "is_undo": entry.source == UNDO}


def _wrong_patient(folder: Folder, right: str | None, filed: str) -> str | None:
    if right == filed:
        return "Not saved: the note is filed under that patient already. If that is right, dismiss the alert."
    if right is None or right in folder.registration().index or not folder.summary("ingest"):
        return None
    is_known = right in folder.notes()["patient_id"].cat.categories
    return (
        None
        if is_known
        else "Not saved: no patient has that id. If they have no notes here, name them in the comment."
    )


def _rare_words(folder: Folder) -> RareTerms:
    def read() -> RareTerms:
        return RareTerms.of(load_matcher(folder.result("audit") / "model")[0], "words")

    return folder.kept("rare_words", ["audit"], read)
