"""A short fine-tuning in fp32, which workers can import."""

from unittest.mock import patch

import numpy as np
import torch

from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.models.native import NativeRecipe
from longnote.tasks.adapt.contrastive.objective import Pairs
from longnote.tasks.adapt.contrastive.worker import fine_tune, load_encoder
from longnote.tasks.adapt.settings import ContrastiveSettings

without_bf16 = patch("torch.cpu.get_capabilities", dict)


def random_pairs(count, seed):
    rng = np.random.default_rng(seed)
    passages = [tuple(rng.integers(8, 90, rng.integers(4, 12)).tolist()) for _ in range(2 * count)]
    return Pairs(passages, np.arange(count).repeat(2))


def encoder_of(folder):
    start = Checkpoint.resolve(folder)
    return load_encoder(start, NativeRecipe.of(start), torch.device("cpu"))


@without_bf16
def fine_tuned(hooks, folder, **options):
    settings = ContrastiveSettings(**{"steps": 2, "batch_size": 5} | options)
    model = encoder_of(folder)

    def batches(first):
        return (random_pairs(settings.batch_size, step) for step in range(first, settings.steps))

    curve, _ = fine_tune(model, batches, random_pairs(20, 99), settings, 0, hooks)
    gradients = {name: weights.grad for name, weights in model.named_parameters() if weights.grad is not None}
    return {
        "weights": model.state_dict(),
        "gradients": gradients,
        "curve": [point["loss"] for point in curve],
    }
