"""A few steps of each trainer, in the precision that it chooses on this device."""

import math
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook
from transformers import BertForMaskedLM, XLNetLMHeadModel

from longnote.encoders.inference.forward import views_of
from longnote.encoders.inputs.batching import Template
from longnote.encoders.models.loading import load_model
from longnote.tasks.adapt.contrastive.objective import Pairs, PassageEncoder
from longnote.tasks.adapt.contrastive.worker import fine_tune
from longnote.tasks.identify.networks.hierarchy import Hierarchy
from longnote.tasks.identify.networks.objective import Matching
from longnote.tasks.outcome.methods import words as word_methods
from longnote.tasks.outcome.methods.objective import OutcomeObjective
from longnote.tasks.outcome.methods.snippet_networks import SnippetClassifier
from longnote.tasks.outcome.splits import LabelledSplit
from longnote.tasks.pretrain.loop import held_out_examples, pretrain_model
from longnote.tasks.pretrain.objectives import MaskedModel, PermutationModel
from longnote.training.loop import Hooks, train
from on_gpu.machine import prepare
from on_gpu.models import (
    config_of,
    folder_of,
    random_segments,
    random_tokens,
    tokenizer_of,
    window_of,
)
from on_gpu.sections import Bench, CheckFailed

_STEPS = 6
_BATCH = 16
_HELD_OUT = 8
_EXAMPLES = _STEPS * _BATCH + _HELD_OUT
# In place of the trainers' settings, which need pydantic.
_SETTINGS = SimpleNamespace(
    steps=_STEPS,
    checkpoint_steps=_STEPS,
    warmup_steps=0,
    epochs=1,
    patience=1,
    batch_size=_BATCH,
    piece_size=8,
    learning_rate=1e-4,
    word_learning_rate=3e-3,
    temperature=0.05,
    seed=0,
    dropout=0.1,
    chart_notes=50,
    han_width=256,
    htn_layers=2,
)


def pretrain(bench: Bench, name: str) -> Iterator[tuple]:
    prepare(bench)
    kind, objective = (
        (XLNetLMHeadModel, PermutationModel) if name == "xlnet" else (BertForMaskedLM, MaskedModel)
    )
    torch.manual_seed(0)
    model = objective(kind(config_of(bench, name)), tokenizer_of(bench)).to(bench.device)
    sequences = random_tokens(bench, _lengths(bench, name))
    held_out = held_out_examples(model, sequences[:_HELD_OUT])
    batches = [sequences[start : start + _BATCH] for start in range(_HELD_OUT, _EXAMPLES, _BATCH)]

    def fit() -> list[float]:
        curve = pretrain_model(model, lambda done: batches[done:], held_out, _SETTINGS, Hooks())
        return [point["perplexity"] for point in curve]

    first, last = yield from _watched(bench, model, fit, "held-out perplexity", is_mixed=True)
    if last >= first:
        raise CheckFailed("The perplexity did not fall, though some words are far commoner than others.")


def adapt(bench: Bench, name: str) -> Iterator[tuple]:
    """In several pieces a step, so that gradients are cached. The first view is the token mean."""
    prepare(bench)
    backbone = load_model(folder_of(bench, name), torch.float32)
    model = PassageEncoder(backbone, Template.of(tokenizer_of(bench)), views_of).to(bench.device)
    size = 2 * _BATCH
    passages = random_segments(bench, np.full((_STEPS + 1) * size, min(window_of(bench, name), 64)))
    spare, *batches = (
        Pairs(passages[start : start + size], np.arange(size) // 2) for start in range(0, len(passages), size)
    )

    def fit() -> list[float]:
        curve, _ = fine_tune(model, lambda done: batches[done:], spare, _SETTINGS, 0, Hooks())
        return [point["loss"] for point in curve]

    yield from _watched(bench, model, fit, "held-out loss", is_mixed=True)


def snippets(bench: Bench, name: str) -> Iterator[tuple]:
    prepare(bench)
    backbone = load_model(folder_of(bench, name), torch.float32)
    model = SnippetClassifier(backbone, tokenizer_of(bench), _SETTINGS.dropout, 1).to(bench.device)
    yield from _on_an_outcome(bench, model, random_segments(bench, _lengths(bench, name)), is_mixed=True)


def words(bench: Bench, name: str) -> Iterator[tuple]:
    prepare(bench)
    method = getattr(word_methods, name.upper())
    width = 8 if bench.is_tiny else 128
    model = word_methods.WordNetwork(method, len(tokenizer_of(bench)), width, _SETTINGS.dropout, 1)
    documents = [np.array_split(ids, 8) for ids in random_tokens(bench, _lengths(bench, "bert"))]
    yield from _on_an_outcome(bench, model.to(bench.device), documents, is_mixed=False)


def hierarchy(bench: Bench, name: str) -> Iterator[tuple]:
    prepare(bench)
    charts = np.arange(4 * _EXAMPLES).reshape(_EXAMPLES, 4)
    sentences = _RandomSentences(charts.size, 8 if bench.is_tiny else 768)
    model = Hierarchy(name, "att", sentences, sentences.width, _SETTINGS).to(bench.device)
    objective = Matching(charts[_HELD_OUT:], charts[:_HELD_OUT], _BATCH)
    optimiser = torch.optim.AdamW(model.parameters(), _SETTINGS.learning_rate)

    def fit() -> list[float]:
        return train(model, optimiser, objective, _SETTINGS, 0, Hooks(), first_kept=1)

    yield from _watched(bench, model, fit, "held-out loss", is_mixed=False)


class _RandomSentences(nn.Module):
    """In place of the store: each note has up to eight sentence vectors."""

    def __init__(self, notes: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("vectors", torch.randn(notes, 8, width))

    def forward(self, notes: np.ndarray) -> list[torch.Tensor]:
        return [self.vectors[note, : note % 8 + 1] for note in notes.tolist()]


def _lengths(bench: Bench, name: str) -> np.ndarray:
    window = window_of(bench, name)
    return np.random.default_rng(0).integers(window // 2, window, _EXAMPLES, endpoint=True)


def _on_an_outcome(bench: Bench, model: nn.Module, inputs: list, is_mixed: bool) -> Iterator[tuple]:
    examples = np.arange(_EXAMPLES)
    split = LabelledSplit(examples % 2.0, examples[_HELD_OUT:], examples[:_HELD_OUT], examples[:0], seed=0)
    objective = OutcomeObjective(inputs, examples, split, _SETTINGS, _SETTINGS.piece_size)
    yield from _watched(bench, model, lambda: objective.fit(model, Hooks()), "held-out AUROC", is_mixed)


def _watched(bench: Bench, model: nn.Module, fit: Callable[[], list[float]], measure: str, is_mixed: bool):
    """Train, yield the figures, refuse a training that went wrong, and return its curve."""
    before = [weights.detach().clone() for weights in model.parameters()]
    precisions = set()
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            layer.register_forward_hook(lambda layer, inputs, output: precisions.add(str(output.dtype)))
    times = []

    def after_step(*_) -> None:
        if not bench.is_tiny:
            torch.cuda.synchronize()
        times.append(time.perf_counter())

    with register_optimizer_step_post_hook(after_step):
        curve = fit()
    after = list(model.parameters())
    changed = sum(not torch.equal(old, new) for old, new in zip(before, after, strict=True))
    yield measure, curve
    yield "steps", len(times)
    yield "precisions of its products", sorted(precisions)
    yield "share of the tensors that changed", changed / len(before)
    if len(times) > 1:
        yield "seconds a step", float(np.median(np.diff(times)))
    if not bench.is_tiny:
        yield "peak GB", torch.cuda.max_memory_allocated() / 1e9
    if not all(map(math.isfinite, curve)) or not all(weights.isfinite().all() for weights in after):
        raise CheckFailed("Training gave values that are not finite.")
    if changed < len(before) / 2:
        raise CheckFailed("Most weights did not change.")
    if is_mixed and not bench.is_tiny and precisions == {"torch.float32"}:
        raise CheckFailed("It did not train in mixed precision.")
    return curve
