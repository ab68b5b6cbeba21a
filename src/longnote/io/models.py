"""A fitted model on disk: arrays as safetensors, and a JSON card that is written last. Loading one runs no code."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

from longnote.errors import InputError, check_format
from longnote.io.storage import Location


class ModelContent(NamedTuple):
    card: dict[str, Any]
    arrays: dict[str, NDArray[Any]]
    parts: dict[str, Any]


@dataclass(frozen=True)
class ModelFiles:
    """The files in which one kind of model is saved. The card's name tells the kinds apart."""

    card: str
    version: int  # of the content. Earlier ones are read too
    arrays: str = "weights.safetensors"

    def is_in(self, folder: Location) -> bool:
        """Whether a model was saved here to the end."""
        return (folder / self.card).exists()

    def save(
        self,
        folder: Location,
        card: Mapping[str, Any],
        arrays: Mapping[str, ArrayLike] | None = None,
        parts: Mapping[str, Any] | None = None,
    ) -> None:
        """Write a model. `parts` are JSON values too large for the card, such as a vocabulary, and get a file each."""
        header: dict[str, Any] = {"format": self.version}
        if arrays is not None:
            content = safetensors.numpy.save({name: np.asarray(arrays[name], order="C") for name in arrays})
            (folder / self.arrays).write_bytes(content)
            header["sha256"] = hashlib.sha256(content).hexdigest()
        if parts is not None:
            for name, part in parts.items():
                (folder / f"{name}.json").write_json(part)
            header["parts"] = list(parts)
        (folder / self.card).write_json({**header, **card})

    def read_card(self, folder: Location) -> dict[str, Any]:
        """Read the card alone, and refuse one that is damaged or of a later version."""
        try:
            card: dict[str, Any] = (folder / self.card).read_json()
            version = card["format"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise damaged(folder) from None
        if version not in range(1, self.version):
            check_format(f"The model {folder}", version, self.version)
        return card

    def load(self, folder: Location) -> ModelContent:
        """Read all that `save` wrote, and refuse a folder that is damaged."""
        card = self.read_card(folder)
        try:
            content = (folder / self.arrays).read_bytes()
            arrays = safetensors.numpy.load(content)
            parts = {name: (folder / f"{name}.json").read_json() for name in card.get("parts", [])}
        except (FileNotFoundError, ValueError, safetensors.SafetensorError):
            raise damaged(folder) from None
        # Early outcome models have no checksum.
        if card.get("sha256") not in (None, hashlib.sha256(content).hexdigest()):
            raise damaged(folder)
        return ModelContent(card, arrays, parts)


def damaged(folder: Location) -> InputError:
    return InputError(f"The model {folder} is incomplete or damaged. Copy its whole folder again.")
