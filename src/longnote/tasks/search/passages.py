"""Turn a corpus's notes, and their stored vectors, into the rows of the index."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longnote.corpus.filters import note_days
from longnote.corpus.parts import Corpus
from longnote.encoders.recipe import Recipe
from longnote.encoders.segments import Segmenter
from longnote.engine.encoding.plan import StoredCorpus
from longnote.matcher.inputs.note_table import Block, NoteTable
from longnote.schema import Indices, normalised, vector_column, vector_matrix
from longnote.tasks.search.tables import CHARTS, PASSAGES, IndexTables, label_number, patient_number

_DESCRIBING = ["note_id", "patient_id", "charttime", "chartdate", "category"]
NOTES_A_SHARD = 4096


class Keys(NamedTuple):
    """A hash of all that the index holds of each note, and of each chart, in the order of a `NoteTable`."""

    notes: Indices
    charts: Indices

    @classmethod
    def of(cls, corpus: Corpus, note_table: NoteTable) -> Self:
        columns, hashes = [*_DESCRIBING, "text_hash", *corpus.kept_columns], [np.empty(0, np.int64)]
        for batch in corpus.scan([*columns, "is_error"]):
            notes = batch.filter(pc.invert(batch["is_error"].fill_null(False)))
            values = [notes[name].cast(pa.string()).fill_null("") for name in columns]
            joined = pc.binary_join_element_wise(*values, " ".join(columns), "\x1f")
            # Release 0.1 indexed the day of the chart time, so a row for which that differs gets a new key.
            is_another_day = pc.not_equal(note_days(notes), notes["charttime"].cast(pa.date32()))
            marks = pc.if_else(is_another_day.fill_null(False), "\x1e", "")
            joined = pc.binary_join_element_wise(joined, marks, "")
            hashes.append(pd.util.hash_array(joined.to_numpy(zero_copy_only=False)).view(np.int64) >> 1)
        charts = np.zeros(len(note_table.patient_ids), np.int64)
        np.bitwise_xor.at(charts, note_table.owner, notes := np.concatenate(hashes))
        return cls(notes, charts)


class Shard(NamedTuple):
    """Whole charts that have changed. A key is 0 where the index has that row already."""

    block: Block
    keys: Keys


def shards_to_add(note_table: NoteTable, keys: Keys, present: Keys) -> list[Shard]:
    new = Keys(
        *(np.where(pd.Index(own).isin(known), 0, own) for own, known in zip(keys, present, strict=True))
    )
    is_changed = new.charts != 0
    is_changed[note_table.owner[new.notes != 0]] = True
    most = max(NOTES_A_SHARD, np.bincount(note_table.owner).max())
    blocks = note_table.blocks(np.flatnonzero(is_changed[note_table.owner]), most=most)
    return [Shard(block, Keys(new.notes[block.numbers], new.charts[block.charts])) for block in blocks]


@dataclass(frozen=True)
class RowWriter:
    """Adds a shard's rows to the index. It runs in a task, so no text or vector passes through the driver."""

    corpus: Corpus
    stored: StoredCorpus
    recipe: Recipe
    tables: IndexTables

    def add(self, shard: Shard) -> None:
        block = shard.block
        notes = block.read(self.corpus, [*_DESCRIBING, "text", *self.corpus.kept_columns])
        vectors = pa.concat_tables(self.stored.at(*place, ["native"]) for place in block.places())["native"]
        if len(new := np.flatnonzero(shard.keys.notes)):
            self._add_passages(notes.take(new), vectors.take(new), shard.keys.notes[new])
        if len(new := np.flatnonzero(shard.keys.charts)):
            chart = np.searchsorted(block.charts, block.rows["owner"])
            starts = np.searchsorted(
                chart[pc.list_parent_indices(vectors).to_numpy()], np.arange(len(block.charts))
            )
            means = np.add.reduceat(normalised(vector_matrix(pc.list_flatten(vectors))), starts)
            charts = notes.select(["patient_id", "text"]).to_pandas().groupby("patient_id", sort=False)
            texts = charts["text"].agg("\n".join).iloc[new]
            rows = {
                "key": shard.keys.charts[new],
                "patient": list(map(patient_number, texts.index)),
                "patient_id": list(texts.index),
                "words": pa.array(texts),
                "vector": vector_column(normalised(means[new])),
            }
            self.tables.add(CHARTS, rows)

    def _add_passages(self, notes: pa.Table, vectors: pa.ChunkedArray, keys: Indices) -> None:
        segmenter, texts = Segmenter(self.recipe), notes["text"].to_pylist()
        note = pc.list_parent_indices(vectors).to_numpy()
        starts, ends = np.array([span for text in texts for span in segmenter.spans(text)]).T
        passages = pa.array([texts[i][start:end] for i, start, end in zip(note, starts, ends, strict=True)])
        labels = [
            [label_number(name, value) for name, value in row.items() if value is not None]
            for row in notes.select(["category", *self.corpus.kept_columns]).to_pylist()
        ]
        of_notes = {
            "key": pa.array(keys),
            "patient": pa.array(map(patient_number, notes["patient_id"].to_pylist())),
            "note_date": note_days(notes),
            "labels": pa.array(labels, pa.list_(pa.int64())),
        } | {name: notes[name] for name in ("patient_id", "note_id", "category")}
        rows = {name: values.take(note) for name, values in of_notes.items()}
        vector = vector_column(normalised(vector_matrix(pc.list_flatten(vectors))))
        self.tables.add(
            PASSAGES,
            rows | {"start": starts, "end": ends, "text": passages, "vector": vector},
        )
