"""Find a patient by name, record number or id: as a page, and for a field's suggestions."""

from typing import Any

from flask import Blueprint, redirect, render_template, request, url_for

from longnote.app.folder import served

pages = Blueprint("lookup", __name__)

_MOST_LISTED = 100
_MOST_SUGGESTED = 8


@pages.get("/patients")
def patients() -> Any:
    typed = request.args.get("who", "")
    found = served().people().called(typed, in_part=True)
    if len(found) == 1:
        return redirect(url_for("charts.chart", patient=found[0]))
    return render_template("patients.html", typed=typed, count=len(found), found=found[:_MOST_LISTED])


@pages.get("/patients.json")
def suggestions() -> Any:
    people = served().people()
    found = people.called(request.args.get("who", ""), in_part=True)
    return [people.label(patient_id) for patient_id in found[:_MOST_SUGGESTED]]
