"""Linear layers with 8-bit products, for `PackedBert`.

No scale depends on other tokens and nothing is padded, so a vector does not depend on its batch.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from longnote.encoders.calibration import LEVELS, Scaling
from longnote.encoders.inference.attention import gains_by_bf16
from longnote.encoders.inference.packed import Linear, PackedBert, Step
from longnote.encoders.inference.products import integer_product, weight_steps

# Adding this to a float32 rounds it to a whole number, and leaves that in its lowest bits.
_ROUNDER = 2**23
_BYTES_OF_A_RANGE = 8  # a token's step and its lowest value, which follow its levels


def int8_bert(model: Any, scalings: Mapping[str, Scaling]) -> PackedBert:
    """A BERT encoder whose calibrated linear layers run in int8."""

    def linear(name: str, weight: Tensor, bias: Tensor, gelu: bool) -> Step:
        if (scaling := scalings.get(name)) is None:
            return Linear(name, weight, bias, gelu)
        if scaling.zeros is None:
            return _RangeByToken(weight, bias, scaling)
        # Attention takes the type of its input, and a layer that stays in float needs float32 from it.
        in_bf16 = name.endswith("project") and name.replace("project", "mix") in scalings and gains_by_bf16()
        return _FixedRange(weight, bias, scaling, gelu, torch.bfloat16 if in_bf16 else torch.float32)

    return PackedBert(model, linear)


class _FixedRange:
    """For the output of a layer norm, whose range varies little. One kernel then does all that follows."""

    def __init__(
        self, weight: Tensor, bias: Tensor, scaling: Scaling, gelu: bool, dtype: torch.dtype
    ) -> None:
        rounded, steps, bias = _rounded(weight, bias, scaling)
        zeros = torch.tensor(scaling.zeros)
        self.factors = torch.tensor(1 / scaling.smoothing)
        self.offsets = zeros + _ROUNDER
        bias = bias - rounded @ zeros * steps
        self.product = integer_product(rounded.to(torch.int8), steps, bias, gelu, dtype)

    def __call__(self, states: Tensor, room: Tensor) -> Tensor:
        levels = torch.addcmul(self.offsets, states, self.factors, out=room[: states.numel()].view_as(states))
        levels.clamp_(_ROUNDER, _ROUNDER + LEVELS)
        return self.product(levels.view(torch.int32).to(torch.uint8))


class _RangeByToken:
    """For the output of attention or of GELU, where a rare token may be far larger. Nothing is clipped."""

    def __init__(self, weight: Tensor, bias: Tensor, scaling: Scaling) -> None:
        rounded, steps, self.bias = _rounded(weight, bias, scaling)
        self.factors = torch.tensor(1 / scaling.smoothing)
        self.sums = rounded.sum(1) * steps
        padded = functional.pad(rounded.to(torch.int8), (0, _BYTES_OF_A_RANGE))
        self.product = integer_product(padded, steps, torch.zeros_like(steps))

    def __call__(self, states: Tensor, room: Tensor) -> Tensor:
        # This is made for tables of embeddings, but finds each row's range and rounds it in one pass.
        levels = torch.ops.quantized.embedding_bag_byte_prepack(states.float().mul_(self.factors))
        ranges = levels[:, -_BYTES_OF_A_RANGE:].contiguous().view(torch.float32)
        result = self.product(levels)
        torch.addcmul(self.bias, result, ranges[:, :1], out=result)
        return result.addcmul_(self.sums, ranges[:, 1:])


def _rounded(weight: Tensor, bias: Tensor, scaling: Scaling) -> tuple[Tensor, Tensor, Tensor]:
    """Whole-numbered weights, their steps, and a bias that makes up for the rounding on the mean input."""
    smoothing, mean = torch.tensor(scaling.smoothing), torch.tensor(scaling.mean)
    smooth = weight * smoothing
    steps = weight_steps(smooth)
    rounded = smooth.div_(steps[:, None]).round_()
    return rounded, steps, bias + weight @ mean - rounded @ (mean / smoothing) * steps
