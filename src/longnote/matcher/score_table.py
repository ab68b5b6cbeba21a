"""scores.parquet: a row a note. It is also the record of which notes have been checked."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit, logit

from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.registration.check import RegistrationCheck
from longnote.matcher.scoring.note_scores import NoteScores
from longnote.schema import Indices, Scores

CHECKED, ONLY_NOTE, ONLY_COPIES, NOT_CHECKED = "checked", "only note", "only copies", "not checked"
IN_ERROR = "entered in error"

SCORES = pa.schema(
    [
        ("note_id", pa.string()),
        ("patient_id", pa.string()),
        ("suspicion", pa.float64()),
        ("suggested_patient_id", pa.string()),
        ("status", pa.string()),
        ("run", pa.int64()),
        ("text_hash", pa.string()),
        ("named_patient_id", pa.string()),
    ]
)

# A note that was edited, or moved to another patient, is new.
_IDENTITY = [
    "note_id",
    "patient_id",
    "text_hash",
]


def suspicion(log_ratio: Scores, misfile_rate: float) -> Scores:
    """The probability of a wrong filing."""
    return expit(log_ratio + logit(misfile_rate))


def still_valid(note_table: NoteTable, scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of an earlier scores.parquet whose notes are unchanged, indexed by their numbers in `note_table`."""
    numbers = note_table.numbers_of(scores["note_id"])
    scores = scores.reindex(columns=SCORES.names).set_axis(numbers)
    scores = scores[(numbers >= 0) & (scores["status"] != IN_ERROR)].sort_index()
    for name in _IDENTITY[1:]:
        scores = scores[scores[name] == note_table.notes[name].iloc[scores.index]]
    return scores.drop(columns=_IDENTITY)


def new_notes(note_table: NoteTable, asked_for: Collection[str], earlier: pd.DataFrame | None) -> Indices:
    """The notes to check: those asked for, and others that reached the corpus since the last audit."""
    is_new = note_table.notes["note_id"].isin(asked_for).to_numpy()
    if earlier is not None:
        is_new = is_new | ~note_table.notes.index.isin(earlier.index)
    return np.flatnonzero(is_new)


def score_table(
    note_table: NoteTable,
    scored: NoteScores,
    misfile_rate: float,
    run: int,
    earlier: pd.DataFrame | None,
    check: RegistrationCheck | None = None,
) -> pa.Table:
    """Build scores.parquet. A note that was not scored in this run keeps its row of `still_valid`, if it has one."""
    is_checked = ~np.isnan(scored.log_ratio)
    is_alone = np.bincount(note_table.owner)[note_table.owner[scored.notes]] == 1
    statuses = pd.array([CHECKED, ONLY_NOTE, ONLY_COPIES], "str")
    columns = {
        "suspicion": suspicion(scored.log_ratio, misfile_rate),
        "suggested_patient_id": note_table.patients_at(np.where(is_checked, scored.charts[:, 1], -1)),
        "status": statuses.take(np.select([is_checked, is_alone], [0, 1], 2)),
        "run": run,
        "named_patient_id": check.named_patients() if check else pd.Series(dtype="str"),
    }
    known = pd.DataFrame(columns, scored.notes)
    if earlier is not None:
        known = pd.concat(
            [known, earlier.drop(scored.notes, errors="ignore").astype({"named_patient_id": "str"})]
        )
    table = note_table.notes[_IDENTITY].join(known).fillna({"status": NOT_CHECKED})
    table = pd.concat([table, note_table.in_error[_IDENTITY].assign(status=IN_ERROR)])
    return pa.Table.from_pandas(table, SCORES, preserve_index=False).replace_schema_metadata()
