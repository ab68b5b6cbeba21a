"""Train a network on an outcome's loss, and stop on its main metric on the validation examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from longnote.schema import Indices, Scores
from longnote.tasks.outcome.kinds import Binary
from longnote.tasks.outcome.splits import LabelledSplit
from longnote.training.loop import Hooks, train
from longnote.training.settings import TrainingSettings
from longnote.training.steps import device_of, own_pieces, rank_and_workers, summed_over_workers

_TIE_BREAK = 1e-9  # of two epochs that rank equally well, the better calibrated one is kept


@dataclass(frozen=True)
class OutcomeObjective:
    """The objective of a network that maps a list of inputs to their outputs.

    An example may own several inputs, as it does snippets.
    """

    inputs: Sequence[Any]
    owners: Indices
    split: LabelledSplit
    settings: TrainingSettings
    piece_size: int

    def fit(self, model: nn.Module, hooks: Hooks) -> list[float]:
        """Train, leaving the model at its best trained epoch. Returns the validation metric, from epoch 0."""
        trained = [weights for weights in model.parameters() if weights.requires_grad]
        optimiser = torch.optim.Adam(trained, self.settings.learning_rate)
        losses = train(model, optimiser, self, self.settings, self.split.seed, hooks, first_kept=1)
        return [round(1 - loss, 6) for loss in losses]

    def losses(self, model: nn.Module, rng: np.random.Generator) -> Iterator[Iterator[Tensor]]:
        order, size = rng.permutation(self._inputs_of(self.split.train)), self.settings.batch_size
        return (self._step(model, order[start : start + size]) for start in range(0, len(order), size))

    def held_out_loss(self, model: nn.Module) -> float:
        """1 - the main metric, over examples, each scored by the mean of its inputs."""
        split, (rank, workers) = self.split, rank_and_workers()
        rows = self._inputs_of(split.validation)
        outputs = np.zeros((len(rows), split.kind.width))
        if len(own := rows[rank::workers]):
            outputs[rank::workers] = network_outputs(model, [self.inputs[i] for i in own], self.piece_size)
        shared = summed_over_workers(torch.from_numpy(outputs).to(device_of(model))).cpu()
        examples, counts = np.unique(self.owners[rows], return_counts=True)
        mean = mean_probability if isinstance(split.kind, Binary) else lambda outputs: outputs.mean(0)
        means = torch.stack([mean(part) for part in shared.split(counts.tolist())]).numpy()
        metric = np.nan_to_num(split.main_metric(means, examples))
        return float(1 - metric + _TIE_BREAK * split.mean_loss(means, examples))

    def _inputs_of(self, examples: Indices) -> Indices:
        return np.flatnonzero(np.isin(self.owners, examples))

    def _step(self, model: nn.Module, batch: Indices) -> Iterator[Tensor]:
        for rows, factor in own_pieces(model, len(batch), self.piece_size):
            outputs = model([self.inputs[i] for i in batch[rows]])
            yield self.split.loss(outputs, self.owners[batch[rows]]).sum() * factor / len(batch)


def mean_probability(logits: Tensor) -> Tensor:
    """The logit of the mean of these logits' probabilities."""
    return functional.logsigmoid(logits).logsumexp(0) - functional.logsigmoid(-logits).logsumexp(0)


@torch.no_grad()
def network_outputs(model: nn.Module, inputs: Sequence[Any], batch_size: int) -> Scores:
    """The network's outputs for each input, in evaluation mode."""
    model.eval()
    batches = (
        range(start, min(start + batch_size, len(inputs))) for start in range(0, len(inputs), batch_size)
    )
    return np.concatenate([model([inputs[i] for i in batch]).double().cpu().numpy() for batch in batches])
