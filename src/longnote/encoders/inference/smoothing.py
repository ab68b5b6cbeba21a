"""Measure, on a sample of text, the scaling that each linear layer needs in int8."""

from typing import Any

import torch
from torch import Tensor

from longnote.encoders.calibration import LEVELS, Scaling
from longnote.encoders.inference.packed import Linear, PackedBert
from longnote.encoders.inference.products import weight_steps
from longnote.encoders.inputs.batching import Batch

_AFTER_A_NORM = ("project", "expand")

# A fixed range reaches this far beyond the sample's, and at least this many deviations from the mean.
_MARGIN, _DEVIATIONS = 1.15, 5
_BALANCES = (0.5, 1, 1.4, 2, 2.8, 4, 5.6, 8)
_ROWS_TRIED = 64


@torch.inference_mode()
def observe(model: Any, batch: Batch) -> dict[str, Scaling]:
    """Run a batch to learn each linear layer's scaling. The layers that rounding hurts most come first."""
    observers: list[_Observer] = []

    def observer(name: str, weight: Tensor, bias: Tensor, gelu: bool) -> Linear:
        observers.append(_Observer(name, weight, bias, gelu))
        return observers[-1]

    PackedBert(model, observer)(batch)
    return {each.name: each.scaling for each in sorted(observers, key=lambda each: -each.noise)}


class _Observer(Linear):
    scaling: Scaling
    noise: float  # what rounding the input adds to the output, against the output's variance

    def __init__(self, name: str, weight: Tensor, bias: Tensor, gelu: bool) -> None:
        super().__init__(name, weight, bias, gelu=False)
        self.has_gelu = gelu
        self.reach = _floored(weight.square().mean(0).sqrt())
        self.some_rows = weight[:: max(len(weight) // _ROWS_TRIED, 1)].clone()

    def __call__(self, states: Tensor, room: Tensor) -> Tensor:
        mean = states.mean(0)
        if self.name.endswith(_AFTER_A_NORM):
            steps, zeros = self._fixed_levels(states, mean)
            self.scaling = Scaling(steps.numpy(), mean.numpy(), zeros.numpy())
        else:
            smoothing = (_floored(states.abs().amax(0)) / self.reach).sqrt()
            smooth = states / smoothing
            steps = smoothing * (smooth.amax(1) - smooth.amin(1)).square().mean().sqrt() / LEVELS
            self.scaling = Scaling(smoothing.numpy(), mean.numpy(), None)
        output = super().__call__(states, room)
        variance = (output - output.mean(0)).square_().mean().clamp(min=1e-12)
        self.noise = float((steps * self.reach).square().sum() / 12 / variance)
        return torch.nn.functional.gelu(output) if self.has_gelu else output

    def _fixed_levels(self, states: Tensor, mean: Tensor) -> tuple[Tensor, Tensor]:
        """Each channel's step, and its level for 0.

        Steps wider than the range needs round the input more coarsely, but even out the weights.
        """
        centred = states - mean
        deviation = _floored(centred.square().mean(0).sqrt())
        lowest = torch.minimum(centred.amin(0) * _MARGIN, -_DEVIATIONS * deviation)
        highest = torch.maximum(centred.amax(0) * _MARGIN, _DEVIATIONS * deviation)
        needed = (highest - lowest) / LEVELS
        even = (deviation / self.reach).sqrt()
        even *= (needed / even).median()

        def noise(steps: Tensor) -> float:
            of_weights = weight_steps(self.some_rows * steps).square().mean() * (deviation / steps).square()
            return float((of_weights + (steps * self.reach).square()).sum())

        steps = min((torch.maximum(needed, even * balance) for balance in _BALANCES), key=noise)
        return steps, (LEVELS / 2 - (mean + (lowest + highest) / 2) / steps).round()


def _floored(sizes: Tensor) -> Tensor:
    """A channel that the sample left quiet may not stay so, and must not be blown up."""
    return sizes.clamp(min=max(float(sizes.median()) / 2, 1e-6))
