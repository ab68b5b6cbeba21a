"""The ids behind the matcher's row numbers, and the blocks of whole charts in which a corpus is worked through."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from longnote.corpus.names import find
from longnote.corpus.parts import Corpus
from longnote.corpus.splits import stable_hash
from longnote.errors import InputError, list_labels
from longnote.matcher.inputs.filing import FiledNotes, sampled
from longnote.matcher.inputs.notes import NO_PEERS, Charts, Notes
from longnote.schema import Indices

BLOCK_NOTES = 16_384


@dataclass(frozen=True)
class Block:
    """Some notes of a corpus, in its order. It is small enough to send to a task, which then reads them."""

    rows: pd.DataFrame  # by note number: bucket, position, owner, peers, day, patient_id, text_hash

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def numbers(self) -> Indices:
        return self.rows.index.to_numpy()

    @cached_property
    def charts(self) -> Indices:
        """The corpus's number for each chart of `filing`."""
        return np.unique(self.rows["owner"])

    def places(self) -> Iterator[tuple[int, Indices]]:
        """Each bucket, with the notes' positions in it."""
        return ((bucket, rows.to_numpy()) for bucket, rows in self.rows.groupby("bucket")["position"])

    def read(self, corpus: Corpus, columns: Sequence[str]) -> pa.Table:
        return pa.concat_tables(
            corpus.part(bucket).read_rows(rows, columns) for bucket, rows in self.places()
        )

    def texts(self, corpus: Corpus) -> list[str]:
        return self.read(corpus, ["text"])["text"].to_pylist() if len(self) else []

    def rows_of(self, notes: Indices) -> Indices:
        """Where those of these notes that are in the block are in it."""
        return np.flatnonzero(np.isin(self.numbers, notes))

    def filing(self, notes: Notes) -> FiledNotes:
        """Pair these notes, which are the block's, with the charts that they are filed in."""
        _, first, owner = np.unique(self.rows["owner"], return_index=True, return_inverse=True)
        placed = replace(notes, peers=self.rows["peers"].to_numpy(), day=self.rows["day"].to_numpy())
        return FiledNotes(placed, owner, fold_keys(self.rows["patient_id"].iloc[first]))


@dataclass(frozen=True)
class NoteTable:
    """The note and patient ids of a corpus, with notes and charts numbered in the corpus's order."""

    notes: pd.DataFrame  # note_id, and the columns of `Block`
    patient_ids: pd.Index
    in_error: pd.DataFrame  # the notes that were entered in error, which are in no chart

    @classmethod
    def of(cls, corpus: Corpus, peer_columns: Sequence[str] = ()) -> Self:
        columns = [find(corpus.kept_columns, [name]) for name in peer_columns]
        if None in columns:
            missing = list_labels([peer_columns[columns.index(None)]])
            raise InputError(
                f"The corpus has no column '{missing}' to find peers by. Give NOTES that have it."
            )
        ids = ["note_id", "patient_id", "is_error", "text_hash"]
        peers = list(dict.fromkeys(filter(None, columns)))
        tables = [
            pa.table(batch.select([*ids, "bucket", "position"]))
            .append_column("peers", [_peers(batch.select(peers))])
            .append_column("day", [_days(batch)])
            for batch in corpus.scan([*ids, "charttime", "chartdate", *peers])
        ]
        return cls.of_table(pa.concat_tables(tables).to_pandas())

    @classmethod
    def of_table(cls, table: pd.DataFrame) -> Self:
        is_error = table["is_error"].eq(True)
        notes = table[~is_error].drop(columns="is_error").reset_index(drop=True)
        owner, patient_ids = pd.factorize(notes["patient_id"])
        return cls(notes.assign(owner=owner), patient_ids, table[is_error])

    @property
    def owner(self) -> Indices:
        return self.notes["owner"].to_numpy()

    def with_patients(self, patient_ids: pd.Index) -> Self:
        """The same table, with an empty chart for each of these patients who has none."""
        return replace(self, patient_ids=self.patient_ids.append(patient_ids.difference(self.patient_ids)))

    def patients_at(self, charts: NDArray[np.integer]) -> Any:
        """The patient ids of these charts, and a missing value for -1."""
        return self.patient_ids.array.take(charts, allow_fill=True)

    def notes_at(self, notes: NDArray[np.integer]) -> Any:
        """The ids of these notes, and a missing value for -1."""
        return self.notes["note_id"].array.take(notes, allow_fill=True)

    def numbers_of(self, note_ids: pd.Series) -> Indices:
        """The numbers of these notes, and -1 for one that is in no chart."""
        known = pa.array(self.notes["note_id"])
        return pc.index_in(pa.array(note_ids, known.type), known).fill_null(-1).to_numpy().astype(int)

    def notes_of(self, charts: Indices) -> Indices:
        """The notes of these charts that a comparison looks at, in order. A very large chart is sampled."""
        return np.sort(self._charts.notes_of(np.unique(charts[charts >= 0]))[0])

    def sample(self, is_second: bool = False) -> Indices:
        """A block's worth of charts, those of several notes first. The corpus's order of patients is random."""
        owner = self.owner
        sizes = np.bincount(self.owner)
        if len(owner) <= BLOCK_NOTES:
            return np.arange(len(owner))
        notes = self.notes_of(np.arange(len(sizes)))
        return sampled(notes, sizes[owner[notes]] < 2, BLOCK_NOTES, is_second)

    @cached_property
    def _charts(self) -> Charts:
        return Charts.of_owners(self.owner)

    def block(self, notes: Indices) -> Block:
        return Block(self.notes.iloc[np.unique(notes[notes >= 0])].drop(columns="note_id"))

    def blocks(self, notes: Indices, most: int | None = None) -> list[Block]:
        """Cut these notes, which are in order, between charts. Only a chart too large for a block is split."""
        most = most or BLOCK_NOTES
        owner = self.owner[notes]
        start = 0
        blocks = []
        while start < len(notes):
            stop = start + most
            if stop < len(notes) and owner[stop] != owner[start]:
                stop = int(np.searchsorted(owner, owner[stop]))
            blocks.append(self.block(notes[start:stop]))
            start = stop
        return blocks


def fold_keys(patient_ids: Iterable[str]) -> Indices:
    """A stable random number for each chart, which decides its fold."""
    return np.array([stable_hash("fold", name) for name in patient_ids])


def _peers(columns: pa.RecordBatch) -> Indices:
    """A hash of each note's values, whatever their case. A note that lacks one has no peers."""
    if not columns.num_columns:
        return np.full(len(columns), NO_PEERS)
    groups = pc.utf8_lower(pc.binary_join_element_wise(*columns.columns, "\0")).dictionary_encode()
    hashes = [stable_hash("peers", name) % 2**32 for name in groups.dictionary.to_pylist()]
    return np.array([*hashes, NO_PEERS])[groups.indices.fill_null(-1).to_numpy()]


def _days(batch: pa.RecordBatch) -> np.ndarray:
    times = pc.coalesce(batch["charttime"], batch["chartdate"].cast(pa.timestamp("us")))
    return (times.to_numpy(zero_copy_only=False) - np.datetime64(0, "D")) / np.timedelta64(1, "D")
