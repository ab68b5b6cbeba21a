"""Encode notes into the tables that the store keeps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from longnote.encoders.forward import DTYPES, SegmentEncoder
from longnote.encoders.recipe import Recipe
from longnote.encoders.segments import SegmentedNotes, Segmenter
from longnote.schema import NOTE_STATISTICS, SEGMENT_VIEWS, Floats, vector_column


@dataclass(frozen=True)
class EncodedNotes:
    segments: SegmentedNotes
    views: Floats  # (distinct segments, 3, width)
    tokens_encoded: int

    def statistics(self) -> pa.Table:
        """A row a note: its counts, and the mean and max of each view over its segments."""
        notes = np.split(self.segments.sequence, self.segments.starts[1:])
        statistics = np.empty((len(notes), 2, *self.views.shape[1:]), np.float32)
        for row, segments in zip(statistics, notes, strict=True):
            views = self.views[segments]
            row[0], row[1] = views.mean(axis=0, dtype=np.float64), views.max(axis=0)
        by_name = statistics.reshape(len(notes), len(NOTE_STATISTICS), -1)
        vectors = {name: vector_column(by_name[:, i]) for i, name in enumerate(NOTE_STATISTICS)}
        return pa.table({**self.segments.counts, **vectors})

    def sequences(self) -> pa.Table:
        """A row a note: its counts, and for each view the list of its segments' vectors."""
        offsets = np.append(self.segments.starts, len(self.segments.sequence))
        vectors = {
            name: pa.LargeListArray.from_arrays(offsets, vector_column(self.views[self.segments.sequence, i]))
            for i, name in enumerate(SEGMENT_VIEWS)
        }
        return pa.table({**self.segments.counts, **vectors})


class NoteEncoder:
    def __init__(
        self, recipe: Recipe, device: str = "cpu", precision: str = "fp32", token_budget: int | None = None
    ) -> None:
        self.segmenter = Segmenter(recipe)
        self.encoder = SegmentEncoder(
            recipe.checkpoint.load_model(DTYPES[precision]).to(device),
            self.segmenter.tokenizer,
            global_attention=recipe.global_attention,
            token_budget=token_budget,
        )

    def __call__(self, texts: Sequence[str]) -> EncodedNotes:
        segments = self.segmenter(texts)
        tokens = int(self.encoder.template.lengths(segments.distinct).sum())
        return EncodedNotes(segments, self.encoder(segments.distinct), tokens)
