"""A fitted outcome model on disk: safetensors and JSON, with `model.json` written last."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray
from torch import nn

from longnote.errors import InputError, check_format
from longnote.io.storage import Location

FORMAT = 1
CARD = "model.json"
_WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class FittedWeights:
    """What a method has learned, as arrays and JSON values."""

    arrays: Mapping[str, NDArray[Any]]
    parts: Mapping[str, Any] = field(default_factory=dict)  # each a JSON file: a vocabulary, or trees
    curve: Sequence[float] = ()  # the validation AUROC by epoch, which is not saved with the model

    @classmethod
    def of(cls, network: nn.Module, curve: Sequence[float] = (), **parts: Any) -> Self:
        return cls(
            {name: weights.cpu().numpy() for name, weights in network.state_dict().items()}, parts, curve
        )

    def load_into(self, network: nn.Module) -> None:
        network.load_state_dict({name: torch.tensor(array) for name, array in self.arrays.items()})


@dataclass(frozen=True)
class SavedModel:
    """The folder of one fitted outcome model."""

    folder: Location

    @property
    def is_whole(self) -> bool:
        return (self.folder / CARD).exists()

    def write(self, card: dict[str, Any], learned: FittedWeights) -> None:
        """Save the weights, and last the card, which marks the folder as whole."""
        arrays = {name: np.ascontiguousarray(array) for name, array in learned.arrays.items()}
        (self.folder / _WEIGHTS).write_bytes(safetensors.numpy.save(arrays))
        for name, part in learned.parts.items():
            (self.folder / f"{name}.json").write_json(part)
        (self.folder / CARD).write_json({"format": FORMAT, "parts": list(learned.parts), **card})

    @cached_property
    def card(self) -> dict[str, Any]:
        """The content of `model.json`, which says what was fitted and with which settings."""
        try:
            card: dict[str, Any] = (self.folder / CARD).read_json()
        except ValueError:
            raise self._damaged() from None
        check_format(f"The model {self.folder}", card.get("format"), FORMAT)
        return card

    def learned(self) -> FittedWeights:
        """Load the weights, and refuse a folder that is damaged."""
        try:
            parts = {name: (self.folder / f"{name}.json").read_json() for name in self.card["parts"]}
            return FittedWeights(safetensors.numpy.load((self.folder / _WEIGHTS).read_bytes()), parts)
        except (FileNotFoundError, ValueError, safetensors.SafetensorError):
            raise self._damaged() from None

    def _damaged(self) -> InputError:
        return InputError(f"The model {self.folder} is incomplete or damaged. Copy its whole folder again.")
