"""Reviewers' decisions on alerts. Each is about one note under one patient."""

import logging

import pandas as pd
import pyarrow as pa

from longnote.corpus.memory import TableInput
from longnote.corpus.settings import SourceSettings
from longnote.corpus.tables.columns import Schema
from longnote.corpus.tables.reader import read_table
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, literal
from longnote.io.storage import Location

log = logging.getLogger(__name__)

REVIEW, SCORES_FILE, DECISIONS_FILE = "review.csv", "scores.parquet", "decisions.parquet"
DISMISSED, CONFIRMED, OPEN = "dismissed", "confirmed", "open"

KEY = ["note_id", "patient_id"]
_SAID = ["decision", "right_patient_id", "comment", "reviewer"]
DECISIONS = pa.schema([*((name, pa.string()) for name in [*KEY, *_SAID]), ("decided_at", pa.timestamp("us"))])

_SPELLINGS = {"dismiss": DISMISSED, "confirm": CONFIRMED} | {
    name: name for name in (DISMISSED, CONFIRMED, OPEN)
}
_GIVEN = Schema("given_decisions", fields=tuple(DECISIONS.names), required=("note_id", "decision"))


def decisions_in(database: Database, folder: Location, settings: SourceSettings) -> pd.DataFrame:
    """An audit folder's decisions: those that are stored, and those since written into its review.csv."""
    stored = DECISIONS.empty_table()
    if (folder / DECISIONS_FILE).exists():
        stored = pa.concat_tables([stored, (folder / DECISIONS_FILE).read_table()], promote_options="default")
    if not (folder / REVIEW).exists() or not (folder / SCORES_FILE).exists():
        return stored.to_pandas()
    own_format = SourceSettings(date_format=settings.date_format)
    try:
        written = read_decisions(database, (folder / REVIEW).uri, own_format)
    except InputError as error:
        raise InputError(
            f"{error} Decisions are read from that file: mend it and save it as CSV UTF-8, or move it elsewhere."
        ) from None
    if written.empty:
        return stored.to_pandas()
    return add_decisions(stored.to_pandas(), written, (folder / SCORES_FILE).read_table(KEY).to_pandas())


def write_decisions(decisions: pd.DataFrame, folder: Location) -> None:
    (folder / DECISIONS_FILE).write_table(pa.Table.from_pandas(decisions, DECISIONS, preserve_index=False))


def read_decisions(database: Database, where: TableInput, settings: SourceSettings) -> pd.DataFrame:
    """Read the rows in which a reviewer wrote something. `patient_id` is missing where a file does not give it."""
    # The list is CSV as longnote writes it, however the notes are quoted.
    table = read_table(database, where, _GIVEN, settings.model_copy(update={"quotes": "auto"}))
    spellings = ", ".join(map(literal, _SPELLINGS))
    says_something = f"coalesce({', '.join(_SAID[:3])}) IS NOT NULL"
    table.refuse(
        "decision", f"lower(decision) NOT IN ({spellings})", "is not dismissed, confirmed, open or blank"
    )
    table.refuse("note_id", f"note_id IS NULL AND {says_something}", "is missing. Correct it")
    # A spreadsheet may have respelt the time, which then counts as not given.
    rows = table.to_pandas(decided_at="moment(decided_at)").dropna(subset=_SAID[:3], how="all")
    decision = rows["decision"].str.lower().map(_SPELLINGS).astype("str")
    said = {name: rows[name].str.replace(r"^'([=+@-])", r"\1", regex=True) for name in _SAID[1:]}
    return rows.assign(decision=decision, **said).reset_index(drop=True)


def add_decisions(earlier: pd.DataFrame, given: pd.DataFrame, filed: pd.DataFrame) -> pd.DataFrame:
    """Merge new decisions into earlier ones; the last on each note wins. `filed` says where each note was seen."""
    known = pd.concat([filed[KEY], earlier[KEY]], ignore_index=True)
    given = _on_known_notes(given, known).drop_duplicates(KEY, keep="last")
    changed = _changes(earlier.set_index(KEY), given.set_index(KEY))
    return superseded(earlier, changed.reset_index())


def _on_known_notes(given: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """The decisions with their ids as the corpus has them. One that fits no note is refused, or it would be lost."""
    patient_ids = known["patient_id"].drop_duplicates()
    given = given.assign(
        note_id=_as_written(given["note_id"], known["note_id"].drop_duplicates()),
        patient_id=_as_written(given["patient_id"], patient_ids),
        right_patient_id=_as_written(given["right_patient_id"], patient_ids),
    )
    known = known[known["note_id"].isin(given["note_id"])].drop_duplicates()
    seen_under = known.drop_duplicates("note_id").set_index("note_id")["patient_id"]
    given = given.fillna({"patient_id": given["note_id"].map(seen_under).astype("str")})

    is_known = pd.MultiIndex.from_frame(given[KEY]).isin(pd.MultiIndex.from_frame(known))
    has_moved = ~is_known & given["note_id"].isin(known["note_id"]) & given["patient_id"].isin(patient_ids)
    lost = given["note_id"][~is_known & ~has_moved & (given["decision"] != OPEN)]
    if len(lost):
        raise InputError(
            f"{len(lost):,} decisions match no note under its patient, such as {list_labels(lost, 3)}. Correct any "
            "id that a spreadsheet has changed, and remove the rows of notes that were deleted or erased."
        )
    if has_moved.any():
        log.info("Left out %d decisions on notes that have since moved to another patient.", has_moved.sum())
    return given[is_known]


def superseded(earlier: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    """The last decision on each note, unless that says nothing."""
    decided = pd.concat([earlier, later], ignore_index=True).drop_duplicates(KEY, keep="last")
    return decided[(decided["decision"] != OPEN) | decided[_SAID[1:3]].notna().any(axis=1)]


def now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC").tz_localize(None).floor("s")


def _changes(earlier: pd.DataFrame, given: pd.DataFrame) -> pd.DataFrame:
    """The rows that say something new, dated. While a decision stands, a blank keeps what was said before."""
    before = earlier.reindex(given.index)
    stands = given["decision"].isna() | (given["decision"] == before["decision"])
    said = given[_SAID].fillna(before[_SAID].where(stands)).fillna({"decision": OPEN})
    is_dated = given["decided_at"].notna() & (given["decided_at"] != before["decided_at"])
    dated = said.assign(decided_at=given["decided_at"].where(is_dated, now()))
    return dated[(said.fillna("") != before[_SAID].fillna("")).any(axis=1)]


def _as_written(ids: pd.Series, known: pd.Series) -> pd.Series:
    """Undo what a spreadsheet does to an id: an apostrophe before a formula's sign, and 007 or 7.0 saved as 7."""
    ids = ids.where(ids.isin(known), ids.str.removeprefix("'"))
    padded = known[known.str.fullmatch(r"0\d+|\d+\.0")]
    by_number = padded.set_axis(padded.str.replace(r"^0*(\d+)(\.0)?$", r"\1", regex=True))
    restored = ids.map(by_number[~by_number.index.duplicated(keep=False)]).astype("str")
    return ids.where(ids.isin(known) | restored.isna(), restored)
