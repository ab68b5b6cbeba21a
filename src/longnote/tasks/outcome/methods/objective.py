"""Train a network on a binary label, and stop on validation AUROC."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional

from longnote.schema import Indices, Scores
from longnote.training.loop import Hooks, train
from longnote.training.settings import TrainingSettings
from longnote.training.steps import device_of, own_pieces, rank_and_workers, summed_over_workers

_TIE_BREAK = 1e-9  # of two epochs that rank equally well, the better calibrated one is kept


@dataclass(frozen=True)
class LabelledSplit:
    """One outcome's labels, and the numbers of one seed's training, validation and test examples."""

    labels: Scores  # NaN where an example has none
    train: Indices
    validation: Indices
    test: Indices
    seed: int


@dataclass(frozen=True)
class BinaryObjective:
    """The binary cross-entropy objective, for a network that maps a list of inputs to their logits.

    An example may own several inputs, as it does snippets.
    """

    inputs: Sequence[Any]
    owners: Indices
    split: LabelledSplit
    settings: TrainingSettings
    piece_size: int

    def fit(self, model: nn.Module, hooks: Hooks) -> list[float]:
        """Train, leaving the model at its best trained epoch. Returns the validation AUROC, from epoch 0."""
        trained = [weights for weights in model.parameters() if weights.requires_grad]
        optimiser = torch.optim.Adam(trained, self.settings.learning_rate)
        losses = train(model, optimiser, self, self.settings, self.split.seed, hooks, first_kept=1)
        return [round(1 - loss, 6) for loss in losses]

    def losses(self, model: nn.Module, rng: np.random.Generator) -> Iterator[Iterator[Tensor]]:
        order, size = rng.permutation(self._inputs_of(self.split.train)), self.settings.batch_size
        return (self._step(model, order[start : start + size]) for start in range(0, len(order), size))

    def held_out_loss(self, model: nn.Module) -> float:
        """1 - AUROC, over examples, each scored by the mean of its inputs."""
        rows, (rank, workers) = self._inputs_of(self.split.validation), rank_and_workers()
        scores = np.zeros(len(rows))
        scores[rank::workers] = probabilities(
            model, [self.inputs[i] for i in rows[rank::workers]], self.piece_size
        )
        scores = summed_over_workers(torch.from_numpy(scores).to(device_of(model))).cpu().numpy()
        examples, owner, counts = np.unique(self.owners[rows], return_inverse=True, return_counts=True)
        labels, means = self.split.labels[examples], np.bincount(owner, scores) / counts
        return float(1 - roc_auc_score(labels, means) + _TIE_BREAK * np.mean((labels - means) ** 2))

    def _inputs_of(self, examples: Indices) -> Indices:
        return np.flatnonzero(np.isin(self.owners, examples))

    def _step(self, model: nn.Module, batch: Indices) -> Iterator[Tensor]:
        for rows, factor in own_pieces(model, len(batch), self.piece_size):
            logits = model([self.inputs[i] for i in batch[rows]])
            labels = torch.from_numpy(self.split.labels[self.owners[batch[rows]]]).to(logits)
            yield (
                functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
                * factor
                / len(batch)
            )


@torch.no_grad()
def probabilities(model: nn.Module, inputs: Sequence[Any], batch_size: int) -> Scores:
    """The network's probability for each input, in evaluation mode."""
    model.eval()
    scores = np.empty(len(inputs))
    for start in range(0, len(inputs), batch_size):
        scores[start : start + batch_size] = (
            model(inputs[start : start + batch_size]).double().sigmoid().cpu().numpy()
        )
    return scores
