"""Each patient's nearest others, by the cosine of their charts' mean vectors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from longnote.matcher.model import FiledNotes, shards
from longnote.matcher.note_table import NoteTable
from longnote.matcher.notes import Notes
from longnote.matcher.semantic import Basis, unit
from longnote.matcher.settings import Search
from longnote.schema import Floats, Indices
from longnote.sharding import ShardMap, in_process
from longnote.tasks.similar.index import Index

TOPICS = 128

NEIGHBOURS = pa.schema(
    [
        ("patient_id", pa.string()),
        ("rank", pa.int64()),
        ("neighbour_id", pa.string()),
        ("score", pa.float64()),
    ]
)


@dataclass(frozen=True)
class PatientSpace:
    """One vector for each patient, with an index for finding the nearest.

    It leaves out the matcher's metric, which stretches what is peculiar to a patient, not what is shared.
    """

    basis: Basis
    vectors: Floats  # a row a chart
    index: Index

    @classmethod
    def of(cls, filing: FiledNotes, basis: Basis, search: Search) -> Self:
        notes = filing.distinct()
        members = sparse.csr_array(
            (np.ones(len(notes), np.float32), (filing.owner[notes], notes)),
            (len(filing.keys), len(filing.owner)),
        )
        vectors = unit(members @ basis(filing.notes))
        return cls(basis, vectors, Index.of(vectors, search))

    def around_patients(
        self, note_table: NoteTable, charts: Indices, count: int, shard_map: ShardMap = in_process
    ) -> pa.Table:
        """The table of the `count` nearest other patients to each of these."""
        count = min(count, len(self.vectors) - 1)
        found = list(shard_map(_nearest_others, (self.vectors, self.index, count), shards(charts)))
        scores, neighbours = (np.vstack(arrays) for arrays in zip(*found, strict=True))
        return _table(note_table, charts, scores, neighbours)

    def around_text(self, note_table: NoteTable, text: Notes, count: int) -> pa.Table:
        """The table of the `count` patients nearest to one text."""
        found = self.index.search(unit(self.basis(text)), min(count, len(self.vectors)))
        return _table(note_table, np.array([-1]), *found)


def _nearest_others(shared: tuple[Floats, Index, int], charts: Indices) -> tuple[Floats, Indices]:
    vectors, index, count = shared
    scores, neighbours = index.search(vectors[charts], count + 1)
    # A patient need not come first: a twin may tie with it.
    others = np.argsort(neighbours == charts[:, None], axis=1, kind="stable")[:, :count]
    return np.take_along_axis(scores, others, 1), np.take_along_axis(neighbours, others, 1)


def _table(note_table: NoteTable, charts: Indices, scores: Floats, neighbours: Indices) -> pa.Table:
    rows, places = np.nonzero(neighbours >= 0)
    table = pd.DataFrame(
        {
            "patient_id": note_table.patients_at(charts[rows]),
            "rank": places + 1,
            "neighbour_id": note_table.patients_at(neighbours[rows, places]),
            "score": scores[rows, places].astype(float).clip(-1, 1),
        }
    )
    return pa.Table.from_pandas(table, NEIGHBOURS, preserve_index=False).replace_schema_metadata()
