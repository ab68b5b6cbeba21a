"""Train a chart encoder by matching each history to its held-out note."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from longnote.schema import Indices
from longnote.training.steps import rank_and_workers

# A history and its held-out note, each as notes' numbers.
Example = tuple[Indices, Indices]

_TEMPERATURE = 0.1


@dataclass(frozen=True)
class Matching:
    """A contrastive objective that matches each chart to a note held out of it.

    Each epoch holds out another note of every chart. The other charts of a step are the negatives.
    """

    training_charts: Sequence[Indices]
    stopping_charts: Sequence[Indices]
    batch_size: int

    def losses(self, model: nn.Module, rng: np.random.Generator) -> Iterator[Tensor]:
        order = rng.permutation(len(self.training_charts))
        for batch in np.array_split(order, max(1, round(len(order) / self.batch_size))):
            examples = [_hold_out(self.training_charts[i], rng) for i in batch]
            # Each worker differentiates its own rows of the one loss, and their gradients are averaged.
            yield _contrast(_encode(model, examples)) * rank_and_workers()[1]

    def held_out_loss(self, model: nn.Module) -> float:
        rng = np.random.default_rng(0)
        examples = [_hold_out(chart, rng) for chart in self.stopping_charts]
        return float(_contrast(encode_examples(model, examples, self.batch_size)))


@torch.no_grad()
def encode_examples(model: nn.Module, examples: Sequence[Example], batch_size: int) -> Tensor:
    """Encode each history and its note, (examples, 2, width). Every worker must call this."""
    return torch.cat(
        [_encode(model, examples[i : i + batch_size]) for i in range(0, len(examples), batch_size)]
    )


def _hold_out(chart: Indices, rng: np.random.Generator) -> Example:
    place = rng.integers(len(chart))
    return np.delete(chart, place), chart[place : place + 1]


def _encode(model: nn.Module, examples: Sequence[Example]) -> Tensor:
    """The workers share out the examples, and each gets back all of their vectors."""
    rank, workers = rank_and_workers()
    rows = list(range(rank, len(examples), workers))
    # A worker with no share still runs the model, as the others will wait for its gradients.
    vectors = model([part for row in rows or [0] for part in examples[row]]).unflatten(0, (-1, 2))[
        : len(rows)
    ]
    if workers == 1:
        return vectors
    index = torch.tensor(rows, dtype=torch.long, device=vectors.device)
    together = vectors.new_zeros(len(examples), *vectors.shape[1:]).index_copy(0, index, vectors.detach())
    distributed.all_reduce(together)
    return together.index_copy(0, index, vectors)


def _contrast(vectors: Tensor) -> Tensor:
    histories, notes = functional.normalize(vectors, dim=2).unbind(1)
    similarity = notes @ histories.T / _TEMPERATURE
    own = torch.arange(len(similarity), device=similarity.device)
    return (functional.cross_entropy(similarity, own) + functional.cross_entropy(similarity.T, own)) / 2
