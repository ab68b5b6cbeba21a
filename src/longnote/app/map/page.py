"""The map's page, and its selection as a list and as a file. The address is their whole state."""

import math
from importlib.metadata import distribution
from typing import Any

import numpy as np
import pandas as pd
from flask import Blueprint, render_template, request, send_file

from longnote.app import search
from longnote.app.downloads import csv_download
from longnote.app.folder import served
from longnote.app.map.colouring import Group
from longnote.app.map.selection import Selection
from longnote.corpus.splits import stable_hash

pages = Blueprint("map", __name__, url_prefix="/map")

_PATIENTS_A_PAGE = 100


@pages.get("")
def patients() -> Any:
    selection = Selection.requested(served())
    return render_template(
        "map.html",
        selection=selection,
        dots=_dots(selection),
        picked=_picked(selection),
        query=_query(),
        summary=served().summary("ingest"),
        **_panel(selection),
    )


@pages.get("/selection.json")
def selected() -> Any:
    """What changes when a group is picked or an outline is drawn."""
    selection = Selection.requested(served())
    panel = render_template("map_panel.html", selection=selection, **_panel(selection))
    return _picked(selection) | {"panel": panel}


@pages.get("/selection")
def listed() -> Any:
    selection = Selection.requested(served())
    values = selection.values()
    last = max(1, math.ceil(len(values) / _PATIENTS_A_PAGE))
    page = min(max(request.args.get("page", 1, int), 1), last)
    return render_template(
        "map_list.html",
        selection=selection,
        count=len(values),
        values=values.iloc[(page - 1) * _PATIENTS_A_PAGE : page * _PATIENTS_A_PAGE].fillna(""),
        page=page,
        last_page=last,
        state=_state(selection),
    )


@pages.get("/selection.csv")
def save() -> Any:
    selection = Selection.requested(served())
    table = selection.values().rename(selection.colour).rename_axis("patient_id").reset_index()
    return csv_download(table, "selection.csv")


@pages.get("/bokeh.js", defaults={"name": "bokeh"})
@pages.get("/bokeh-api.js", defaults={"name": "bokeh-api"})
def library(name: str) -> Any:
    """BokehJS, from the installed package. It draws on a plain canvas, so it needs neither WebGL nor `eval`."""
    return send_file(str(distribution("bokeh").locate_file(f"bokeh/server/static/js/{name}.min.js")))


def _query() -> dict[str, Any]:
    """The arguments of the search page. Without a query, its filters mean nothing."""
    query: dict[str, Any] = dict(search.asked())
    if "q" not in query:
        return {}
    if search.is_ranked():
        return query | {"view": "ranked"}
    query.pop("hits", None)
    return query | ({"status": request.args.getlist("status")} if "status" in request.args else {})


def _state(selection: Selection) -> dict[str, Any]:
    drawing = {name: request.args[name] for name in ("outline", "layout", "window") if name in request.args}
    return _query() | drawing | {"colour": selection.colour, "group": selection.groups}


def _panel(selection: Selection) -> dict[str, Any]:
    groups = selection.colouring.groups
    sizes = groups.value_counts()
    legend = [group for group in selection.colouring.legend() if sizes[group.name]]
    named = {group.name for group in legend}
    # A picked group may have lost its last patient. It is listed, so that it can be dropped.
    legend += [Group(name, "transparent", "circle") for name in selection.groups if name not in named]
    is_narrowed = selection.is_made and (selection.found is not None or selection.outline is not None)
    narrowed = groups[selection.is_candidate()].value_counts().to_dict()
    return {
        "legend": sorted(legend, key=lambda group: not narrowed.get(group.name)),
        "sizes": sizes.to_dict(),
        "narrowed_sizes": narrowed if is_narrowed else None,
        "count": int(selection.is_selected().sum()),
        "state": _state(selection),
    }


def _dots(selection: Selection) -> dict[str, Any]:
    is_drawn = selection.is_drawn()
    places = selection.map.layout.places[is_drawn]
    colouring = selection.colouring
    return {
        "layout": selection.map.layout.digest,
        "colour": selection.colour,
        "legend": [group._asdict() for group in colouring.legend()],
        "x": places["x"].tolist(),
        "y": places["y"].tolist(),
        "group": colouring.groups.cat.codes[is_drawn].tolist(),
        "id": places.index.tolist(),
        "value": _texts(colouring.values[is_drawn]),
        "name": _texts(served().people().registered["name"].reindex(places.index)),
    }


def _texts(values: pd.Series) -> list[str]:
    return list(values.fillna(""))


def _picked(selection: Selection) -> dict[str, Any]:
    """`rows` are places among the dots, which are the same for as long as `version` is."""
    rows = np.flatnonzero(selection.is_selected()[selection.is_drawn()])
    return {
        "version": str(stable_hash(served().summaries)),
        "rows": rows.tolist() if selection.is_made else None,
        "outline": [] if selection.outline is None else selection.outline.tolist(),
    }
