"""Encode notes into the tables that the store keeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from torch import Tensor

from longnote.encoders.calibration import Calibration
from longnote.encoders.gpu import prepare_gpu
from longnote.encoders.inference.cache import SegmentCache
from longnote.encoders.inference.forward import DTYPES, SegmentEncoder, States, plain_states, pool_notes
from longnote.encoders.inference.int8 import int8_bert
from longnote.encoders.models.head import NativeHead
from longnote.encoders.recipe import Recipe
from longnote.encoders.segments import SegmentedNotes, Segmenter
from longnote.encoders.static import StaticEncoder
from longnote.schema import SEGMENT_VIEWS, Floats, statistics_of, vector_column


@dataclass(frozen=True)
class EncodedNotes:
    """Notes after the forward pass: their segments, and the vectors of those."""

    segments: SegmentedNotes
    on_device: Tensor  # the views of the distinct segments, (segments, 3, width)
    tokens_encoded: int
    names: Sequence[str] = SEGMENT_VIEWS  # of the views

    @property
    def views(self) -> Floats:
        return self.on_device.cpu().numpy()

    def pooled(self) -> Floats:
        """Each note's statistics, (notes, 2 * views, width)."""
        return pool_notes(self.on_device, self.segments.sequence, self.segments.starts)

    def statistics(self) -> pa.Table:
        """The store's table of note vectors: each note's counts and statistics."""
        pooled = self.pooled()
        vectors = {name: vector_column(pooled[:, i]) for i, name in enumerate(statistics_of(self.names))}
        return pa.table({**self.segments.counts, **vectors})

    def sequences(self) -> pa.Table:
        """The store's table of segment vectors: each note's counts, and a list of vectors for each view."""
        offsets, views = np.append(self.segments.starts, len(self.segments.sequence)), self.views
        vectors = {
            name: pa.LargeListArray.from_arrays(offsets, vector_column(views[self.segments.sequence, i]))
            for i, name in enumerate(self.names)
        }
        return pa.table({**self.segments.counts, **vectors})


class NoteEncoder:
    """Cuts texts into segments, and encodes each distinct segment once."""

    def __init__(
        self,
        recipe: Recipe,
        device: str = "cpu",
        precision: str = "fp32",
        token_budget: int | None = None,
        *,
        calibration: Calibration | None = None,
        model: Any = None,
        cache_bytes: int = 0,
        can_use_fast_path: bool = True,
    ) -> None:
        """int8 needs a `calibration`. Give the `model` if it is loaded already, in the precision's type."""
        if device == "cuda":
            prepare_gpu()
        self.segmenter = Segmenter(recipe)
        if recipe.native and recipe.checkpoint.is_static:
            self.encoder: SegmentEncoder = StaticEncoder(recipe.checkpoint.load_model().table, recipe.native)
            self.cache = SegmentCache(self.encoder, 0)  # a look-up would cost as much as it saves
            return
        if model is None:
            model = recipe.checkpoint.load_model(DTYPES["fp32" if precision == "int8" else precision]).to(
                device
            )
        states: States | None = (
            None if can_use_fast_path else partial(plain_states, model, recipe.global_attention)
        )
        if precision == "int8":
            assert calibration is not None
            states = int8_bert(model, calibration.scalings)
        self.encoder = SegmentEncoder(
            model,
            self.segmenter.tokenizer,
            global_attention=recipe.global_attention,
            token_budget=token_budget,
            states=states,
            head=NativeHead(recipe.native, self.segmenter.tokenizer, model.device) if recipe.native else None,
        )
        self.cache = SegmentCache(self.encoder, cache_bytes)

    def __call__(self, texts: Sequence[str]) -> EncodedNotes:
        segments = self.segmenter(texts)
        return EncodedNotes(segments, *self.cache(segments.distinct), self.segmenter.recipe.views)
