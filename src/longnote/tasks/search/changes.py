"""Compare the index with a corpus that may have changed since it was indexed."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.filters import note_days
from longnote.corpus.parts import Corpus
from longnote.corpus.selection import ids_in_categories
from longnote.matcher.inputs.note_table import NoteTable
from longnote.schema import Indices
from longnote.tasks.search.passages import NOTES_A_SHARD, Keys
from longnote.tasks.search.tables import IndexTables


class Change(IntEnum):
    """What has happened to an indexed note. Each is graver than the one before."""

    NONE = 0
    KEPT_COLUMNS = 1
    DATE_OR_CATEGORY = 2
    GONE = 3  # the corpus no longer holds this text under this patient, or flags it as an error


@dataclass(frozen=True)
class Changes:
    corpus: Corpus
    note_table: NoteTable
    # For each note of the index: key, note_id, patient_id, its `number` in the corpus, and its `change`.
    indexed: pd.DataFrame

    @classmethod
    def find(cls, tables: IndexTables, corpus: Corpus) -> Self:
        note_table = NoteTable.of(corpus)
        indexed = tables.notes()
        indexed["number"] = note_table.numbers_of(indexed["note_id"])
        is_same = indexed["key"].isin(Keys.of(corpus, note_table).notes)
        indexed["change"] = np.where(is_same, Change.NONE, Change.GONE)

        # A key does not tell what has changed, so the rows of the others are held against their notes.
        filed_under = pd.Series(note_table.patients_at(np.append(note_table.owner, -1)[indexed["number"]]))
        doubtful = indexed[~is_same & (indexed["patient_id"] == filed_under)].sort_values("number")
        for start in range(0, len(doubtful), NOTES_A_SHARD):
            notes = doubtful.iloc[start : start + NOTES_A_SHARD]
            indexed.loc[notes.index, "change"] = _changes_of(notes, tables, corpus, note_table)
        return cls(corpus, note_table, indexed)

    def notes_up_to(self, change: Change) -> pd.DataFrame:
        """The indexed notes to which nothing graver has happened."""
        return self.indexed[self.indexed["change"] <= change]

    def keys_from(self, change: Change) -> Indices:
        """The keys of the indexed notes to which this has happened, or something graver."""
        return self.indexed["key"][self.indexed["change"] >= change].to_numpy()

    def chart_keys(self) -> pd.Series:
        """By patient id, the key of a chart row that holds just those of their indexed notes that are not gone."""
        notes = self.notes_up_to(Change.DATE_OR_CATEGORY)
        owner, patient_ids = pd.factorize(notes["patient_id"])
        keys = np.zeros(len(patient_ids), np.int64)
        np.bitwise_xor.at(keys, owner, notes["key"].to_numpy())
        return pd.Series(keys, patient_ids)

    def count_lacking(self, categories: Sequence[str]) -> int:
        """How many of the corpus's notes, of these categories if any are given, a search cannot find as they are."""
        findable = self.notes_up_to(Change.KEPT_COLUMNS)["number"].unique()
        lacking = self.note_table.notes["note_id"].drop(findable)
        if categories:
            lacking = lacking[lacking.isin(ids_in_categories(self.corpus, categories))]
        return len(lacking)


def _changes_of(indexed: pd.DataFrame, tables: IndexTables, corpus: Corpus, note_table: NoteTable) -> Indices:
    """The change of each of these indexed notes, which the corpus still has under the same patient."""
    block = note_table.block(indexed["number"].to_numpy())
    notes = block.read(corpus, ["note_id", "text", "category", "charttime", "chartdate"])
    notes = notes.append_column("note_date", note_days(notes))
    notes_by_id = {note["note_id"]: note for note in notes.to_pylist()}

    columns = ["key", "note_id", "start", "end", "text", "category", "note_date"]
    passages = tables.passages_of(indexed, columns)
    changes = [_change_of(passage, notes_by_id[passage["note_id"]]) for passage in passages.to_pylist()]
    by_key = _by_key(passages, changes)
    # Every passage would still match a note that has only grown.
    lengths = [len(notes_by_id[note_id]["text"]) for note_id in indexed["note_id"]]
    has_grown = _by_key(passages, passages["end"].to_numpy())[indexed["key"]] != lengths
    return np.where(has_grown, Change.GONE, by_key[indexed["key"]])


def _change_of(passage: dict[str, Any], note: dict[str, Any]) -> Change:
    if note["text"][passage["start"] : passage["end"]] != passage["text"]:
        return Change.GONE
    if note["category"] != passage["category"] or note["note_date"] != passage["note_date"]:
        return Change.DATE_OR_CATEGORY
    return Change.KEPT_COLUMNS


def _by_key(passages: pa.Table, values: Sequence[int]) -> pd.Series:
    """The greatest value among each note's passages."""
    return pd.Series(values, dtype=int).groupby(passages["key"].to_numpy()).max()
