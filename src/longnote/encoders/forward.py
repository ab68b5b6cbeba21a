"""The forward pass: segments in, three views of each out."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from longnote.encoders.batching import Batch, Segment, Template, batch_size
from longnote.encoders.packed import PackedBert, can_pack
from longnote.errors import InputError
from longnote.schema import SEGMENT_VIEWS, Floats

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

# A CPU is fastest while a batch's activations stay in its cache; a GPU needs large batches.
TOKEN_BUDGETS = {"cpu": 1024, "cuda": 65_536}


def token_states(model: Any, batch: Batch, global_attention: bool = False) -> Tensor:
    """The last layer's states of any Hugging Face encoder, (segments, longest, width)."""
    arrays = {"input_ids": batch.ids, "attention_mask": batch.mask.astype(np.int64)}
    if batch.types is not None:
        arrays["token_type_ids"] = batch.types
    if global_attention:
        is_cls = np.arange(batch.ids.shape[1]) == batch.cls_positions[:, None]
        arrays["global_attention_mask"] = is_cls.astype(np.int64)
    inputs = {name: torch.from_numpy(array).to(model.device) for name, array in arrays.items()}
    options = {"use_mems": False} if model.config.model_type == "xlnet" else {}
    return model(**inputs, **options)[0]


def views_of(states: Tensor, batch: Batch) -> Tensor:
    """The token mean, token max and CLS state of each segment, (segments, 3, width), in float32."""
    padding = torch.from_numpy(~batch.mask).to(states.device)[..., None]
    lengths = torch.from_numpy(batch.lengths).to(states.device)[:, None]
    mean = states.masked_fill(padding, 0).sum(1, dtype=torch.float32) / lengths
    maximum = states.masked_fill(padding, -torch.inf).amax(1)
    cls = states[torch.arange(len(states)), torch.from_numpy(batch.cls_positions)]
    return torch.stack([mean, maximum.float(), cls.float()], dim=1)


class SegmentEncoder:
    def __init__(
        self, model: Any, tokenizer: Any, *, global_attention: bool = False, token_budget: int | None = None
    ) -> None:
        self.template = Template.of(tokenizer)
        self.width: int = model.config.hidden_size
        self.device: torch.device = model.device
        self.token_budget = token_budget or TOKEN_BUDGETS[self.device.type]
        self.states: Callable[[Batch], Tensor] = (
            PackedBert(model)
            if can_pack(model) and self.template.types_after is None
            else partial(token_states, model, global_attention=global_attention)
        )

    @torch.inference_mode()
    def __call__(self, segments: Sequence[Segment]) -> Floats:
        """(segments, 3, width), in the order given."""
        lengths = self.template.lengths(segments)
        order = np.argsort(-lengths, kind="stable")
        lengths = lengths[order]
        views = torch.empty(len(segments), len(SEGMENT_VIEWS), self.width, device=self.device)
        done = 0
        while done < len(segments):
            size = batch_size(lengths[done:], self.token_budget)
            batch = self.template.batch([segments[i] for i in order[done : done + size]])
            try:
                views[done : done + size] = views_of(self.states(batch), batch)
                done += size
            except torch.OutOfMemoryError:
                if size == 1:
                    raise InputError(
                        f"A single segment of {lengths[done]} tokens does not fit in the GPU's memory. "
                        "Lower --window, or choose a smaller --model."
                    ) from None
                self.token_budget = batch.ids.size // 2
        if not views.isfinite().all():
            raise InputError(
                "The model gave values that are not finite. In fp16 that is overflow: use --precision bf16 "
                "or fp32. Otherwise its weights are damaged."
            )
        return views.cpu().numpy()[np.argsort(order)]
