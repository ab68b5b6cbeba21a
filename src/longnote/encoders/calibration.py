"""How int8 scales the input of each linear layer. It is measured on calibration.txt, never on a user's notes.

A few of BERT's channels are far larger than the rest, and one scale for them all would round the rest away.
So each channel is divided by a factor, and the weights that read it are multiplied by the same.
"""

from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from longnote.schema import Floats

LEVELS = 255


@dataclass(frozen=True)
class Scaling:
    """How the input of one linear layer is scaled before it is rounded to 8 bits."""

    smoothing: Floats  # (inputs,)
    mean: Floats  # (inputs,), before smoothing
    zeros: Floats | None  # (inputs,), the level that stands for 0. None if each token gets a range of its own


@dataclass(frozen=True)
class Calibration:
    """The int8 scalings of a model's layers, and how close to fp32 they keep its vectors."""

    scalings: dict[str, Scaling]  # by layer. One that is absent stays in float
    cosine: float = np.nan  # the least to fp32, over the texts that it was last tried on
    centred_cosine: float = np.nan  # the mean, once fp32's mean is taken from both. NaN for one vector

    def describe(self) -> dict[str, float | None]:
        centred = None if np.isnan(self.centred_cosine) else self.centred_cosine
        return {"cosine": self.cosine, "centred_cosine": centred, "layers": len(self.scalings)}


def calibration_notes() -> list[str]:
    """Invented notes of several kinds and languages."""
    return files(__package__).joinpath("calibration.txt").read_text("utf-8").split("\n----\n")
