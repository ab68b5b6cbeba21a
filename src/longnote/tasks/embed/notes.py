"""Write note and patient vectors from the store, one Ray task a bucket."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from longnote.corpus.parts import part_name
from longnote.encoders.pooling import Pooling, pool_patients, side_by_side
from longnote.engine.encoding.plan import StoredCorpus
from longnote.io.storage import Location
from longnote.schema import NOTE_COUNTS, vector_column


@dataclass(frozen=True)
class NoteExport:
    """Pools stored statistics into note and patient vectors."""

    stored: StoredCorpus
    statistics: list[str]
    pooling: Pooling
    folder: Location
    with_notes: bool
    with_patients: bool

    def write_bucket(self, bucket: int) -> Counter[str]:
        """Write one bucket's note and patient vectors, and return its counts."""
        counts: Counter[str] = Counter({"patients": 0} if self.with_patients else {})
        with (
            (self.folder / "patients" / part_name(bucket)).table_writer() as write_patients,
            (self.folder / "notes" / part_name(bucket)).table_writer() as write_notes,
        ):

            def notes() -> Iterator[pa.Table]:
                for piece in self.stored.read(bucket, [*self.statistics, *NOTE_COUNTS]):
                    counts.update({name: pc.sum(piece[name]).as_py() for name in NOTE_COUNTS})
                    vectors = vector_column(side_by_side(piece, self.statistics))
                    table = piece.select(["note_id", "patient_id"]).append_column("vector", vectors)
                    if self.with_notes:
                        write_notes(table)
                    if self.with_patients and len(in_chart := table.filter(pc.invert(piece["is_error"]))):
                        yield in_chart

            for table in pool_patients(notes(), self.pooling):
                write_patients(table)
                counts["patients"] += len(table)
        return counts
