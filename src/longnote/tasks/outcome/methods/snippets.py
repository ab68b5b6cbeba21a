"""The Clinical XLNet paper's methods: pre-finetune a language model on snippets, then read their sequence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from longnote.encoders.catalog import BERT, XLNET
from longnote.encoders.segments import Segmenter
from longnote.schema import Scores
from longnote.tasks.outcome.methods.base import Method, Training
from longnote.tasks.outcome.methods.binary import BinaryObjective, LabelledSplit, probabilities
from longnote.tasks.outcome.methods.snippet_networks import (
    SnippetClassifier,
    SnippetHead,
    SnippetMean,
    SnippetSequence,
)
from longnote.tasks.outcome.saved import FittedWeights
from longnote.tasks.outcome.settings import TUNING, MethodSettings, SequenceSettings
from longnote.training.loop import Hooks

_DOCUMENTS_AT_ONCE = 256


def tune_on_snippets(
    segmenter: Segmenter,
    texts: Sequence[str],
    split: LabelledSplit,
    settings: MethodSettings,
    hooks: Hooks,
    device: Any,
) -> tuple[SnippetClassifier, list[float]]:
    """Pre-finetune a language model on single snippets, each with its example's label."""
    snippets, owners = [], []
    for start in range(0, len(texts), _DOCUMENTS_AT_ONCE):
        cut = segmenter(texts[start : start + _DOCUMENTS_AT_ONCE])
        for example, own in enumerate(np.split(cut.sequence, cut.starts[1:]), start):
            for index in own[settings.kept(settings.max_snippets)]:
                snippets.append(cut.distinct[index])
                owners.append(example)
    torch.manual_seed(split.seed)
    model = SnippetClassifier(segmenter.recipe.checkpoint.load_model(), segmenter.tokenizer, settings.dropout)
    training = settings.schedule(
        settings.snippet_epochs, settings.snippet_batch_size, settings.snippet_learning_rate
    )
    return model, BinaryObjective(snippets, np.array(owners), split, training, settings.piece_size).fit(
        model.to(device), hooks
    )


@dataclass(frozen=True)
class SnippetMethod(Method):
    """The method that trains a BiLSTM over the snippet vectors of a pre-finetuned language model."""

    general_model: str | None = None
    pretrained_by: str | None = None

    reads = "snippets"
    input_settings = frozenset({"clean_text", "keep", "max_snippets", "snippet_tokens"})
    hyperparameters = frozenset({*TUNING, *SequenceSettings.model_fields})
    is_network = True

    def default_model(self, settings: MethodSettings) -> str | None:
        return self.general_model

    def fit(self, training: Training) -> FittedWeights:
        settings, width = training.settings, training.inputs[0].shape[1]
        assert training.head is not None
        training.head.load_into(head := SnippetHead(width, settings.dropout))
        torch.manual_seed(training.split.seed)
        network = SnippetSequence(head, width, settings.lstm_width or width, settings.dropout)
        curve = training.fit_network(network, training.inputs, settings.batch_size, settings.learning_rate)
        return FittedWeights.of(network, curve)

    def score(
        self, learned: FittedWeights, inputs: Sequence[Any], settings: MethodSettings, device: Any = "cpu"
    ) -> Scores:
        width, dropout = inputs[0].shape[1], settings.dropout
        network = SnippetSequence(SnippetHead(width, dropout), width, settings.lstm_width or width, dropout)
        learned.load_into(network)
        return probabilities(network.to(device), inputs, settings.batch_size)


class MeanOfSnippets(SnippetMethod):
    """The paper's ablation: the mean of the snippets' probabilities, with nothing more to train."""

    hyperparameters = frozenset(TUNING)
    is_network = False
    ablation_of = "clinical_xlnet"

    def fit(self, training: Training) -> FittedWeights:
        assert training.head is not None
        return training.head

    def score(
        self, learned: FittedWeights, inputs: Sequence[Any], settings: MethodSettings, device: Any = "cpu"
    ) -> Scores:
        learned.load_into(head := SnippetHead(inputs[0].shape[1], settings.dropout))
        return probabilities(SnippetMean(head).to(device), inputs, settings.batch_size)


GENERAL_BERT, GENERAL_XLNET = SnippetMethod(BERT), SnippetMethod(XLNET)
CLINICAL_BERT, CLINICAL_XLNET = (
    SnippetMethod(pretrained_by="masked"),
    SnippetMethod(pretrained_by="permutation"),
)
CLINICAL_XLNET_MEAN = MeanOfSnippets(pretrained_by="permutation")
