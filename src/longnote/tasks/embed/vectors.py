"""`longnote.read_vectors`: load the vectors that `embed` wrote."""

from typing import Literal

import numpy as np

from longnote.commands import FOLDERS
from longnote.errors import InputError
from longnote.io.outputs import published_files, read_summary
from longnote.io.storage import Location
from longnote.keywords import naming_keywords
from longnote.schema import Floats, vector_matrix
from longnote.settings import PathLike

_IDS = {"patients": "patient_id", "notes": "note_id"}


@naming_keywords()
def read_vectors(out: PathLike, level: Literal["patients", "notes"] = "patients") -> tuple[list[str], Floats]:
    """Return the ids of the patients or notes in an output folder, and a float32 array with a row for each."""
    if level not in _IDS:
        raise InputError("The level must be 'patients' or 'notes'.")
    folder = Location.parse(out) / FOLDERS["embed"]
    if (summary := read_summary(folder)) is None:
        raise InputError(f"{folder.parent} holds no finished vectors. Give the --out of `longnote embed`.")
    if level == "notes" and not summary["settings"]["export_notes"]:
        raise InputError(f"{folder} has no note vectors. Run `longnote embed` again with --export-notes.")
    # Filled part by part, so that no more than the result is in memory.
    ids: list[str] = []
    vectors = np.empty((summary[level], summary[f"{level[:-1]}_width"]), np.float32)
    for name in sorted(name for name in published_files(folder) if name.startswith(f"{level}/")):
        part = (folder / name).read_table([_IDS[level], "vector"])
        vectors[len(ids) : len(ids) + len(part)] = vector_matrix(part["vector"])
        ids += part[_IDS[level]].to_pylist()
    return ids, vectors[: len(ids)]
