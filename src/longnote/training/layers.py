"""Layers that turn sequences of vectors into one vector each. Padding never reaches a result."""

import math

import torch
from torch import Tensor, nn
from torch.nn.utils import rnn

from longnote.encoders.pooling import REDUCTIONS

_SEQUENCES_AT_ONCE = 32


class Pool(nn.Module):
    """Pools a sequence by `avg`, `max`, `mean_max`, or `att`: attention to a learned context."""

    def __init__(self, pooling: str, width: int) -> None:
        super().__init__()
        self.reductions = REDUCTIONS.get(pooling, ("attention",))
        self.width = width * len(self.reductions)
        if pooling == "att":
            self.relevance = nn.Sequential(
                nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1, bias=False)
            )

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """Pool `states`, (sequences, longest, width), over the positions where `mask` is true."""
        return torch.cat([self._reduce(name, states, ~mask[..., None]) for name in self.reductions], dim=1)

    def _reduce(self, reduction: str, states: Tensor, padding: Tensor) -> Tensor:
        if reduction == "max":
            return states.masked_fill(padding, -torch.inf).amax(1)
        states = states.masked_fill(padding, 0)
        if reduction == "mean":
            return states.sum(1) / (~padding).sum(1)
        return (self.relevance(states).masked_fill(padding, -torch.inf).softmax(1) * states).sum(1)


def padded(sequences: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Pad sequences into one tensor, (sequences, longest, width), with the mask of its real positions."""
    states = rnn.pad_sequence(sequences, batch_first=True)
    lengths = torch.tensor([len(sequence) for sequence in sequences], device=states.device)
    return states, torch.arange(states.shape[1], device=states.device) < lengths[:, None]


class RecurrentLevel(nn.Module):
    """A BiLSTM, then pooling."""

    def __init__(self, inputs: int, hidden: int, pooling: str, dropout: float) -> None:
        super().__init__()
        self.prepare = nn.Sequential(nn.LayerNorm(inputs), nn.Dropout(dropout))
        self.lstm = nn.LSTM(inputs, hidden, bidirectional=True)
        self.pool = Pool(pooling, 2 * hidden)
        self.width = self.pool.width

    def forward(self, sequences: list[Tensor]) -> Tensor:
        states, mask = padded(sequences)
        packed = rnn.pack_padded_sequence(self.prepare(states), mask.sum(1).cpu(), True, enforce_sorted=False)
        return self.pool(rnn.pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0], mask)


class TransformerLevel(nn.Module):
    """Sinusoidal positions, self-attention, pooling, then a dense layer and tanh to restore the width."""

    def __init__(self, width: int, layers: int, pooling: str, dropout: float) -> None:
        super().__init__()
        self.width = width
        self.normalise = nn.LayerNorm(width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, math.gcd(width, 8), 2 * width, dropout, batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.pool = Pool(pooling, width)
        self.restore = dense_tanh(self.pool.width, width)

    def forward(self, sequences: list[Tensor]) -> Tensor:
        # In order of length, as one long note would otherwise set the cost of all.
        order = torch.tensor([len(sequence) for sequence in sequences]).argsort(stable=True)
        pooled = [self._pool([sequences[i] for i in batch]) for batch in order.split(_SEQUENCES_AT_ONCE)]
        return self.restore(torch.cat(pooled)[order.argsort()])

    def _pool(self, sequences: list[Tensor]) -> Tensor:
        states, mask = padded(sequences)
        states = self.normalise(states) + _sinusoids(states.shape[1], self.width).to(states)
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=~mask)
        return self.pool(states, mask)


def dense_tanh(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.Tanh())


def _sinusoids(length: int, width: int) -> Tensor:
    angles = torch.arange(length)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :width]
