"""scores.parquet: a row a note. It is also the record of which notes have been checked."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit, logit

from longnote.models.matcher.verdicts import Verdicts
from longnote.schema import Indices, Scores
from longnote.tasks.roster import Roster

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


def suspicion(against: Scores, misfile_rate: float) -> Scores:
    """The probability of a wrong filing."""
    return expit(against + logit(misfile_rate))


def new_notes(roster: Roster, arrived: Sequence[str], earlier: pd.DataFrame | None) -> Indices:
    """Those that have just arrived, and those that reached the corpus in some other way since the last audit."""
    is_new = roster.notes["note_id"].isin(arrived).to_numpy()
    if earlier is not None:
        status = roster.notes.merge(earlier, "left", _IDENTITY)["status"]
        is_new = is_new | (status.isna() | (status == IN_ERROR)).to_numpy()
    return np.flatnonzero(is_new)


def score_table(
    roster: Roster, verdicts: Verdicts, misfile_rate: float, run: int, earlier: pd.DataFrame | None
) -> pa.Table:
    """A note without a verdict keeps its earlier row, if it has one."""
    is_checked = ~np.isnan(verdicts.against)
    is_alone = np.bincount(roster.owner)[roster.owner[verdicts.notes]] == 1
    judged = roster.notes.iloc[verdicts.notes][_IDENTITY].assign(
        suspicion=suspicion(verdicts.against, misfile_rate),
        suggested_patient_id=roster.patients_at(np.where(is_checked, verdicts.charts[:, 1], -1)),
        status=np.select([is_checked, is_alone], [CHECKED, ONLY_NOTE], ONLY_COPIES),
        run=run,
    )
    known = pd.concat([judged, earlier]).drop_duplicates(_IDENTITY)
    table = roster.notes[_IDENTITY].merge(known, "left", _IDENTITY).fillna({"status": NOT_CHECKED})
    table = pd.concat([table, roster.in_error[_IDENTITY].assign(status=IN_ERROR)])
    return pa.Table.from_pandas(table, SCORES, preserve_index=False).replace_schema_metadata()
