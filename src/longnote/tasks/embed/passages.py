"""Write each passage's vector with its place in its note, one Ray task a bucket."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longnote.corpus.parts import Corpus, part_name
from longnote.encoders.pooling import side_by_side
from longnote.encoders.recipe import Recipe
from longnote.encoders.segments import Segmenter
from longnote.engine.encoding.plan import StoredCorpus
from longnote.io.storage import Location
from longnote.schema import vector_column

_NOTES_AT_ONCE = 512


@dataclass(frozen=True)
class PassageExport:
    corpus: Corpus
    stored: StoredCorpus
    recipe: Recipe
    views: list[str]  # side by side, they are a passage's vector
    folder: Location

    def write_bucket(self, bucket: int) -> Counter[str]:
        """Write one bucket's passages, and count them. The store has no places, so the notes are cut again."""
        segmenter = Segmenter(self.recipe)
        note_ids = self.corpus.part(bucket).read_table(["note_id"])["note_id"].to_pandas()
        position_of = {note_id: position for position, note_id in enumerate(note_ids)}
        counts: Counter[str] = Counter()
        with (self.folder / part_name(bucket)).table_writer() as write:
            for notes in self.stored.read(bucket, self.views, _NOTES_AT_ONCE):
                positions = np.array([position_of[note_id] for note_id in notes["note_id"].to_pylist()])
                texts = self.corpus.texts(bucket, positions)["text"].to_pylist()
                starts, ends = np.array([span for text in texts for span in segmenter.spans(text)]).T
                vectors = pa.table({view: pc.list_flatten(notes[view]) for view in self.views})
                owners = notes.select(["note_id", "patient_id", "is_error"]).take(
                    pc.list_parent_indices(notes[self.views[0]])
                )
                passages = {
                    "note_id": owners["note_id"],
                    "patient_id": owners["patient_id"],
                    "start": starts,
                    "end": ends,
                    "vector": vector_column(side_by_side(vectors, self.views)),
                    "is_error": owners["is_error"],
                }
                write(pa.table(passages))
                counts["passages"] += len(starts)
        return counts
