"""Fit each method, and score with what it learned. The study and `predict` score through the same function."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import torch
from torch import nn

from longnote.encoders.segments import Segmenter
from longnote.models.classifiers import Parameters
from longnote.models.outcome import baselines
from longnote.models.outcome.binary import Binary, Task, probabilities
from longnote.models.outcome.saved import Learned
from longnote.models.outcome.snippets import SnippetClassifier, SnippetHead, SnippetMean, SnippetSequence
from longnote.models.outcome.words import WordNetwork, learn_vocabulary, numbered
from longnote.models.settings import TrainingSettings
from longnote.models.training import Hooks
from longnote.schema import Scores
from longnote.tasks.outcome.settings import MethodSettings, SnippetMethod, WordMethod

WORD_METHODS, SNIPPET_METHODS = get_args(WordMethod), get_args(SnippetMethod)
MEAN = "clinical_xlnet_mean"
# The validation AUROC by epoch.
Curve = list[float]

_DOCUMENTS_AT_ONCE = 256


def is_trained(method: str) -> bool:
    """Whether its last stage is a network, and so runs on Ray Train."""
    return method != MEAN and method in (*WORD_METHODS, *SNIPPET_METHODS)


def tune_on_snippets(
    segmenter: Segmenter,
    texts: Sequence[str],
    task: Task,
    settings: MethodSettings,
    hooks: Hooks,
    device: Any,
) -> tuple[SnippetClassifier, Curve]:
    """Pre-finetuning: every snippet takes its example's label."""
    snippets, owners = [], []
    for start in range(0, len(texts), _DOCUMENTS_AT_ONCE):
        cut = segmenter(texts[start : start + _DOCUMENTS_AT_ONCE])
        for example, own in enumerate(np.split(cut.sequence, cut.starts[1:]), start):
            for index in own[settings.kept(settings.max_snippets)]:
                snippets.append(cut.distinct[index])
                owners.append(example)
    torch.manual_seed(task.seed)
    model = SnippetClassifier(segmenter.recipe.checkpoint.load_model(), segmenter.tokenizer, settings.dropout)
    training = _training(
        settings, settings.snippet_epochs, settings.snippet_batch_size, settings.snippet_learning_rate
    )
    return model, Binary(snippets, np.array(owners), task, training, settings.piece_size).fit(
        model.to(device), hooks
    )


def fit_baseline(method: str, inputs: Sequence[Any], task: Task, parameters: Parameters) -> Learned:
    fit = baselines.fit_tfidf if method == "tfidf" else baselines.fit_boosted
    return fit([inputs[i] for i in task.train], task.labels[task.train], parameters, task.seed)


def fit_words(
    method: str, texts: Sequence[str], task: Task, settings: MethodSettings, hooks: Hooks, device: Any
) -> tuple[Learned, Curve]:
    vocabulary = learn_vocabulary(texts[i] for i in task.train)
    torch.manual_seed(task.seed)
    model, documents = _word_network(method, vocabulary, texts, settings)
    training = _training(settings, settings.epochs, settings.word_batch_size, settings.word_learning_rate)
    curve = Binary(documents, np.arange(len(texts)), task, training, training.batch_size).fit(
        model.to(device), hooks
    )
    return Learned.of(model, vocabulary=vocabulary), curve


def fit_sequence(
    head: Learned, states: Sequence[Any], task: Task, settings: MethodSettings, hooks: Hooks, device: Any
) -> tuple[Learned, Curve]:
    tuned = SnippetHead(states[0].shape[1], settings.dropout)
    head.load_into(tuned)
    torch.manual_seed(task.seed)
    model = _sequence_network(tuned, states[0].shape[1], settings)
    training = _training(settings, settings.epochs, settings.batch_size, settings.learning_rate)
    curve = Binary(states, np.arange(len(states)), task, training, training.batch_size).fit(
        model.to(device), hooks
    )
    return Learned.of(model), curve


def score(
    method: str, learned: Learned, inputs: Sequence[Any], settings: MethodSettings, device: Any = "cpu"
) -> Scores:
    """`inputs` are texts, pooled vectors for xgboost, or each example's CLS states for a snippet method."""
    if method == "tfidf":
        return baselines.score_tfidf(learned, inputs)
    if method == "xgboost":
        return baselines.score_boosted(learned, inputs)
    if method in WORD_METHODS:
        model, documents = _word_network(method, learned.parts["vocabulary"], inputs, settings)
        learned.load_into(model)
        return probabilities(model.to(device), documents, settings.word_batch_size)
    width = inputs[0].shape[1]
    head = SnippetHead(width, settings.dropout)
    model = SnippetMean(head) if method == MEAN else _sequence_network(head, width, settings)
    learned.load_into(head if method == MEAN else model)
    return probabilities(model.to(device), inputs, settings.batch_size)


def _word_network(
    method: str, vocabulary: list[str], texts: Sequence[str], settings: MethodSettings
) -> tuple[nn.Module, Sequence[Any]]:
    return (
        WordNetwork(method, len(vocabulary), settings.word_width, settings.dropout),
        numbered(texts, vocabulary, settings.language, settings.kept(settings.max_words)),
    )


def _sequence_network(head: SnippetHead, width: int, settings: MethodSettings) -> nn.Module:
    return SnippetSequence(head, width, settings.lstm_width or width, settings.dropout)


def _training(
    settings: MethodSettings, epochs: int, batch_size: int, learning_rate: float
) -> TrainingSettings:
    return TrainingSettings.model_construct(
        epochs=epochs, patience=settings.patience, batch_size=batch_size, learning_rate=learning_rate
    )
