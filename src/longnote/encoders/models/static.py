"""Load a static model: a tokenizer, and a table with one row for each token. A text's vector is a mean of rows."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tokenizers
import torch
import transformers
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from longnote.errors import InputError

_WEIGHTS, _TOKENIZER = "model.safetensors", "tokenizer.json"
_TABLES = ("embedding.weight", "embeddings")  # as sentence-transformers and model2vec name theirs
_ANY_LENGTH = 2**31


def holds_table(folder: Path) -> bool:
    """Whether the weights in this folder are those of a static model."""
    try:
        return not _shapes(folder).keys().isdisjoint(_TABLES)
    except (OSError, SafetensorError):
        return False


def inspect_static(folder: Path, name: str) -> dict[str, Any]:
    """Check the model, and return the facts that a `Checkpoint` holds."""
    shapes = _shapes(folder)
    rows, width = next(shapes[table] for table in _TABLES if table in shapes)
    rows = shapes.get("mapping", [rows])[0]
    try:
        fits = max(_backend(folder).get_vocab().values()) < rows
    except Exception:  # tokenizers raises no narrower class
        fits = False
    if not fits:
        raise InputError(
            f"The tokenizer of '{name}' is missing or does not fit its weights. Save both together."
        )
    return {
        "family": "static",
        "width": width,
        "vocabulary": rows,
        "token_limit": _ANY_LENGTH,
        "special_tokens": 0,
        "has_global_attention": False,
        "flops_per_token": width,
        "is_packable": False,
        "is_decoder": False,
    }


def load_static_tokenizer(folder: Path) -> Any:
    """The tokenizer, which adds no special token, behind the interface of every other model's."""
    backend = _backend(folder)
    backend.post_processor = None
    backend.no_padding()
    backend.no_truncation()
    return transformers.TokenizersBackend(tokenizer_object=backend)


@dataclass(frozen=True)
class StaticModel:
    """A static model's table, in float32."""

    table: torch.Tensor
    folder: Path
    subfolder: str  # which holds its files. Often ''

    @classmethod
    def load(cls, folder: Path, subfolder: str) -> Self:
        saved = load_file(folder / subfolder / _WEIGHTS)
        table = next(saved[name] for name in _TABLES if name in saved).float()
        if "mapping" in saved:  # model2vec may let tokens share a row, each with a weight of its own
            table = table[saved["mapping"].long()]
        if "weights" in saved:
            table = table * saved["weights"].float()[:, None]
        return cls(table, folder, subfolder)

    def save_pretrained(self, folder: str) -> None:
        """Copy the table and the tokenizer to where the model's recipe looks for them."""
        target = Path(folder, self.subfolder)
        target.mkdir(exist_ok=True)
        for name in (_WEIGHTS, _TOKENIZER):
            shutil.copyfile(self.folder / self.subfolder / name, target / name)


def _backend(folder: Path) -> Any:
    return tokenizers.Tokenizer.from_file(str(folder / _TOKENIZER))


def _shapes(folder: Path) -> dict[str, list[int]]:
    with safe_open(folder / _WEIGHTS, "pt") as file:
        return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
