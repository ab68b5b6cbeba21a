"""Clinical XLNet's networks: a classifier of single snippets, and two ways to read a sequence of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from longnote.encoders.inference.forward import token_states
from longnote.encoders.inputs.batching import Segment, Template
from longnote.schema import Floats
from longnote.tasks.outcome.methods.objective import mean_probability
from longnote.tasks.outcome.methods.recurrent import final_states, predictor
from longnote.training.layers import dense_tanh
from longnote.training.steps import device_of, mixed_precision


class SnippetHead(nn.Module):
    """From CLS states to outputs. `summarise` gives the snippet vector."""

    def __init__(self, width: int, dropout: float, outputs: int = 1) -> None:
        super().__init__()
        self.summarise, self.predict = dense_tanh(width, width), predictor(width, dropout, outputs)
        self.outputs = outputs

    def forward(self, states: Tensor) -> Tensor:
        return self.predict(self.summarise(states))


class SnippetClassifier(nn.Module):
    """What pre-finetuning trains: the language model under a head."""

    def __init__(self, backbone: Any, tokenizer: Any, dropout: float, outputs: int) -> None:
        super().__init__()
        self.backbone, self.template = backbone, Template.of(tokenizer)
        self.head = SnippetHead(backbone.config.hidden_size, dropout, outputs)

    def forward(self, snippets: Sequence[Segment]) -> Tensor:
        batch = self.template.batch(snippets)
        with mixed_precision(device_of(self)):
            states = token_states(self.backbone, batch)
        return self.head(states[torch.arange(len(states)), torch.from_numpy(batch.cls_positions)].float())


class SnippetSequence(nn.Module):
    """A two-layer BiLSTM over frozen snippet vectors. Each input is an example's CLS states, in order."""

    def __init__(self, head: SnippetHead, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.summarise = head.summarise.requires_grad_(False)
        self.lstm = nn.LSTM(width, hidden, num_layers=2, dropout=dropout, bidirectional=True)
        self.predict = predictor(2 * hidden, dropout, head.outputs)

    def forward(self, examples: Sequence[Floats]) -> Tensor:
        vectors = self.summarise(_together(examples, self)).split([len(example) for example in examples])
        return self.predict(final_states(self.lstm, list(vectors)))


class SnippetMean(nn.Module):
    """The ablation: the mean of the snippets' probabilities, as a logit."""

    def __init__(self, head: SnippetHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, examples: Sequence[Floats]) -> Tensor:
        logits = self.head(_together(examples, self)).double()
        return torch.stack(list(map(mean_probability, logits.split([len(example) for example in examples]))))


def _together(examples: Sequence[Floats], model: nn.Module) -> Tensor:
    return torch.from_numpy(np.concatenate(examples)).to(device_of(model))
