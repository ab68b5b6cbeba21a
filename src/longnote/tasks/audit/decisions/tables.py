"""Turn the rows of a reviewer's table into entries of the log, and the log into tables."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

import pandas as pd
import pyarrow as pa

from longnote.corpus.memory import TableInput
from longnote.corpus.names import NAMES
from longnote.corpus.settings import SourceSettings
from longnote.corpus.tables.columns import Schema
from longnote.corpus.tables.reader import read_table
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, literal
from longnote.reports.tables import as_records
from longnote.tasks.audit.decisions.log import (
    CONFIRMED,
    DISMISSED,
    KEY,
    OPEN,
    SAID,
    DecisionLog,
    Entry,
    derived_id,
    now,
)

logger = logging.getLogger(__name__)

FILING = [*KEY, "text_hash"]
# The columns by which a row of review.csv, or of a copy, says which text, entry and list its reviewer saw.
SEEN = ["seen_text", "seen_entry", "seen_run"]

_ENTRY_COLUMNS = pa.schema(
    [
        *((name, pa.string()) for name in [*KEY, *SAID]),
        ("decided_at", pa.timestamp("us")),
        *((name, pa.string()) for name in ("text_hash", "source", "seen_entry", "entry_id")),
    ]
)
_SPELLINGS = {
    "dismiss": DISMISSED,
    "confirm": CONFIRMED,
    DISMISSED: DISMISSED,
    CONFIRMED: CONFIRMED,
    OPEN: OPEN,
}
_GIVEN = Schema(
    "given_decisions",
    fields=(*KEY, *SAID, "decided_at", *SEEN),
    required=("note_id", "decision"),
    names={**NAMES, **{name: (name,) for name in SEEN}},
)


def entry_table(entries: Iterable[Entry]) -> pa.Table:
    return pa.Table.from_pylist([vars(entry) for entry in entries], _ENTRY_COLUMNS)


def standing_table(log: DecisionLog) -> pa.Table:
    """The table of decisions.parquet: the last entry on each note, unless that says nothing."""
    return entry_table(entry for entry in log.standing() if not entry.is_blank)


def decisions_on(log: DecisionLog, notes: pd.DataFrame) -> pd.DataFrame:
    """The state of those of these notes that have an entry, under the index of `notes`, which has `FILING`."""
    notes = notes[notes["note_id"].isin([note_id for note_id, _ in log.histories])]
    entries = {}
    lapsed = []
    for place, note_id, patient_id, text_hash in notes[FILING].itertuples():
        entry = log.latest((note_id, patient_id))
        if entry is not None:
            entries[place] = entry.for_text(text_hash)
            lapsed.append(entry.has_lapsed(text_hash))
    table = entry_table(entries.values()).to_pandas().set_axis(pd.Index(list(entries), dtype=int))
    is_blank = pd.Series([entry.is_blank for entry in entries.values()], table.index, bool)
    shown = table[[*SAID, "decided_at"]].mask(is_blank, axis="index")
    # The entry that a list or a page shows is the one that its reviewer will have seen.
    return shown.assign(seen_entry=table["entry_id"], has_lapsed=pd.Series(lapsed, table.index, bool))


def read_decisions(database: Database, where: TableInput, settings: SourceSettings) -> pd.DataFrame:
    """Read the rows in which a reviewer wrote something. `patient_id` is missing where a file does not give it."""
    # The list is CSV as longnote writes it, however the notes are quoted.
    table = read_table(database, where, _GIVEN, settings.model_copy(update={"quotes": "auto"}))
    spellings = ", ".join(map(literal, _SPELLINGS))
    says_something = f"coalesce({', '.join(SAID[:3])}) IS NOT NULL"
    table.refuse(
        "decision", f"lower(decision) NOT IN ({spellings})", "is not dismissed, confirmed, open or blank"
    )
    table.refuse("note_id", f"note_id IS NULL AND {says_something}", "is missing. Correct it")
    # A spreadsheet may have respelt the time, which then counts as not given.
    rows = table.to_pandas(decided_at="moment(decided_at)").dropna(subset=SAID[:3], how="all")
    decision = rows["decision"].str.lower().map(_SPELLINGS).astype("str")
    said = {name: rows[name].str.replace(r"^'([=+@-])", r"\1", regex=True) for name in SAID[1:]}
    return rows.assign(decision=decision, **said).reset_index(drop=True)


def on_known_notes(given: pd.DataFrame, filed: pd.DataFrame, log: DecisionLog) -> pd.DataFrame:
    """The last row on each note, with its ids as `filed` has them and its `text_hash`.

    A decision that fits no note is refused, or it would be lost.
    """
    known = pd.concat([filed[FILING], entry_table(log.standing()).to_pandas()[FILING]], ignore_index=True)
    patient_ids = known["patient_id"].drop_duplicates()
    given = given.assign(
        note_id=_as_written(given["note_id"], known["note_id"].drop_duplicates()),
        patient_id=_as_written(given["patient_id"], patient_ids),
        right_patient_id=_as_written(given["right_patient_id"], patient_ids),
    )
    known = known[known["note_id"].isin(given["note_id"])].drop_duplicates(KEY)
    seen_under = known.drop_duplicates("note_id").set_index("note_id")["patient_id"]
    given = given.fillna({"patient_id": given["note_id"].map(seen_under).astype("str")})

    is_known = pd.MultiIndex.from_frame(given[KEY]).isin(pd.MultiIndex.from_frame(known[KEY]))
    has_moved = ~is_known & given["note_id"].isin(known["note_id"]) & given["patient_id"].isin(patient_ids)
    lost = given["note_id"][~is_known & ~has_moved & (given["decision"] != OPEN)]
    if len(lost):
        raise InputError(
            f"{len(lost):,} decisions match no note under its patient, such as {list_labels(lost, 3)}. Correct any "
            "id that a spreadsheet has changed, and remove the rows of notes that were deleted or erased."
        )
    if has_moved.any():
        logger.info(
            "Left out %d decisions on notes that have since moved to another patient.", has_moved.sum()
        )
    return given.drop_duplicates(KEY, keep="last").merge(known, on=KEY)


def new_entries(rows: pd.DataFrame, log: DecisionLog, source: str) -> Iterator[Entry]:
    """An entry for each row of `on_known_notes` that is news. A table can so be read any number of times."""
    overtaken = 0
    for row in as_records(rows):
        key = (row["note_id"], row["patient_id"])
        history = log.history(key)
        if row["seen_text"] is not None:
            seen = _last_seen(row, history, source)
            if seen is None or not _repeats(row, seen.for_text(row["seen_text"])):
                yield _entry(row, log, source, row["seen_text"], seen.entry_id if seen else None)
            continue
        # Another table does not say what its reviewer saw, so only its own earlier row can be repeated.
        earlier = [entry for entry in history if entry.source == source]
        if not earlier or not _repeats(row, earlier[-1]) or _is_dated_after(row, earlier[-1]):
            yield _entry(row, log, source, row["text_hash"], log.latest_id(key))
        elif not _repeats(row, history[-1].for_text(row["text_hash"])):
            overtaken += 1
    if overtaken:
        logger.info(
            "%d rows of %s were read before, and their decision or their note has changed since. "
            "To say one again, give it a later decided_at.",
            overtaken,
            source,
        )


def _last_seen(row: dict[str, Any], history: list[Entry], source: str) -> Entry | None:
    """The entry that the list showed in this row, or else the last that was made from this same row."""
    seen = next((entry for entry in history if entry.entry_id == row["seen_entry"]), None)
    for entry in history:
        # Two lists may show the same entry, and an edit of the earlier one is none of the later one.
        is_of_this_list = (entry.source, entry.seen_run) == (source, row["seen_run"])
        if is_of_this_list and entry.seen_entry == (seen.entry_id if seen else None):
            seen = entry
    return seen


def _entry(
    row: dict[str, Any], log: DecisionLog, source: str, text_hash: str, seen_entry: str | None
) -> Entry:
    """While a decision stands, a blank cell keeps what was said before."""
    key = (row["note_id"], row["patient_id"])
    blank = Entry(*key, decided_at=None)
    before = (log.latest(key) or blank).for_text(text_hash)
    stands = row["decision"] in (None, before.decision)
    return replace(
        before if stands else blank,
        **_written(row),
        decided_at=_time_of(row, before),
        text_hash=text_hash,
        source=source,
        seen_entry=seen_entry,
        seen_run=row["seen_run"],
        entry_id=derived_id(*key, source, log.latest_id(key)),
    )


def _time_of(row: dict[str, Any], before: Entry) -> datetime | None:
    if _is_dated_after(row, before):
        return row["decided_at"].to_pydatetime()
    return before.decided_at if _repeats(row, before) else now()


def _written(row: dict[str, Any]) -> dict[str, Any]:
    return {name: row[name] for name in SAID if row[name] is not None}


def _repeats(row: dict[str, Any], entry: Entry) -> bool:
    return _written(row).items() <= entry.said.items()


def _is_dated_after(row: dict[str, Any], entry: Entry) -> bool:
    return row["decided_at"] is not None and (
        entry.decided_at is None or row["decided_at"] > entry.decided_at
    )


def _as_written(ids: pd.Series, known: pd.Series) -> pd.Series:
    """Undo what a spreadsheet does to an id: an apostrophe before a formula's sign, and 007 or 7.0 saved as 7."""
    ids = ids.where(ids.isin(known), ids.str.removeprefix("'"))
    padded = known[known.str.fullmatch(r"0\d+|\d+\.0")]
    by_number = padded.set_axis(padded.str.replace(r"^0*(\d+)(\.0)?$", r"\1", regex=True))
    restored = ids.map(by_number[~by_number.index.duplicated(keep=False)]).astype("str")
    return ids.where(ids.isin(known) | restored.isna(), restored)
