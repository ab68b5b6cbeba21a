"""The contrastive loss and its gradients. It imports little besides torch, so that it runs on a bare GPU machine."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from longnote.encoders.inference.forward import plain_states
from longnote.encoders.inference.tensors import to_device
from longnote.encoders.inputs.batching import Batch, Segment, Template
from longnote.schema import Indices
from longnote.training.steps import (
    device_of,
    mixed_precision,
    own_pieces,
    rank_and_workers,
    summed_over_workers,
)

_LOOK_ALIKE = 0.8  # the share of their distinct tokens from which two passages are one template


@dataclass(frozen=True)
class Pairs:
    """Passages in pairs: 0 with 1, 2 with 3, and so on. Each pair is from one patient."""

    passages: Sequence[Segment]
    patients: Indices  # a number for each passage

    def ignored(self) -> np.ndarray[tuple[int, ...], np.dtype[np.bool_]]:
        """For each passage, those that are neither its partner nor a negative: its patient's, and look-alikes."""
        rows = np.arange(len(self.passages))
        tokens, columns = np.unique(np.concatenate(self.passages), return_inverse=True)
        holds = np.zeros((len(rows), len(tokens)), np.float32)
        holds[rows.repeat([len(passage) for passage in self.passages]), columns] = 1
        sizes = holds.sum(axis=1)
        ignored = holds @ holds.T >= _LOOK_ALIKE * np.maximum(sizes, sizes[:, None])
        ignored |= self.patients == self.patients[:, None]
        ignored |= ignored[rows ^ 1]  # those of its partner too
        ignored[rows, rows ^ 1] = False
        return ignored


class PassageEncoder(nn.Module):
    """A model under its own recipe. It has no dropout, so that a second pass gives the first one's vectors."""

    def __init__(self, model: Any, template: Template, head: Callable[[Tensor, Batch], Tensor]) -> None:
        super().__init__()
        self.model = model.eval()
        self.template = template
        self.head = head

    def forward(self, passages: Sequence[Segment]) -> Tensor:
        batch = self.template.batch(passages)
        with mixed_precision(device_of(self), on_cpu=True):
            states = plain_states(self.model, False, batch)
        return self.head(states, batch)[:, 0]


@torch.no_grad()
def encode(model: nn.Module, passages: Sequence[Segment], piece_size: int) -> Tensor:
    """The vectors of all the passages, of which each worker computes a share. Every worker must call this."""
    return _gathered(list(_own_vectors(model, passages, piece_size)), len(passages))


@dataclass(frozen=True)
class ContrastiveLoss:
    """InfoNCE in both directions: each passage must pick its partner from the whole batch, over all workers."""

    projection: Tensor  # cosines are taken under this metric, so that no step is spent on learning it
    temperature: float
    piece_size: int

    def __call__(self, vectors: Tensor, pairs: Pairs) -> Tensor:
        # About the batch's own centre. A step moves all vectors a little, which the metric would magnify.
        placed = functional.normalize((vectors - vectors.mean(dim=0)) @ self.projection)
        logits = placed @ placed.T / self.temperature
        logits = logits.masked_fill(to_device(pairs.ignored(), logits.device), -torch.inf)
        return functional.cross_entropy(logits, torch.arange(len(logits), device=logits.device) ^ 1)

    def pieces(self, model: nn.Module, pairs: Pairs) -> Iterator[Tensor]:
        """Terms whose gradients sum to that of the loss, a piece of this worker's passages at a time.

        The loss needs every vector. So where one piece cannot hold a worker's share, a first pass finds the
        gradient for each vector, and a second takes it through the model. This is gradient caching.
        """
        count = len(pairs.passages)
        has_one_piece = count <= self.piece_size * rank_and_workers()[1]
        slopes = (
            None if has_one_piece else self._slopes(encode(model, pairs.passages, self.piece_size), pairs)
        )
        for piece in _own_vectors(model, pairs.passages, self.piece_size):
            rows, factor, vectors = piece
            if slopes is None:
                slopes = self._slopes(_gathered([piece], count), pairs)
            yield (vectors * slopes[rows]).sum() * factor

    def _slopes(self, vectors: Tensor, pairs: Pairs) -> Tensor:
        return torch.autograd.grad(self(vectors.requires_grad_(), pairs), vectors)[0]


def _own_vectors(
    model: nn.Module, passages: Sequence[Segment], piece_size: int
) -> Iterator[tuple[Tensor, int, Tensor]]:
    for rows, factor in own_pieces(model, len(passages), piece_size):
        yield to_device(rows, device_of(model)), factor, model([passages[row] for row in rows])


def _gathered(pieces: Sequence[tuple[Tensor, int, Tensor]], count: int) -> Tensor:
    """Every worker's vectors, without their gradients."""
    first = pieces[0][2]
    together = first.new_zeros(count, first.shape[1])
    for rows, factor, vectors in pieces:
        if factor:
            together[rows] = vectors.detach()
    return summed_over_workers(together)
