"""The forward pass: segments in, and three vectors ("views") of each out: token mean, token max and CLS."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from longnote.encoders.batching import Batch, Segment, Template, batch_size
from longnote.encoders.packed import PackedBert, can_pack
from longnote.encoders.tensors import mean_and_max, to_device
from longnote.errors import InputError
from longnote.schema import SEGMENT_VIEWS, Floats, Indices

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

# A CPU is fastest while a batch's activations stay in its cache; a GPU needs large batches.
_CPU_ACTIVATIONS, _CPU_BUDGETS, _GPU_BUDGET = 2048 * 768, (2048, 8192), 65_536

# From a batch to the last layer's states at its real tokens, end to end: (tokens, width).
States = Callable[[Batch], Tensor]


def token_states(model: Any, batch: Batch, global_attention: bool = False) -> Tensor:
    """The last layer's states of any Hugging Face encoder, (segments, longest, width)."""
    arrays = {"input_ids": batch.ids, "attention_mask": batch.mask.astype(np.int64)}
    if batch.types is not None:
        arrays["token_type_ids"] = batch.types
    if global_attention:
        is_cls = np.arange(batch.ids.shape[1]) == batch.cls_positions[:, None]
        arrays["global_attention_mask"] = is_cls.astype(np.int64)
    inputs = {name: to_device(array, model.device) for name, array in arrays.items()}
    options = {"use_mems": False} if model.config.model_type == "xlnet" else {}
    return model(**inputs, **options)[0]


def _without_padding(model: Any, global_attention: bool, batch: Batch) -> Tensor:
    real = to_device(np.flatnonzero(batch.mask), model.device)
    return token_states(model, batch, global_attention).flatten(0, 1).index_select(0, real)


def views_of(states: Tensor, batch: Batch) -> Tensor:
    """The token mean, token max and CLS state of each segment, (segments, 3, width), in float32."""
    first = batch.lengths.cumsum() - batch.lengths
    starts, cls = (to_device(rows, states.device) for rows in (first, first + batch.cls_positions))
    states, every = states.float(), torch.arange(len(states), device=states.device)
    return torch.stack([*mean_and_max(states, every, starts), states.index_select(0, cls)], dim=1)


def pool_notes(views: Tensor, sequence: Indices, starts: Indices) -> Floats:
    """The mean and max of each view over a note's segments, (notes, 6, width). Only this leaves a GPU."""
    rows = views.flatten(1).double()  # a note may have a hundred thousand segments to sum
    pooled = mean_and_max(rows, to_device(sequence, views.device), to_device(starts, views.device))
    return torch.cat(pooled, 1).float().unflatten(1, (-1, views.shape[2])).cpu().numpy()


def check_finite(views: Tensor) -> None:
    """Refuse vectors that hold NaN or infinity."""
    if not views.sum().isfinite():
        raise InputError(
            "The model gave values that are not finite. In fp16 that is overflow: use --precision bf16 "
            "or fp32. Otherwise its weights are damaged."
        )


class SegmentEncoder:
    """Runs a model over segments of token ids, in batches that shrink if a GPU runs out of memory."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        *,
        global_attention: bool = False,
        token_budget: int | None = None,
        states: States | None = None,
    ) -> None:
        """`states` runs in the model's place."""
        self.template = Template.of(tokenizer)
        self.width: int = model.config.hidden_size
        self.device: torch.device = model.device
        on_cpu = int(np.clip(_CPU_ACTIVATIONS // self.width, *_CPU_BUDGETS))
        self.token_budget = token_budget or (on_cpu if self.device.type == "cpu" else _GPU_BUDGET)
        self.states: States = states or (
            PackedBert(model)
            if can_pack(model, self.template)
            else partial(_without_padding, model, global_attention)
        )

    def __call__(self, segments: Sequence[Segment]) -> Floats:
        """Encode segments into their views, (segments, 3, width), in the order given."""
        check_finite(views := self.launch(segments))
        return views.cpu().numpy()

    @torch.inference_mode()
    def launch(self, segments: Sequence[Segment]) -> Tensor:
        """Encode segments, and leave their views unchecked on the device.

        A GPU runs one batch while the host builds the next.
        """
        lengths = self.template.lengths(segments)
        order = np.argsort(-lengths, kind="stable")
        lengths, rows = lengths[order], to_device(order, self.device)
        views = torch.empty(len(segments), len(SEGMENT_VIEWS), self.width, device=self.device)
        done = 0
        while done < len(segments):
            size = batch_size(lengths[done:], self.token_budget)
            batch = self.template.batch([segments[i] for i in order[done : done + size].tolist()])
            try:
                views.index_copy_(0, rows[done : done + size], views_of(self.states(batch), batch))
                done += size
            except torch.OutOfMemoryError:
                if size == 1:
                    raise InputError(
                        f"A single segment of {lengths[done]} tokens does not fit in the GPU's memory. "
                        "Lower --window or --workers-per-gpu, or choose a smaller --model."
                    ) from None
                self.token_budget = batch.ids.size // 2
        return views
