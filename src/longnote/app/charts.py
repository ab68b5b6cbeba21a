"""A patient's chart: a timeline of their notes, and the patients like them. It needs no model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

import pandas as pd
from flask import Blueprint, render_template, request, url_for
from markupsafe import Markup, escape

from longnote.app.downloads import csv_download
from longnote.app.folder import NotReadyError, View, served
from longnote.app.marks import marking
from longnote.errors import InputError, RedactedError, redacted
from longnote.reports.tables import as_records
from longnote.tasks.audit.review import note_dates, written_days

pages = Blueprint("charts", __name__)

_NOTES_A_PAGE = 100
_SIMILAR_AT_FIRST = 10
_MOST_SIMILAR = 1000
_STATE = ("patient", "note", "q", "only", "count", "alert")


@dataclass(frozen=True)
class Chart:
    patient_id: str
    notes: pd.DataFrame  # in order of time: note_id, text, note_date, note_day, labels, is_error
    registered: dict[str, Any]

    @classmethod
    def read(cls, view: View, patient_id: str) -> Self:
        """A patient who is only registered has a chart without notes."""
        places = view.notes()
        labels = list(view.labels())
        columns = ["note_id", "charttime", "chartdate", "is_error", "text", *labels]
        rows = view.read_notes(places[places["patient_id"] == patient_id], columns)
        notes = rows[["note_id", "text"]].assign(
            note_date=note_dates(rows, view.is_utc()),
            note_day=written_days(rows),
            labels=[" · ".join(filter(pd.notna, row)) for row in rows[labels].to_numpy()],
            is_error=rows["is_error"].eq(True),
        )
        return cls(patient_id, notes, view.people().known(patient_id))

    def around(self, note_id: str | None, count: int) -> pd.DataFrame:
        """Up to `count` notes, with this one in their middle."""
        start = max(min(self._place_of(note_id) - count // 2, len(self.notes) - count), 0)
        return self.notes.iloc[start : start + count]

    def page_with(self, note_id: str | None) -> pd.DataFrame:
        start = self._place_of(note_id) // _NOTES_A_PAGE * _NOTES_A_PAGE
        return self.notes.iloc[start : start + _NOTES_A_PAGE]

    def _place_of(self, note_id: str | None) -> int:
        return int(self.notes["note_id"].eq(note_id).to_numpy().argmax()) if len(self.notes) else 0

    def mentioning(self, mark: Callable[[str], Markup]) -> Self:
        """The chart with only the notes in which something is marked."""
        has_mark = [mark(text) != escape(text) for text in self.notes["text"]]
        return replace(self, notes=self.notes.loc[has_mark].reset_index(drop=True))


@pages.get("/chart")
def chart() -> Any:
    view = served()
    state = {name: request.args[name] for name in _STATE if request.args.get(name, "").strip()}
    whole = Chart.read(view, state.get("patient", ""))
    if whole.patient_id not in view.people().ids:
        raise InputError("This folder holds no note of that patient.")
    mark, problem = _marking(view, state.get("q"))
    is_searched = "only" in state and "q" in state and problem is None
    shown = whole.mentioning(mark) if is_searched else whole
    notes = shown.page_with(state.get("note"))
    similar, why_no_similar = _similar_if_any(view)
    return render_template(
        "chart.html",
        state=state,
        chart=shown,
        note_count=len(whole.notes),
        notes=notes,
        is_searched=is_searched,
        opened=notes["note_id"].tolist() if is_searched else [state.get("note", notes["note_id"].get(0))],
        mark=mark,
        problem=problem,
        alert_address=_alert_address(state["alert"]) if "alert" in state else None,
        similar=similar,
        why_no_similar=why_no_similar,
        count=_similar_count(),
        most_similar=_MOST_SIMILAR,
    )


@pages.get("/chart/similar.csv")
def save_similar() -> Any:
    return csv_download(_similar(served()), "similar_patients.csv")


def _marking(view: View, query: str | None) -> tuple[Callable[[str], Markup], str | None]:
    """What marks the query's mentions, and what is wrong with the query."""
    try:
        return (marking(query, view.language().code) if query else escape), None
    except InputError as error:
        return escape, str(error).partition("\n")[0]


def _alert_address(arguments: str) -> str:
    """The alert from which a reviewer came, with the filters of their list."""
    return f"{url_for('review.alert')}&{urlencode(parse_qsl(arguments))}"


def _similar_count() -> int:
    return min(max(request.args.get("count", _SIMILAR_AT_FIRST, int), 1), _MOST_SIMILAR)


def _similar(view: View) -> pd.DataFrame:
    found = view.chart_vectors().nearest_to(request.args.get("patient", ""), _similar_count())
    return found[["neighbour_id", "rank", "score"]].rename(columns={"neighbour_id": "patient_id"})


def _similar_if_any(view: View) -> tuple[list[dict[str, Any]], str | None]:
    """The similar patients, or why there are none. No fault of the index keeps a chart from being read."""
    try:
        with redacted():
            return as_records(_similar(view)), None
    except NotReadyError:
        return [], "Run `longnote index` to see them."
    except InputError as error:
        return [], str(error)
    except (RedactedError, OSError):
        return [], "The index cannot be read. Run `longnote index` again."
