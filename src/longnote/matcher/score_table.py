"""scores.parquet: a row a note. It is also the record of which notes have been checked."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit, logit

from longnote.matcher.note_table import NoteTable
from longnote.matcher.scoring import NoteScores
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
    ]
)

# A note that was edited, or moved to another patient, is new.
_IDENTITY = ["note_id", "patient_id", "text_hash"]


def suspicion(log_ratio: Scores, misfile_rate: float) -> Scores:
    """The probability of a wrong filing."""
    return expit(log_ratio + logit(misfile_rate))


def new_notes(note_table: NoteTable, arrived: Sequence[str], earlier: pd.DataFrame | None) -> Indices:
    """The notes to check: those just appended, and others that reached the corpus since the last audit."""
    is_new = note_table.notes["note_id"].isin(arrived).to_numpy()
    if earlier is not None:
        status = note_table.notes.merge(earlier, "left", _IDENTITY)["status"]
        is_new = is_new | (status.isna() | (status == IN_ERROR)).to_numpy()
    return np.flatnonzero(is_new)


def score_table(
    note_table: NoteTable, scored: NoteScores, misfile_rate: float, run: int, earlier: pd.DataFrame | None
) -> pa.Table:
    """Build scores.parquet. A note that was not scored in this run keeps its earlier row, if it has one."""
    is_checked = ~np.isnan(scored.log_ratio)
    is_alone = np.bincount(note_table.owner)[note_table.owner[scored.notes]] == 1
    checked = note_table.notes.iloc[scored.notes][_IDENTITY].assign(
        suspicion=suspicion(scored.log_ratio, misfile_rate),
        suggested_patient_id=note_table.patients_at(np.where(is_checked, scored.charts[:, 1], -1)),
        status=np.select([is_checked, is_alone], [CHECKED, ONLY_NOTE], ONLY_COPIES),
        run=run,
    )
    known = pd.concat([checked, earlier]).drop_duplicates(_IDENTITY)
    table = note_table.notes[_IDENTITY].merge(known, "left", _IDENTITY).fillna({"status": NOT_CHECKED})
    table = pd.concat([table, note_table.in_error[_IDENTITY].assign(status=IN_ERROR)])
    return pa.Table.from_pandas(table, SCORES, preserve_index=False).replace_schema_metadata()
