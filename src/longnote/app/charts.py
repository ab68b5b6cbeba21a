"""A patient's chart: their registration details, a timeline of their notes, and the patients like them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from flask import Blueprint, render_template, request
from markupsafe import Markup, escape

from longnote.app.downloads import csv_download
from longnote.app.folder import Folder, served
from longnote.app.marks import marking
from longnote.errors import InputError
from longnote.matcher.inputs.note_table import Block
from longnote.tasks.audit.review import note_dates

pages = Blueprint("charts", __name__)

_NOTES_A_PAGE = 100
_SIMILAR_COUNTS = (10, 100, 1000)


@dataclass(frozen=True)
class Chart:
    patient_id: str
    notes: pd.DataFrame  # in order of time: note_id, note_date, labels, is_error, text
    registered: pd.Series

    @classmethod
    def read(cls, folder: Folder, patient_id: str) -> Self:
        """A patient who is only registered has a chart without notes."""
        places, columns = folder.notes(), ["note_id", "note_date", "labels", "is_error", "text"]
        notes = pd.DataFrame(columns=columns)
        if len(block := Block(places[places["patient_id"] == patient_id])):
            corpus = folder.corpus()
            labels = ["category", *corpus.kept_columns]
            rows = block.read(
                corpus, ["note_id", "charttime", "chartdate", "is_error", "text", *labels]
            ).to_pandas()
            written = [" · ".join(filter(pd.notna, row)) for row in rows[labels].to_numpy()]
            notes = rows.assign(
                note_date=note_dates(rows), labels=written, is_error=rows["is_error"].eq(True)
            )[columns]
        registration = folder.registration()
        return cls(patient_id, notes, registration.reindex([patient_id]).iloc[0].dropna())

    @property
    def details(self) -> list[str]:
        return details_of(self.registered)

    def around(self, note_id: str | None, count: int) -> pd.DataFrame:
        """Up to `count` notes, with this one among them."""
        place = int(self.notes["note_id"].eq(note_id).to_numpy().argmax()) if len(self.notes) else 0
        start = max(min(place - count // 2, len(self.notes) - count), 0)
        return self.notes.iloc[start : start + count]


def details_of(known: pd.Series) -> list[str]:
    """A patient's registration details, in words."""
    details = [
        known.get("name") or " ".join(known.get(part, "") for part in ("given", "family")).strip(),
        {1: "male", -1: "female"}.get(known.get("sex")),
        f"born {known['birth_date']:%Y-%m-%d}" if "birth_date" in known else None,
        f"age {known['age']:g}" if "age" in known else None,
        f"record {known['mrn']}" if "mrn" in known else None,
    ]
    return [detail for detail in details if detail]


@pages.get("/chart")
def chart() -> Any:
    folder = served()
    opened = request.args.get("note")
    found = Chart.read(folder, request.args.get("patient", ""))
    if found.notes.empty and found.registered.empty:
        raise InputError("This folder holds no note of that patient.")
    mark: Callable[[str], Markup] = escape
    with suppress(InputError):  # there may be no query
        mark = marking(request.args.get("q", ""), folder.language().code)
    similar = None
    with suppress(InputError):  # a chart can be read without the index and its model
        similar = folder.index().patients_like(found.patient_id)
    return render_template(
        "chart.html",
        chart=found,
        notes=found.around(opened, _NOTES_A_PAGE),
        opened=opened,
        mark=mark,
        similar=similar,
        similar_counts=_SIMILAR_COUNTS,
    )


@pages.get("/chart/similar.csv")
def save_similar() -> Any:
    count = min(max(request.args.get("count", _SIMILAR_COUNTS[0], int), 1), _SIMILAR_COUNTS[-1])
    scores = served().index().patients_like(request.args.get("patient", ""), count)
    table = pd.DataFrame(
        {"patient_id": scores.index, "rank": range(1, len(scores) + 1), "score": scores.array}
    )
    return csv_download(table, "similar_patients.csv")
