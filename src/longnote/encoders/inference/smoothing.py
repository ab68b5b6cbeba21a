"""Measure, on a sample of text, the scaling that each linear layer needs in int8."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from longnote.encoders.calibration import LEVELS, Scaling
from longnote.encoders.inference.packed import Linear, PackedBert
from longnote.encoders.inputs.batching import Batch


@torch.inference_mode()
def observe(model: Any, batch: Batch) -> dict[str, Scaling]:
    """Run a batch to learn each linear layer's scaling. The layers that rounding hurts most come first."""
    observers: list[_Observer] = []

    def observer(name: str, weight: Tensor, bias: Tensor) -> Linear:
        observers.append(_Observer(name, weight, bias))
        return observers[-1]

    PackedBert(model, observer)(batch)
    return {each.name: each.scaling for each in sorted(observers, key=lambda each: -each.noise)}


class _Observer(Linear):
    scaling: Scaling
    noise: float  # what rounding the input adds to the output, against the output's variance

    def __init__(self, name: str, weight: Tensor, bias: Tensor) -> None:
        super().__init__(name, weight, bias)
        self.reach = weight.norm(dim=0)

    def __call__(self, states: Tensor, room: Tensor, gelu: bool = False) -> Tensor:
        smoothing = (_floored(states.abs().amax(0)) / _floored(self.reach)).sqrt()
        smooth = states / smoothing
        zero_point, step_squared = _best_zero_point(smooth, range(1, LEVELS))
        self.scaling = Scaling(smoothing.numpy(), smooth.mean(0).numpy(), np.array(zero_point, np.uint8))
        output = super().__call__(states, room)
        rounding = step_squared / 12 * (self.reach * smoothing).square().sum()
        self.noise = float(rounding / output.var(0, correction=0).sum().clamp(min=1e-12))
        return torch.nn.functional.gelu(output) if gelu else output


def _floored(sizes: Tensor) -> Tensor:
    """A channel that the sample left quiet may not stay so, and must not be blown up."""
    return sizes.clamp(min=max(float(sizes.median()) / 2, 1e-6))


def _best_zero_point(states: Tensor, candidates: Iterable[int]) -> tuple[int, float]:
    """The one under which tokens get the finest steps, and their mean squared step."""
    lowest, highest = states.aminmax(dim=1)
    squares = {
        z: float(torch.maximum(highest / (LEVELS - z), -lowest / z).square().mean()) for z in candidates
    }
    return min(squares.items(), key=lambda pair: pair[1])
