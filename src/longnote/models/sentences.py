"""The lowest level of HAN and HTN: from notes, by number, to the vectors of their first sentences."""

import tempfile
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from longnote.encoders.batching import Batch, Segment, Template, in_batches
from longnote.encoders.forward import SegmentEncoder, token_states
from longnote.encoders.segments import Segmenter
from longnote.models.layers import Pool, padded
from longnote.schema import Floats, Indices, vector_matrix

_KEPT_STATES_BYTES = 4 * 2**30

# A backward pass holds every layer's activations: about 5 GB for this many tokens of BERT-base.
_TRAINING_BUDGETS = {"cpu": 1024, "cuda": 8192}


class StoredSentences(nn.Module):
    """A frozen backbone under a fixed pooling: the store's vectors, mapped from a temporary file."""

    anchor: Tensor

    def __init__(
        self, pieces: Iterable[pa.Table], views: Sequence[str], most: int | None, folder: str | None
    ) -> None:
        super().__init__()
        self.register_buffer("anchor", torch.zeros(()), persistent=False)  # follows the model to its device
        counts = []
        with tempfile.TemporaryFile(dir=folder) as file:
            for piece in pieces:
                columns = [pc.list_slice(piece[view], 0, most) for view in views]
                vectors = np.hstack([vector_matrix(pc.list_flatten(column)) for column in columns])
                counts.append(pc.list_value_length(columns[0]).to_numpy())
                file.write(vectors.data)
            file.flush()
            self.width = vectors.shape[1]
            self.vectors = np.memmap(file, np.float32, "r").reshape(-1, self.width)
        self.starts = np.append(0, np.concatenate(counts).cumsum())

    def of(self, note: int) -> Floats:
        return self.vectors[self.starts[note] : self.starts[note + 1]]

    def forward(self, notes: Indices) -> list[Tensor]:
        sequences = [self.of(note) for note in notes]
        together = torch.from_numpy(np.concatenate(sequences)).to(self.anchor.device)
        return list(together.split([len(sequence) for sequence in sequences]))


class FrozenBackbone:
    """Token states on demand, for a pooling that is learned. They are kept while a fixed room lasts."""

    def __init__(self, model: Any, tokenizer: Any, token_budget: int | None = None) -> None:
        self.encoder = SegmentEncoder(
            model, tokenizer, token_budget=token_budget or _TRAINING_BUDGETS[model.device.type]
        )
        self.kept: dict[Segment, Tensor] = {}
        self.room = _KEPT_STATES_BYTES

    @torch.no_grad()
    def __call__(self, segments: Sequence[Segment]) -> list[Tensor]:
        new: dict[Segment, Tensor] = {}
        missing = [segment for segment in segments if segment not in self.kept]
        for members in in_batches(missing, self.encoder.template, self.encoder.token_budget):
            batch = self.encoder.template.batch(members)
            new.update(
                zip(members, self.encoder.states(batch).cpu().split(batch.lengths.tolist()), strict=True)
            )
        if (size := sum(states.nbytes for states in new.values())) <= self.room:
            self.kept |= new
            self.room -= size
        return [new[segment] if segment in new else self.kept[segment] for segment in segments]


class LiveSentences(nn.Module):
    """Sentence vectors from text. A backbone that is a module is trained with the rest."""

    anchor: Tensor

    def __init__(
        self,
        texts: Sequence[str],
        segmenter: Segmenter,
        backbone: Any,
        pooling: str,
        most: int,
        token_budget: int | None = None,
    ) -> None:
        super().__init__()
        self.register_buffer("anchor", torch.zeros(()), persistent=False)
        self.texts, self.segmenter, self.backbone, self.most = texts, segmenter, backbone, most
        self.token_budget = token_budget
        self.template = Template.of(segmenter.tokenizer)
        self.pool = Pool(pooling, segmenter.recipe.checkpoint.width)
        self.width = self.pool.width

    def forward(self, notes: Indices) -> list[Tensor]:
        cut = self.segmenter([self.texts[note] for note in notes])
        by_note = [
            [cut.distinct[i] for i in note[: self.most]] for note in np.split(cut.sequence, cut.starts[1:])
        ]
        distinct = list(dict.fromkeys(segment for note in by_note for segment in note))
        states = dict(zip(distinct, self.backbone(distinct), strict=True)) if self._is_frozen else {}
        rows: dict[Segment, int] = {}
        pooled, budget = [], self.token_budget or _TRAINING_BUDGETS[self.anchor.device.type]
        for members in in_batches(distinct, self.template, budget):
            rows |= {segment: len(rows) + i for i, segment in enumerate(members)}
            if self._is_frozen:
                pooled.append(
                    self.pool(*(t.to(self.anchor.device) for t in padded([states[s] for s in members])))
                )
            else:  # recomputed in the backward pass, since a step's charts hold far more tokens than a GPU
                batch = self.template.batch(members)
                pooled.append(checkpoint(self._encode, batch, self.anchor, use_reentrant=False))
        vectors = torch.cat(pooled)[[rows[segment] for note in by_note for segment in note]]
        return list(vectors.split([len(note) for note in by_note]))

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.backbone, FrozenBackbone)

    def _encode(self, batch: Batch, anchor: Tensor) -> Tensor:
        return self.pool(token_states(self.backbone, batch), torch.from_numpy(batch.mask).to(anchor.device))
