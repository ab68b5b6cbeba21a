"""What the outcome networks share. An LSTM here never reads padding."""

import torch
from torch import Tensor, nn
from torch.nn.utils import rnn

from longnote.tasks.outcome.saved import FittedWeights

_PREDICTOR_WIDTH = 32


def predictor(width: int, dropout: float, outputs: int) -> nn.Module:
    """A small feed-forward head that maps each vector to the outcome's outputs."""
    return nn.Sequential(
        nn.Dropout(dropout),
        nn.Linear(width, _PREDICTOR_WIDTH),
        nn.ReLU(),
        nn.Linear(_PREDICTOR_WIDTH, outputs),
    )


def outputs_of(learned: FittedWeights) -> int:
    """How many outputs a saved network's `predict` has."""
    return len(learned.arrays["predict.3.bias"])


def final_states(lstm: nn.LSTM, sequences: list[Tensor]) -> Tensor:
    """The top layer's state after each sequence's own last step, with the backward one's beside it."""
    _, (states, _) = lstm(rnn.pack_sequence(sequences, enforce_sorted=False))
    return torch.cat(list(states[-1 - lstm.bidirectional :]), dim=1)


def all_states(lstm: nn.LSTM, sequences: list[Tensor]) -> Tensor:
    """An LSTM's output at every step, (sequences, longest, width), and zero at padding."""
    return rnn.pad_packed_sequence(
        lstm(rnn.pack_sequence(sequences, enforce_sorted=False))[0], batch_first=True
    )[0]
