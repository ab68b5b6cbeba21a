"""What int8 learns from a sample of text: how to scale the input of each linear layer.

A few of BERT's channels are far larger than the rest, and one scale for them all would round the rest away.
So each channel is divided by a factor, and the weights that read it are multiplied by the same.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import safetensors.numpy

from longnote.schema import Floats

LEVELS = 255

# AVX2 adds two neighbouring products in 16 bits. With this bound on a pair of weights it cannot overflow, so
# every CPU computes the same sums. Rounding may add one.
_LARGEST_PAIR = 127


@dataclass(frozen=True)
class Scaling:
    """How the input of one linear layer is scaled before it is rounded to 8 bits."""

    smoothing: Floats  # (inputs,)
    mean: Floats  # (inputs,), after smoothing
    zero_point: np.ndarray[tuple[()], np.dtype[np.uint8]]  # the level that stands for 0


@dataclass(frozen=True)
class Calibration:
    """The int8 scalings of a model's layers, and how close to fp32 they keep its vectors."""

    scalings: dict[str, Scaling]  # by layer. One that is absent stays in float
    cosine: float = np.nan  # the least to fp32, over a sample that the scalings did not see
    centred_cosine: float = np.nan  # the mean, once fp32's mean is taken from both. NaN for one vector

    def describe(self) -> dict[str, float | None]:
        centred = None if np.isnan(self.centred_cosine) else self.centred_cosine
        return {"cosine": self.cosine, "centred_cosine": centred, "layers": len(self.scalings)}

    def to_bytes(self) -> bytes:
        arrays = {
            f"{layer}/{name}": array
            for layer, scaling in self.scalings.items()
            for name, array in vars(scaling).items()
        }
        return safetensors.numpy.save(arrays | {"cosines": np.array([self.cosine, self.centred_cosine])})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self | None:
        """Read what `to_bytes` wrote. None if the content is damaged."""
        try:
            arrays: dict[str, Any] = safetensors.numpy.load(content)
        except safetensors.SafetensorError:
            return None
        cosines = arrays.pop("cosines").tolist()
        layers = {name.partition("/")[0] for name in arrays}
        return cls(
            {layer: Scaling(*(arrays[f"{layer}/{f.name}"] for f in fields(Scaling))) for layer in layers},
            *cosines,
        )


def weight_steps(weight: Floats) -> Floats:
    """The quantisation step for each row of a weight matrix. Of a pair, only weights of one sign add up."""
    padded = np.pad(weight, [(0, 0), (0, weight.shape[1] % 2)])
    largest = np.maximum(np.abs(padded[:, ::2] + padded[:, 1::2]).max(axis=1), np.abs(weight).max(axis=1))
    return np.maximum(largest, np.float32(1e-12)) / _LARGEST_PAIR
