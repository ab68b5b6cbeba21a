"""A reviewer's decisions on alerts. Each is about one note under one patient."""

import logging
from pathlib import Path

import pandas as pd
import pyarrow as pa

from longnote.corpus.memory import MemoryTable, TableInput
from longnote.corpus.names import key_of
from longnote.corpus.settings import SourceSettings
from longnote.corpus.small_tables import read_small_tables
from longnote.errors import InputError, list_labels
from longnote.io.database import Database

log = logging.getLogger(__name__)

DISMISSED, CONFIRMED, OPEN = "dismissed", "confirmed", "open"
DECISIONS = pa.schema([(name, pa.string()) for name in ("note_id", "patient_id", "decision")])

_SPELLINGS = {"dismiss": DISMISSED, "confirm": CONFIRMED} | {
    name: name for name in (DISMISSED, CONFIRMED, OPEN)
}


def read_decisions(database: Database, where: TableInput, settings: SourceSettings) -> pd.DataFrame:
    """Read a reviewer's decisions, file after file. `patient_id` is missing where a file does not give it."""
    # The list is CSV as longnote writes it, however the notes are quoted.
    files = read_small_tables(
        database, where, settings.model_copy(update={"quotes": "auto"}), DECISIONS.names
    )
    tables = [_decisions(path, rows.rename(columns=key_of)) for path, rows in files]
    return pd.concat([DECISIONS.empty_table().to_pandas(), *tables], ignore_index=True)


def _decisions(path: Path | MemoryTable, table: pd.DataFrame) -> pd.DataFrame:
    if missing := [name for name in ("note_id", "decision") if name not in table]:
        raise InputError(
            f"{path} has no column '{missing[0]}'. A decisions file needs note_id and decision, as in review.csv."
        )
    rows = table.reindex(columns=DECISIONS.names).astype("str").dropna(subset="decision")
    rows["decision"] = rows["decision"].str.lower().map(_SPELLINGS)
    for name, fault in [
        ("decision", "is not dismissed, confirmed, open or blank"),
        ("note_id", "is missing"),
    ]:
        if rows[name].isna().any():
            raise InputError(
                f"In {path}, row {rows[name].isna().idxmax() + 1}, the {name} {fault}. Correct it."
            )
    return rows


def add_decisions(
    earlier: pd.DataFrame | None, given: pd.DataFrame | None, filed: pd.DataFrame
) -> pd.DataFrame:
    """Merge new decisions into earlier ones; the last on each note wins.

    `filed` says where the reviewer saw each note.
    """
    tables = [DECISIONS.empty_table().to_pandas(), earlier]
    if given is not None:
        given = given.assign(
            **{name: _as_written(given[name], filed[name]) for name in ("note_id", "patient_id")}
        )
        seen_under = given["note_id"].map(filed.drop_duplicates("note_id").set_index("note_id")["patient_id"])
        given = given.fillna({"patient_id": seen_under.astype("str")})
        is_known = (
            given.merge(filed.drop_duplicates(), "left", indicator=True)["_merge"].eq("both").to_numpy()
        )
        if not is_known.all():
            log.warning(
                "%d decisions match no note under its patient, such as %s. The note may have moved since, or a "
                "spreadsheet may have changed an id (007 to 7).",
                (~is_known).sum(),
                list_labels(given["note_id"][~is_known], 3),
            )
        tables.append(given[is_known])
    decided = pd.concat(tables).drop_duplicates(["note_id", "patient_id"], keep="last")
    return decided[decided["decision"] != OPEN]


def _as_written(ids: pd.Series, known: pd.Series) -> pd.Series:
    """Without the apostrophe that keeps a spreadsheet from taking an id for a formula."""
    return ids.where(ids.isin(known), ids.str.removeprefix("'"))
