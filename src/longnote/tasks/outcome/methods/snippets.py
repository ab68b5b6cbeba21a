"""The Clinical XLNet paper's methods: pre-finetune a language model on snippets, then read their sequence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from longnote.encoders.catalog import BERT, XLNET
from longnote.encoders.segments import Segmenter
from longnote.schema import Scores
from longnote.tasks.outcome.method_settings import TUNING, MethodSettings, SequenceSettings
from longnote.tasks.outcome.methods.base import Method, Training
from longnote.tasks.outcome.methods.objective import OutcomeObjective, network_outputs
from longnote.tasks.outcome.methods.recurrent import outputs_of
from longnote.tasks.outcome.methods.snippet_networks import (
    SnippetClassifier,
    SnippetHead,
    SnippetMean,
    SnippetSequence,
)
from longnote.tasks.outcome.saved import FittedWeights
from longnote.tasks.outcome.splits import LabelledSplit
from longnote.training.documents import pieces_of
from longnote.training.loop import Hooks


def tune_on_snippets(
    segmenter: Segmenter,
    texts: Iterable[str],
    split: LabelledSplit,
    settings: MethodSettings,
    hooks: Hooks,
    device: Any,
) -> tuple[SnippetClassifier, list[float]]:
    """Pre-finetune a language model on single snippets, each with its example's label."""
    snippets, owners = [], []
    cuts = map(segmenter, pieces_of(texts))
    each = (
        [cut.distinct[index] for index in own]
        for cut in cuts
        for own in np.split(cut.sequence, cut.starts[1:])
    )
    for example, own in enumerate(each):
        snippets += (kept := own[settings.kept(settings.max_snippets)])
        owners += [example] * len(kept)
    torch.manual_seed(split.seed)
    backbone = segmenter.recipe.checkpoint.load_model()
    model = SnippetClassifier(backbone, segmenter.tokenizer, settings.dropout, split.kind.width)
    training = settings.schedule(
        settings.snippet_epochs, settings.snippet_batch_size, settings.snippet_learning_rate
    )
    return model, OutcomeObjective(snippets, np.array(owners), split, training, settings.piece_size).fit(
        model.to(device), hooks
    )


@dataclass(frozen=True)
class SnippetMethod(Method):
    """The method that trains a BiLSTM over the snippet vectors of a pre-finetuned language model."""

    general_model: str | None = None
    pretrained_by: str | None = None

    reads = ("snippets",)
    input_settings = frozenset({"clean_text", "keep", "max_snippets", "snippet_tokens"})
    hyperparameters = frozenset({*TUNING, *SequenceSettings.model_fields})
    is_network = True

    def default_model(self, settings: MethodSettings) -> str | None:
        return self.general_model

    def fit(self, training: Training) -> FittedWeights:
        settings, width = training.settings, training.inputs[0].shape[1]
        assert training.head is not None
        training.head.load_into(head := SnippetHead(width, settings.dropout, training.split.kind.width))
        torch.manual_seed(training.split.seed)
        network = SnippetSequence(head, width, settings.lstm_width or width, settings.dropout)
        curve = training.fit_network(network, training.inputs, settings.batch_size, settings.learning_rate)
        return FittedWeights.of(network, curve)

    def score(
        self, learned: FittedWeights, inputs: Sequence[Any], settings: MethodSettings, device: Any = "cpu"
    ) -> Scores:
        width, dropout = inputs[0].shape[1], settings.dropout
        head = SnippetHead(width, dropout, outputs_of(learned))
        network = SnippetSequence(head, width, settings.lstm_width or width, dropout)
        learned.load_into(network)
        return network_outputs(network.to(device), inputs, settings.batch_size)


class MeanOfSnippets(SnippetMethod):
    """The paper's ablation: the mean of the snippets' probabilities, with nothing more to train."""

    hyperparameters = frozenset(TUNING)
    is_network = False
    is_binary_only = True
    ablation_of = "clinical_xlnet"

    def fit(self, training: Training) -> FittedWeights:
        assert training.head is not None
        return training.head

    def score(
        self, learned: FittedWeights, inputs: Sequence[Any], settings: MethodSettings, device: Any = "cpu"
    ) -> Scores:
        learned.load_into(head := SnippetHead(inputs[0].shape[1], settings.dropout))
        return network_outputs(SnippetMean(head).to(device), inputs, settings.batch_size)


GENERAL_BERT, GENERAL_XLNET = SnippetMethod(BERT), SnippetMethod(XLNET)
CLINICAL_BERT, CLINICAL_XLNET = (
    SnippetMethod(pretrained_by="masked"),
    SnippetMethod(pretrained_by="permutation"),
)
CLINICAL_XLNET_MEAN = MeanOfSnippets(pretrained_by="permutation")
