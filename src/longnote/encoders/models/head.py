"""Compute a model's own recipe on its token states: pooling, then any dense layers and normalising."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from longnote.encoders.inference.tensors import to_device
from longnote.encoders.inputs.batching import Batch
from longnote.encoders.models.native import Dense, NativeRecipe


class NativeHead:
    """From a batch's token states, end to end, to one vector a segment: (segments, 1, width)."""

    def __init__(self, recipe: NativeRecipe, tokenizer: Any, device: torch.device) -> None:
        self.recipe, self.shape = recipe, (1, recipe.width)
        self.finish = after_pooling(recipe, device)
        self.skipped = 0
        if recipe.prompt and not recipe.pools_prompt:
            ids = tokenizer(recipe.prompt.lower() if recipe.is_lower_case else recipe.prompt)["input_ids"]
            self.skipped = len(ids) - (ids[-1] in tokenizer.all_special_ids)

    def __call__(self, states: Tensor, batch: Batch) -> Tensor:
        skipped = np.minimum(self.skipped, batch.lengths - 1)
        sizes, first = batch.lengths - skipped, batch.lengths.cumsum() - batch.lengths
        place = np.arange(len(states)) - first.repeat(batch.lengths)
        members = np.flatnonzero(place >= skipped.repeat(batch.lengths))
        on_device, states = partial(to_device, device=states.device), states.float()

        def pooled(mode: str) -> Tensor:
            if mode in ("cls", "lasttoken"):
                return states[on_device(first + (skipped if mode == "cls" else batch.lengths - 1))]
            bags = on_device(members), states, on_device(sizes.cumsum() - sizes)
            if mode == "max":
                return functional.embedding_bag(*bags, mode="max")
            weights = place[members] + 1.0 if mode == "weightedmean" else np.ones(len(members))
            totals = np.add.reduceat(weights, sizes.cumsum() - sizes)
            weights /= (np.sqrt(totals) if mode == "mean_sqrt_len_tokens" else totals).repeat(sizes)
            return functional.embedding_bag(
                *bags, mode="sum", per_sample_weights=on_device(weights.astype(np.float32))
            )

        return self.finish(torch.cat([pooled(mode) for mode in self.recipe.poolings], dim=1))


def after_pooling(recipe: NativeRecipe, device: torch.device) -> Callable[[Tensor], Tensor]:
    """The recipe's last steps, from pooled vectors to (segments, 1, width)."""
    steps = [_dense(step, recipe, device) if step else functional.normalize for step in recipe.steps]

    def finish(vectors: Tensor) -> Tensor:
        for step in steps:
            vectors = step(vectors)
        return vectors[:, None, : recipe.width]

    return finish


def _dense(layer: Dense, recipe: NativeRecipe, device: torch.device) -> Callable[[Tensor], Tensor]:
    content = recipe.files[layer.weights]
    if layer.weights.endswith(".safetensors"):
        saved = safetensors.torch.load(content)
    else:
        saved = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    weights = {name.removeprefix("linear."): value.float().to(device) for name, value in saved.items()}
    activation = getattr(nn, layer.activation)()
    return lambda vectors: activation(functional.linear(vectors, weights["weight"], weights.get("bias")))
