"""What an outcome method has learned, and the folder in which it is saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import nn

from longnote.io.models import ModelFiles
from longnote.io.storage import Location
from longnote.schema import Scores

# Earlier formats lack only keys that have defaults: 1 has no kind or covariates, and 2 no slope or `rare_share`.
FORMAT = 3
CARD = "model.json"
_FILES = ModelFiles(CARD, FORMAT)


@dataclass(frozen=True)
class FittedWeights:
    """What a method has learned, as arrays and JSON values."""

    arrays: Mapping[str, NDArray[Any]]
    parts: Mapping[str, Any] = field(default_factory=dict)  # each a JSON file: a vocabulary, or trees
    # These two are not saved with the model.
    curve: Sequence[float] = ()  # the validation metric by epoch
    held_out: Scores | None = None  # out-of-fold outputs for the training and validation examples, or NaN

    @classmethod
    def of(cls, network: nn.Module, curve: Sequence[float] = (), **parts: Any) -> Self:
        return cls(
            {name: weights.cpu().numpy() for name, weights in network.state_dict().items()}, parts, curve
        )

    def including(self, name: str, inner: Self | None) -> Self:
        """These weights, with another model's inside them under a name."""
        if inner is None:
            return self
        arrays, parts = ({f"{name}-{key}": own[key] for key in own} for own in (inner.arrays, inner.parts))
        return replace(self, arrays={**self.arrays, **arrays}, parts={**self.parts, **parts})

    def without(self, name: str) -> tuple[Self, Self | None]:
        """The reverse of `including`."""
        prefix, both = f"{name}-", (self.arrays, self.parts)
        outer = [{key: own[key] for key in own if not key.startswith(prefix)} for own in both]
        inner = [
            {key.removeprefix(prefix): own[key] for key in own if key.startswith(prefix)} for own in both
        ]
        return type(self)(outer[0], outer[1]), type(self)(inner[0], inner[1]) if inner[0] else None

    def load_into(self, network: nn.Module) -> None:
        network.load_state_dict({name: torch.tensor(array) for name, array in self.arrays.items()})


@dataclass(frozen=True)
class SavedModel:
    """The folder of one fitted outcome model."""

    folder: Location

    @property
    def is_whole(self) -> bool:
        return _FILES.is_in(self.folder)

    @cached_property
    def card(self) -> dict[str, Any]:
        """What was fitted, and with which settings."""
        return _FILES.read_card(self.folder)

    def write(self, card: dict[str, Any], learned: FittedWeights) -> None:
        _FILES.save(self.folder, card, learned.arrays, learned.parts)

    def learned(self) -> FittedWeights:
        content = _FILES.load(self.folder)
        return FittedWeights(content.arrays, content.parts)
