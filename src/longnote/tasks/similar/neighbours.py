"""Each patient's nearest others, by the cosine of their charts' mean vectors. The search is the audit's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from longnote.engine.matching.reading import NoteReader
from longnote.io.storage import Location
from longnote.matcher.evidence.candidates import CandidateIndex, Hits, Signatures
from longnote.matcher.inputs.filing import FiledNotes
from longnote.matcher.inputs.note_table import Block, NoteTable
from longnote.matcher.inputs.notes import Notes
from longnote.matcher.vectors.semantic import Basis
from longnote.schema import Floats, Indices, normalised, vector_column, vector_matrix
from longnote.sharding import ShardMap

_TOPICS = 128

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
    """One vector for each patient, in a file for each block.

    It leaves out the matcher's metric, which stretches what is peculiar to a patient, not what is shared.
    """

    note_table: NoteTable
    basis: Basis
    blocks: list[Block]
    files: list[Location]

    @classmethod
    def write(
        cls,
        reader: NoteReader,
        note_table: NoteTable,
        sample: FiledNotes,
        folder: Location,
        shard_map: ShardMap,
    ) -> Self:
        basis = Basis.fit(sample.notes[sample.sample()], _TOPICS)
        blocks = note_table.blocks(note_table.notes_of(np.arange(len(note_table.patient_ids))))
        work = [(block, folder / f"{number}.parquet") for number, block in enumerate(blocks)]
        return cls(note_table, basis, blocks, list(shard_map(_write_vectors, (reader, basis), work)))

    def around_all(self, count: int, shard_map: ShardMap) -> Iterator[pa.Table]:
        """The `count` nearest other patients to every patient, a block at a time."""
        found = shard_map(_around_block, (self.files, self._at_most(count)), self.files)
        return (self._table(block.charts, hits) for block, hits in zip(self.blocks, found, strict=True))

    def around_patient(self, patient_id: str, count: int) -> pa.Table:
        chart = np.array([self.note_table.patient_ids.get_loc(patient_id)])
        file = next(
            file for file, block in zip(self.files, self.blocks, strict=True) if chart[0] in block.charts
        )
        charts, vectors = _read_vectors(file)
        return self._table(chart, _nearest(self.files, chart, vectors[charts == chart], self._at_most(count)))

    def around_text(self, text: Notes, count: int) -> pa.Table:
        nobody = np.array([-1])
        return self._table(
            nobody, _nearest(self.files, nobody, normalised(self.basis(text)), self._at_most(count))
        )

    def _at_most(self, count: int) -> int:
        return min(count, len(self.note_table.patient_ids))

    def _table(self, charts: Indices, hits: Hits) -> pa.Table:
        rows, places = np.nonzero(hits.charts[:, 0] >= 0)
        columns = {
            "patient_id": self.note_table.patients_at(charts[rows]),
            "rank": places + 1,
            "neighbour_id": self.note_table.patients_at(hits.charts[rows, 0, places]),
            "score": hits.scores[rows, 0, places].astype(float).clip(-1, 1),
        }
        return pa.Table.from_pandas(
            pd.DataFrame(columns), NEIGHBOURS, preserve_index=False
        ).replace_schema_metadata()


def _write_vectors(shared: tuple[NoteReader, Basis], shard: tuple[Block, Location]) -> Location:
    (reader, basis), (block, file) = shared, shard
    notes = (filing := reader.read(block)).distinct()
    members = sparse.csr_array(
        (np.ones(len(notes), np.float32), (filing.owner[notes], notes)), (len(filing.keys), len(filing.owner))
    )
    file.write_table(
        pa.table({"chart": block.charts, "vector": vector_column(normalised(members @ basis(filing.notes)))})
    )
    return file


def _read_vectors(file: Location) -> tuple[Indices, Floats]:
    table = file.read_table()
    return table["chart"].to_numpy(), vector_matrix(table["vector"])


def _around_block(shared: tuple[list[Location], int], file: Location) -> Hits:
    files, count = shared
    return _nearest(files, *_read_vectors(file), count)


def _nearest(files: list[Location], own: Indices, vectors: Floats, count: int) -> Hits:
    """The charts nearest to these vectors, the best first, apart from each one's `own`."""
    queries = Signatures.of_vectors(vectors)

    def search(file: Location) -> Hits:
        charts, theirs = _read_vectors(file)
        return CandidateIndex(Signatures.of_vectors(theirs), charts).search(
            queries, count, pd.Index(charts).get_indexer(own)
        )

    return reduce(Hits.merged_with, map(search, files), Hits.none(len(own), 1, count))
