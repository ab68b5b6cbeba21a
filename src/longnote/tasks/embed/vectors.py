"""`longnote.read_vectors`: load the vectors that `embed` wrote."""

from typing import Literal

import numpy as np
import pyarrow.compute as pc

from longnote.commands import FOLDERS
from longnote.errors import InputError
from longnote.io.outputs import published_files, read_summary
from longnote.io.storage import Location
from longnote.keywords import naming_keywords
from longnote.schema import Floats
from longnote.settings import PathLike

Level = Literal["patients", "notes", "examples", "passages"]

_IDS = {"patients": "patient_id", "notes": "note_id", "examples": "patient_id", "passages": "note_id"}
_TO_GET = {
    "patients": "without --examples",
    "notes": "with --export-notes",
    "examples": "with --examples",
    "passages": "with --passages",
}


@naming_keywords()
def read_vectors(out: PathLike, level: Level = "patients") -> tuple[list[str], Floats]:
    """Return the ids of the patients or notes in an output folder, and a float32 array with a row for each.

    Examples come in the order of their table, with their patients' ids. One without notes is a row of NaN.
    Passages come with their notes' ids.
    """
    if level not in _IDS:
        raise InputError("The level must be 'patients', 'notes', 'examples' or 'passages'.")
    folder = Location.parse(out) / FOLDERS["embed"]
    if (summary := read_summary(folder)) is None:
        raise InputError(f"{folder.parent} holds no finished vectors. Give the --out of `longnote embed`.")
    width = summary.get(f"{level[:-1]}_width")
    if width is None or (level == "notes" and not summary["settings"]["export_notes"]):
        raise InputError(
            f"{folder} has no {level[:-1]} vectors. Run `longnote embed` again {_TO_GET[level]}."
        )

    # Filled part by part, so that no more than the result is in memory.
    ids = np.empty(summary[level], object)
    vectors = np.empty((summary[level], width), np.float32)
    count = 0
    for name in sorted(name for name in published_files(folder) if name.startswith(f"{level}/")):
        part = (folder / name).read_table()
        rows = part["row"].to_numpy() if level == "examples" else np.arange(count, count + len(part))
        has_vector = part["vector"].is_valid().to_numpy()
        ids[rows] = part[_IDS[level]].to_numpy()
        vectors[rows[has_vector]] = pc.list_flatten(part["vector"]).to_numpy().reshape(-1, width)
        vectors[rows[~has_vector]] = np.nan
        count += len(part)
    return ids[:count].tolist(), vectors[:count]
