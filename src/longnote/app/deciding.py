"""Save a decision or its undoing, but only against the note and the entry that its reviewer saw."""

from contextlib import suppress
from dataclasses import replace
from threading import Lock
from typing import Any

from flask import Blueprint, abort, redirect, request, url_for

from longnote.app.filters import filter_arguments
from longnote.app.folder import View, served
from longnote.app.queue import current_alerts, current_log, filing_of
from longnote.app.review import STATES, alert, left_to_review
from longnote.tasks.audit.decisions.log import DISMISSED, OPEN, UNDO, DecisionLog, Entry

pages = Blueprint("deciding", __name__, url_prefix="/review")

_CLASH = (
    "Not saved: someone else has just decided this alert, as its history shows. Decide again to replace that."
)
_CHOICES_SHOWN = 6
_deciding = Lock()  # so that of two reviewers, the second is told of the first


class _RefusedError(Exception):
    """The form is not saved. The alert is shown again as it is now, with what was typed."""

    def __init__(self, message: str, status: int, choices: list[str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.choices = choices


@pages.post("/alert")
def decide() -> Any:
    view = served()
    with _deciding:
        log = current_log(view)
        try:
            entry = _checked_entry(view, log)
        except _RefusedError as refusal:
            return alert(str(refusal), refusal.choices), refusal.status
        is_new = entry is not log.latest(entry.key)
        log = log.adding([entry] if is_new else [])
        response = _redirect(_following(view, log, entry), entry)
        log.save()  # last, so that any error's page is right to say that nothing was saved
    return response


@pages.post("/undo")
def undo() -> Any:
    """Restore the state before an entry, unless another has followed it."""
    view = served()
    key = (request.args["note"], request.form["patient_id"])
    seen = request.form["seen"]
    with _deciding:
        log = current_log(view)
        latest = log.latest(key)
        if latest and (latest.source, latest.seen_entry) == (UNDO, seen):
            return _redirect(latest.note_id, latest)  # the form was sent twice
        filing = filing_of(view, key[0])
        if filing is None or filing["patient_id"] != key[1]:
            return alert("Not undone: this note has left that patient's chart since."), 409
        if log.latest_id(key) != seen:
            return alert("Not undone: this alert has been decided again since, as its history shows."), 409
        entry = log.undoing(key)
        log.adding([entry]).save()
    return _redirect(entry.note_id, entry)


def _checked_entry(view: View, log: DecisionLog) -> Entry:
    """The entry that the form asks for. If the form was sent twice, it is the one that the log has."""
    entry = _entry_of_form()
    filing = filing_of(view, entry.note_id)
    if filing is None or filing["patient_id"] != entry.patient_id:
        raise _RefusedError("Not saved: this note has left that patient's chart since you opened it.", 409)
    if filing["text_hash"] != entry.text_hash:
        message = "Not saved: the note's text has changed since you opened it. Read it, and decide again."
        raise _RefusedError(message, 409)
    latest = log.latest(entry.key)
    if latest and entry.seen_entry != latest.entry_id:
        # The alert is shown with its new history after any refusal, so this one must come first.
        with suppress(_RefusedError):
            if _repeats(_with_right_patient(view, entry, latest), latest):
                return latest
        raise _RefusedError(_CLASH, 409)
    entry = _with_right_patient(view, entry, latest)
    if entry.reviewer is None:
        raise _RefusedError("Not saved: give your name under Reviewer. This browser will remember it.", 400)
    return entry


def _repeats(entry: Entry, other: Entry) -> bool:
    return (entry.said, entry.seen_entry, entry.source) == (other.said, other.seen_entry, other.source)


def _entry_of_form() -> Entry:
    form = request.form
    if form["decision"] not in STATES:
        abort(400)
    return Entry(
        request.args["note"],
        form["patient_id"],
        form["decision"],
        comment=form.get("comment", "").strip() or None,
        reviewer=form.get("reviewer", "").strip() or None,
        text_hash=form["text_hash"],
        seen_entry=form["seen"] or None,
    )


def _with_right_patient(view: View, entry: Entry, latest: Entry | None) -> Entry:
    if entry.decision == DISMISSED:
        return entry
    return replace(entry, right_patient_id=_right_patient(view, entry, latest))


def _right_patient(view: View, entry: Entry, latest: Entry | None) -> str | None:
    """The id of the one patient whom the form's field means."""
    typed = request.form.get("right_patient", "").strip()
    if not typed:
        return None
    people = view.people()
    # review.csv may have given a patient whom this folder does not know.
    if latest and latest.right_patient_id and typed == people.label(latest.right_patient_id):
        return latest.right_patient_id
    found = people.called(typed)
    if found == [entry.patient_id]:
        message = (
            "Not saved: the note is filed under that patient already. If that is right, dismiss the alert."
        )
        raise _RefusedError(message, 400)
    if len(found) == 1:
        return found[0]
    near = found or people.called(typed, in_part=True)
    if near:
        message = "Not saved: choose the right patient, or give their record number."
        raise _RefusedError(message, 400, near[:_CHOICES_SHOWN])
    message = "Not saved: no patient has that name, record number or id. Name them in the comment instead."
    raise _RefusedError(message, 400)


def _following(view: View, log: DecisionLog, saved: Entry) -> str | None:
    """The note to show next: the next open alert, or None if there is none."""
    if saved.decision == OPEN or "stay" in request.args:
        return saved.note_id
    every = current_alerts(view, log)
    left = left_to_review(view, every)
    rank = every["rank"][every["note_id"] == saved.note_id].max()
    return next(iter([*left["note_id"][left["rank"] > rank], *left["note_id"]]), None)


def _redirect(note_id: str | None, saved: Entry) -> Any:
    endpoint = "review.alerts" if note_id is None else "review.alert"
    return redirect(url_for(endpoint, note=note_id, saved=saved.entry_id, **filter_arguments()), 303)
