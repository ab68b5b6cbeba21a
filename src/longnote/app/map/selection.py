"""The map that an address asks for, and the patients whom its query, its groups and its outline select."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from flask import request
from matplotlib.path import Path

from longnote.app import search
from longnote.app.folder import View
from longnote.app.map.colouring import Colouring, colourings
from longnote.app.map.layout import LANDMARKS, Layout
from longnote.errors import InputError
from longnote.tasks.search.freshness import Freshness

_MOST_DRAWN = 50_000


@dataclass(frozen=True)
class PatientMap:
    """What is the same at every address."""

    layout: Layout
    colourings: dict[str, Colouring]
    notes_lacking: int

    @classmethod
    def of(cls, view: View) -> Self:
        def lay_out() -> tuple[Layout, int]:
            stored = view.chart_vectors()
            landmarks = stored.of_numbers(stored.patient_numbers()[:LANDMARKS])
            return Layout.of(landmarks, stored), Freshness.of(view.root).notes_lacking

        def colour() -> dict[str, Colouring]:
            notes = view.notes()[["patient_id", *view.labels()]]
            return colourings(layout.places.index, view.people().registered, notes)

        layout, notes_lacking = view.kept("layout", ["index", "ingest"], lay_out)
        return cls(layout, view.kept("colourings", ["index", "ingest", "audit"], colour), notes_lacking)


@dataclass(frozen=True)
class Selection:
    """The patients who fit all that the address names. With a problem in it, nobody is selected."""

    map: PatientMap
    colour: str
    groups: list[str]
    found: pd.Series | None  # the ids that the query gives, also of patients who are not on the map
    outline: np.ndarray | None
    problem: str | None

    @classmethod
    def requested(cls, view: View) -> Self:
        shown = PatientMap.of(view)
        colour = request.args.get("colour") or next(iter(shown.colourings))
        groups = request.args.getlist("group")
        problem = None
        if colour not in shown.colourings:
            problem = f"The map cannot be coloured by {colour}. Choose another colouring."
            colour = next(iter(shown.colourings))
            groups = []
        found = None
        outline = None
        try:
            found = _found()
            outline = _outline(shown.layout)
        except InputError as error:
            problem = str(error)
        return cls(shown, colour, groups, found, outline, problem)

    @property
    def colouring(self) -> Colouring:
        return self.map.colourings[self.colour]

    @property
    def is_made(self) -> bool:
        return not self.problem and (bool(self.groups) or self.found is not None or self.outline is not None)

    def is_found(self) -> np.ndarray:
        """This and the other masks are in the order of the layout."""
        patient_ids = self.map.layout.places.index
        return np.ones(len(patient_ids), bool) if self.found is None else patient_ids.isin(self.found)

    def is_candidate(self) -> np.ndarray:
        """Who fits the query and the outline, whatever their group."""
        if self.outline is None:
            return self.is_found()
        return self.is_found() & Path(self.outline).contains_points(self.map.layout.places.to_numpy())

    def is_selected(self) -> np.ndarray:
        return self.is_candidate() & (self.colouring.groups.isin(self.groups).to_numpy() | (not self.groups))

    def is_drawn(self) -> np.ndarray:
        """A random sample, and one of those whom the query finds. The others are still counted and selected."""
        is_found = self.is_found()
        return (np.arange(len(is_found)) < _MOST_DRAWN) | (is_found & (is_found.cumsum() <= _MOST_DRAWN))

    def values(self) -> pd.Series:
        """The selected patients' values, in the order of their ids."""
        if self.problem:
            raise InputError(self.problem)
        return self.colouring.values[self.is_selected()].sort_index()


def _found() -> pd.Series | None:
    if "q" not in search.asked():
        return None
    return (search.requested_hits() if search.is_ranked() else search.requested_cohort().patients)[
        "patient_id"
    ]


def _outline(layout: Layout) -> np.ndarray | None:
    if not request.args.get("outline"):
        return None
    if request.args.get("layout") != layout.digest:
        raise InputError("The map has been laid out anew since this outline was drawn. Draw it again.")
    try:
        corners = np.array(request.args["outline"].split("_"), float).reshape(-1, 2)
    except ValueError:
        corners = np.empty((0, 2))
    if len(corners) < 3 or not np.isfinite(corners).all():
        raise InputError("The outline in this address is damaged. Draw it again.")
    return corners
