"""What a Ray Train worker does to fine-tune an embedding model."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from longnote.encoders.inference.tensors import keep_freed_memory
from longnote.encoders.inputs.batching import Template
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.models.head import NativeHead
from longnote.encoders.models.native import NativeRecipe
from longnote.engine.feeding import Feed
from longnote.engine.trainer import checkpointing, worker_device
from longnote.io.storage import Location
from longnote.tasks.adapt.contrastive.metric import Metric
from longnote.tasks.adapt.contrastive.objective import ContrastiveLoss, Pairs, PassageEncoder, encode
from longnote.tasks.adapt.contrastive.pairing import pairs_in
from longnote.tasks.adapt.settings import ContrastiveSettings
from longnote.training.loop import Hooks
from longnote.training.progress import PROGRESS, record_progress, recording_progress
from longnote.training.provenance import save_encoder
from longnote.training.steps import device_of, rank_and_workers
from longnote.training.stepwise import Curve, Schedule, train_stepwise

_WARMUP_SHARE = 0.1
_WATCHED_PASSAGES = 256
_SHORTEST_SHARE = 0.2


@dataclass(frozen=True)
class FineTuning:
    """The work for Ray Train: train from the last checkpoint, learn the metric, and save the model."""

    start: Checkpoint
    recipe: NativeRecipe
    training: Feed
    for_metric: Pairs
    settings: ContrastiveSettings
    seed: int
    patients_seen: set[str]
    folder: Location

    def __call__(self) -> None:
        keep_freed_memory()
        hooks = checkpointing("adapting")
        file = self.folder / PROGRESS
        facts = {"resumed_at_step": hooks.resume_from["curve"][-1]["step"] if hooks.resume_from else 0}
        model = load_encoder(self.start, self.recipe, worker_device())
        hooks = recording_progress(hooks, file, facts)
        curve, metric = fine_tune(model, self._batches, self.for_metric, self.settings, self.seed, hooks)
        record_progress(file, facts | {"curve": curve})
        if rank_and_workers()[0] == 0:
            metric.save_after(self.recipe, self.start, self.folder / "model")
            save_encoder(model.model, self.start.load_tokenizer(), self.patients_seen, self.folder / "model")

    def _batches(self, first: int) -> Iterator[Pairs]:
        return map(
            pairs_in, self.training.batches(first, self.settings.steps, self.settings.batch_size, self.seed)
        )


def load_encoder(start: Checkpoint, recipe: NativeRecipe, device: torch.device) -> PassageEncoder:
    """A model under its recipe. A recipe that cuts its vectors short does so after the metric, and not here."""
    tokenizer = start.load_tokenizer()
    head = NativeHead(replace(recipe, width=sys.maxsize), tokenizer, device)
    model = start.load_model().to(device)
    if device.type == "cpu":
        model.set_attn_implementation("eager")  # in bf16, the fused kernel's gradients double a step's time
    return PassageEncoder(model, Template.of(tokenizer), head)


def fine_tune(
    model: PassageEncoder,
    batches: Callable[[int], Iterable[Pairs]],
    for_metric: Pairs,
    settings: ContrastiveSettings,
    seed: int,
    hooks: Hooks,
) -> tuple[Curve, Metric]:
    """Train the model, and return its loss along the way and its metric, both from the pairs `for_metric`."""
    # Of many lengths, so that the metric learns to overlook length, and a short query finds a long note.
    shares = np.random.default_rng(seed).uniform(_SHORTEST_SHARE, 1, len(for_metric.passages))
    varied = [
        passage[: math.ceil(len(passage) * share)]
        for passage, share in zip(for_metric.passages, shares, strict=True)
    ]

    def fitted_metric() -> Metric:
        return Metric.fit(encode(model, varied, settings.piece_size).cpu().numpy())

    first = fitted_metric()
    projection = torch.from_numpy(first.projection).to(device_of(model))
    loss = ContrastiveLoss(projection, settings.temperature, settings.piece_size)
    watched = Pairs(for_metric.passages[:_WATCHED_PASSAGES], for_metric.patients[:_WATCHED_PASSAGES])

    def measure() -> dict[str, float]:
        return {"loss": float(loss(encode(model, watched.passages, settings.piece_size), watched))}

    words = model.model.get_input_embeddings().weight
    layers = [weights for weights in model.parameters() if weights is not words]
    groups: list[dict[str, Any]] = [
        {"params": layers},
        {"params": [words], "lr": settings.word_learning_rate},
    ]
    optimiser = torch.optim.AdamW(groups, settings.learning_rate, weight_decay=0, fused=True)
    schedule = Schedule(settings.steps, int(settings.steps * _WARMUP_SHARE), settings.checkpoint_steps, seed)
    curve = train_stepwise(
        model,
        optimiser,
        schedule,
        batches,
        lambda parallel, pairs, _: loss.pieces(parallel, pairs),
        measure,
        hooks,
    )
    return curve, fitted_metric() if settings.steps else first
