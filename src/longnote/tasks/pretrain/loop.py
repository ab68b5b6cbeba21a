"""The pretraining loop. Batches, checkpoints and parallelism are the caller's, so it needs no Ray."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from longnote.schema import Indices
from longnote.tasks.pretrain.objectives import LanguageModel, MaskedText
from longnote.tasks.pretrain.settings import PretrainingSettings
from longnote.training.loop import Hooks
from longnote.training.steps import (
    device_of,
    mixed_precision,
    own_pieces,
    rank_and_workers,
    summed_over_workers,
)
from longnote.training.stepwise import Curve, Schedule, train_stepwise

# From a step, to the global batch of that step and of each later one.
Batches = Callable[[int], Iterable[Sequence[Indices]]]


def pretrain_model(
    model: LanguageModel,
    batches: Batches,
    held_out: Sequence[MaskedText],
    settings: PretrainingSettings,
    hooks: Hooks,
) -> Curve:
    """Train the model, and return its held-out perplexity at the start, at each checkpoint and at the end."""

    def losses(
        parallel: nn.Module, sequences: Sequence[Indices], rng: np.random.Generator
    ) -> Iterator[Tensor]:
        examples = [model.mask(tokens, rng) for tokens in sequences]
        return _losses(parallel.train(), examples, settings.piece_size)

    def measure() -> dict[str, float]:
        return {"perplexity": perplexity(model, held_out, settings.piece_size)}

    optimiser = torch.optim.AdamW(model.parameters(), settings.learning_rate)
    schedule = Schedule(settings.steps, settings.warmup_steps, settings.checkpoint_steps, settings.seed)
    return train_stepwise(model, optimiser, schedule, batches, losses, measure, hooks)


def held_out_examples(model: LanguageModel, sequences: Iterable[Indices]) -> list[MaskedText]:
    """Choose the targets of the held-out sequences, the same ones every time."""
    rng = np.random.default_rng(0)
    return [model.mask(tokens, rng, is_held_out=True) for tokens in sequences]


@torch.no_grad()
def perplexity(model: LanguageModel, examples: Sequence[MaskedText], piece_size: int) -> float:
    """The model's perplexity on the examples' targets. Every worker must call this."""
    loss = torch.stack(list(_losses(model.eval(), examples, piece_size))).sum()
    return float((summed_over_workers(loss) / rank_and_workers()[1]).double().exp())


def unigram_perplexity(counts: Indices, examples: Sequence[MaskedText]) -> float:
    """The targets' perplexity under the training tokens' frequencies, with add-one smoothing."""
    answers = np.concatenate([example.answers for example in examples])
    return math.exp(-np.log((counts[answers] + 1) / (counts + 1).sum()).mean())


def _losses(model: nn.Module, examples: Sequence[MaskedText], piece_size: int) -> Iterator[Tensor]:
    targets = sum(len(example.targets) for example in examples)
    for rows, factor in own_pieces(model, len(examples), piece_size):
        piece = [examples[row] for row in rows]
        with mixed_precision(device_of(model)):
            logits = model(piece)
        answers = torch.from_numpy(np.concatenate([example.answers for example in piece])).to(logits.device)
        yield functional.cross_entropy(logits.float(), answers, reduction="sum") * factor / targets
