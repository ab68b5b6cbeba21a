"""The ids behind the matcher's row numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from longnote.corpus.parts import Corpus
from longnote.corpus.splits import stable_hash
from longnote.matcher.model import FiledNotes
from longnote.matcher.notes import Notes
from longnote.schema import Indices


@dataclass(frozen=True)
class NoteTable:
    """The note and patient ids of a corpus, with notes and charts numbered in the corpus's order."""

    notes: pd.DataFrame  # note_id, patient_id, text_hash, bucket, position
    owner: Indices
    patient_ids: NDArray[np.object_]
    in_error: pd.DataFrame  # the notes that were entered in error, which are in no chart

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        return cls.of_table(
            corpus.scan(["note_id", "patient_id", "is_error", "text_hash"]).read_all().to_pandas()
        )

    @classmethod
    def of_table(cls, table: pd.DataFrame) -> Self:
        is_error = table.reindex(columns=["is_error"])["is_error"].eq(True)
        notes = table[~is_error].reset_index(drop=True)
        owner, patient_ids = pd.factorize(notes["patient_id"])
        return cls(notes, owner, np.asarray(patient_ids, object), table[is_error])

    def filing(self, notes: Notes) -> FiledNotes:
        """Pair these notes, which are in the table's order, with the charts that they are filed in."""
        return FiledNotes(notes, self.owner, fold_keys(self.patient_ids))

    def patients_at(self, charts: Indices) -> Any:
        """The patient ids of these charts, and a missing value for -1."""
        return pd.array(self.patient_ids, "str").take(charts, allow_fill=True)

    def notes_at(self, notes: Indices) -> Any:
        """The ids of these notes, and a missing value for -1."""
        return self.notes["note_id"].array.take(notes, allow_fill=True)

    def texts(self, corpus: Corpus, notes: Indices) -> dict[int, str]:
        """Read the texts of these notes, by note number."""
        texts: dict[int, str] = {}
        for bucket, rows in self.notes.iloc[np.unique(notes[notes >= 0])].groupby("bucket"):
            found = corpus.texts(bucket, rows["position"].to_numpy())["text"]
            texts.update(zip(rows.index, found.to_pylist(), strict=True))
        return texts


def read_shard(corpus: Corpus, place: tuple[int, Indices]) -> Notes:
    """The notes at some positions of a bucket, without their vectors."""
    return Notes.read(corpus.texts(*place)["text"].to_pylist())


def fold_keys(patient_ids: Iterable[str]) -> Indices:
    """A stable random number for each chart, which decides its fold."""
    return np.array([stable_hash("fold", name) for name in patient_ids])
