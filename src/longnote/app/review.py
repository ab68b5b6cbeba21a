"""The review pages: the list of alerts, one alert between its two charts, and the work list."""

import getpass
from threading import Lock
from typing import Any

import pandas as pd
from flask import Blueprint, abort, redirect, render_template, request, url_for

from longnote.app.charts import Chart
from longnote.app.comparison import Comparison
from longnote.app.downloads import csv_download
from longnote.app.folder import Folder, served
from longnote.app.queue import current_alerts, current_decisions
from longnote.errors import InputError
from longnote.matcher import journal
from longnote.matcher.decisions import CONFIRMED, DECISIONS, DISMISSED, KEY, OPEN
from longnote.matcher.saving import load_matcher
from longnote.reports.tables import as_records
from longnote.tasks.audit.reading import Rarity

pages = Blueprint("review", __name__, url_prefix="/review")

_STATES = (OPEN, CONFIRMED, DISMISSED)
_ALERTS_A_PAGE, _NOTES_SHOWN = 50, 40
_SAID = ["decision", "right_patient_id", "comment"]
_deciding = Lock()  # so that of two reviewers, the second is told of the first


@pages.get("")
def alerts() -> Any:
    every = current_alerts(folder := served())
    matching, state = _matching(every), request.args.get("state", OPEN)
    shown, page = matching[matching["decision"] == state], max(request.args.get("page", 0, int), 0)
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
        saved=_saved(every),
    )


@pages.get("/alert")
def alert(problem: str | None = None) -> Any:
    every = current_alerts(folder := served())
    if not (found := as_records(every[every["note_id"] == request.args.get("note")])):
        raise InputError("This note is no longer an alert. It may have been moved to another chart.")
    shown, waiting = found[0], _open(every)
    filed, other = Chart.read(folder, shown["patient_id"]), shown["suggested_patient_id"]
    suggested = None if other is None else Chart.read(folder, other)
    return render_template(
        "alert.html",
        alert=shown,
        comparison=Comparison(shown["note_id"], filed, suggested, _rarity(folder)),
        notes_shown=_NOTES_SHOWN,
        left=len(waiting),
        previous=next(iter(waiting["note_id"][waiting["rank"] < shown["rank"]].tail(1)), None),
        next=next(iter(waiting["note_id"][waiting["rank"] > shown["rank"]]), None),
        filters=_filters(),
        saved=_saved(every),
        problem=problem,
        lacks_registration=folder.lacks_registration(),
        reviewer=getpass.getuser(),
    )


@pages.post("/alert")
def decide() -> Any:
    folder, form, note_id = served(), request.form, request.args["note"]
    if form["decision"] not in _STATES:
        abort(400)
    said = {name: form.get(name, "").strip() or None for name in [*_SAID, "reviewer"]}
    if form["decision"] == DISMISSED:
        said["right_patient_id"] = None
    if problem := _wrong_patient(folder, said["right_patient_id"], form["patient_id"]):
        return alert(problem), 400
    with _deciding:
        decisions = current_decisions(folder)
        earlier = as_records(decisions[(decisions[KEY] == [note_id, form["patient_id"]]).all(axis=1)])
        if earlier and state_of(earlier[0]) not in (form.get("seen"), state_of(said)):
            return alert(
                "Not saved: someone else has just decided this alert. Decide again to replace that."
            ), 409
        journal.record(folder.root, {"note_id": note_id, "patient_id": form["patient_id"], **said})

    following = note_id
    if form["decision"] != OPEN and "stay" not in request.args and folder.summary("audit"):
        every = current_alerts(folder)
        waiting, rank = _open(every), every["rank"][every["note_id"] == note_id].max()
        following = next(iter([*waiting["note_id"][waiting["rank"] > rank], *waiting["note_id"]]), "")
    page = {"endpoint": ".alert", "note": following} if following else {"endpoint": ".alerts"}
    return redirect(url_for(**page, saved=note_id, **_filters()), 303)  # type: ignore[arg-type]


@pages.get("/work-list.csv")
def work_list() -> Any:
    every = current_alerts(folder := served())
    columns = [
        *KEY,
        "note_date",
        "suggested_patient_id",
        "carried_by_notes",
        "evidence",
        *DECISIONS.names[2:],
    ]
    labels = {f"label:{name}": f"kept_{name}" if name in columns else name for name in folder.labels()}
    confirmed = every[every["decision"] == CONFIRMED]
    return csv_download(confirmed[[*columns, *labels]].rename(columns=labels), "work-list.csv")


@pages.app_template_global()
def state_of(decision: dict[str, Any]) -> str:
    """What a form remembers of a decision, to tell whether another was made while it was open."""
    return " ".join(" ".join(decision[name] or "" for name in _SAID).split())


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


def _saved(alerts: pd.DataFrame) -> dict[str, Any] | None:
    """The alert that was just decided, as it was read back from disk."""
    return next(iter(as_records(alerts[alerts["note_id"] == request.args.get("saved")])), None)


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


def _rarity(folder: Folder) -> Rarity:
    def read() -> Rarity:
        return Rarity.of(load_matcher(folder.result("audit") / "model")[0], "words")

    return folder.kept("rarity", ["audit"], read)
