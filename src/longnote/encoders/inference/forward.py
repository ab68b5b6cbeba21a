"""The forward pass: segments in, and three vectors ("views") of each out: token mean, token max and CLS."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from longnote.encoders.inference.packed import PackedBert, can_pack
from longnote.encoders.inference.tensors import mean_and_max, to_device
from longnote.encoders.inputs.batching import Batch, Segment, Template, batch_size
from longnote.errors import InputError
from longnote.schema import SEGMENT_VIEWS, Floats, Indices

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

# A CPU is fastest while a batch's activations stay in its cache; a GPU needs large batches.
_CPU_ACTIVATIONS, _CPU_BUDGETS, _GPU_BUDGET = 2048 * 768, (2048, 8192), 65_536
_TOLERANCES = {torch.float32: 1e-3, torch.float16: 0.02, torch.bfloat16: 0.1}  # what rounding may explain

# From a batch to the last layer's states at its real tokens, end to end: (tokens, width).
States = Callable[[Batch], Tensor]


class Head(Protocol):
    """From a batch's token states to the views of each segment, which have this `shape`."""

    shape: tuple[int, int]

    def __call__(self, states: Tensor, batch: Batch) -> Tensor: ...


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
    options |= {"use_cache": False} if getattr(model.config, "use_cache", False) else {}
    return model(**inputs, **options)[0]


def plain_states(model: Any, global_attention: bool, batch: Batch) -> Tensor:
    """The states of the real tokens, end to end, from the model's own forward pass."""
    real = to_device(np.flatnonzero(batch.mask), model.device)
    return token_states(model, batch, global_attention).flatten(0, 1).index_select(0, real)


@torch.inference_mode()
def _relative_error(fast: States, plain: States, model: Any, template: Template) -> float:
    """The largest of any of a few segments, which are of like and unlike lengths."""
    longest = model.config.max_position_embeddings - 8
    # Beyond the usual special tokens. A GPU also gets a segment longer than its kernel's blocks.
    lengths = np.minimum([200 if model.device.type == "cuda" else 11, 6, 6, 1], max(longest, 1))
    rng = np.random.default_rng(0)
    batch = template.batch(
        [tuple(rng.integers(5, model.config.vocab_size, size).tolist()) for size in lengths]
    )
    found, expected = (run(batch).float().split(batch.lengths.tolist()) for run in (fast, plain))
    return float(torch.stack([(a - b).norm() / b.norm() for a, b in zip(found, expected, strict=True)]).max())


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
        head: Head | None = None,
    ) -> None:
        """`states` runs in the model's place, and a `head` gives its one view in place of the three."""
        self.template = Template.of(tokenizer)
        self.read_out = head or views_of
        width = model.config.get_text_config().hidden_size
        # The shape of one segment's views.
        self.shape = head.shape if head else (len(SEGMENT_VIEWS), width)
        self.device: torch.device = model.device
        on_cpu = int(np.clip(_CPU_ACTIVATIONS // width, *_CPU_BUDGETS))
        self.token_budget = token_budget or (on_cpu if self.device.type == "cpu" else _GPU_BUDGET)
        self.states: States = states or partial(plain_states, model, global_attention)
        self.fallback = ""  # why the fast path is not in use, if it should have been
        if states is None and can_pack(model, self.template):
            self._try_packing(model)

    def _try_packing(self, model: Any) -> None:
        """Take the fast path only if it gives what the model's own forward pass does, on this very device."""
        try:
            packed = PackedBert(model)
            error = (
                0.0
                if self.device.type == "meta"
                else _relative_error(packed, self.states, model, self.template)
            )
        except Exception as failure:  # it has seen no note
            fault = f"failed ({type(failure).__name__}: {str(failure).partition(chr(10))[0]})"
        else:
            if error <= _TOLERANCES[model.dtype]:
                self.states = packed
                return
            fault = f"differs from the model's own forward pass by {error:.2%}"
        self.fallback = (
            f"The fast path {fault}, so the plain one is used. It is slower, and its vectors are right."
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
        views = torch.empty(len(segments), *self.shape, device=self.device)
        done = 0
        while done < len(segments):
            size = batch_size(lengths[done:], self.token_budget)
            batch = self.template.batch([segments[i] for i in order[done : done + size].tolist()])
            try:
                views.index_copy_(0, rows[done : done + size], self.read_out(self.states(batch), batch))
                done += size
            except torch.OutOfMemoryError:
                if size == 1:
                    raise InputError(
                        f"A single segment of {lengths[done]} tokens does not fit in the GPU's memory. "
                        "Lower --window or --workers-per-gpu, or choose a smaller --model."
                    ) from None
                self.token_budget = batch.ids.size // 2
        return views
