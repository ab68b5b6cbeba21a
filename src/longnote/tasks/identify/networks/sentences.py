"""The lowest level of HAN and HTN: from notes, by number, to the vectors of their first sentences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from longnote.encoders.inference.forward import SegmentEncoder, token_states
from longnote.encoders.inputs.batching import Batch, Segment, Template, in_batches
from longnote.encoders.segments import Segmenter
from longnote.schema import Indices
from longnote.training.layers import Pool, padded

_KEPT_STATES_BYTES = 4 * 2**30

# A backward pass holds every layer's activations: about 5 GB for this many tokens of BERT-base.
_TRAINING_BUDGETS = {"cpu": 1024, "cuda": 8192}


class FrozenBackbone:
    """A frozen language model's token states, for a learned pooling. They are cached while room lasts."""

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
