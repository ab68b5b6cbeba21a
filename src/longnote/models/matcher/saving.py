"""A matcher as a folder of JSON and safetensors. Loading one runs no code."""

import hashlib
from dataclasses import fields
from typing import Any

import numpy as np
import safetensors.numpy

from longnote.errors import InputError
from longnote.models.matcher.evidence import LEXICAL
from longnote.models.matcher.fusion import Fusion
from longnote.models.matcher.lexical import Rarity
from longnote.models.matcher.matcher import Matcher
from longnote.models.matcher.semantic import Basis
from longnote.storage import Location

# Raise it when the terms, the features or the arrays change.
FORMAT = 1

_HEADER, _ARRAYS = "matcher.json", "matcher.safetensors"


def save_matcher(matcher: Matcher, encoding: dict[str, Any], folder: Location) -> None:
    """`encoding` describes the vectors that it was fitted on."""
    parts: dict[str, Any] = {"basis": matcher.basis}
    parts |= {f"rarity.{kind}": rarity for kind, rarity in matcher.rarity.items()}
    parts |= {f"fusion.{fold}": fusion for fold, fusion in enumerate(matcher.fusions)}
    arrays = {f"{part}.{name}": value for part, held in parts.items() for name, value in vars(held).items()}
    arrays |= {name: getattr(matcher, name) for name in ("metrics", "variances", "swaps", "typical")}
    content = safetensors.numpy.save({name: np.asarray(value, order="C") for name, value in arrays.items()})
    (folder / _ARRAYS).write_bytes(content)
    digest = hashlib.sha256(content).hexdigest()
    (folder / _HEADER).write_json({"format": FORMAT, "sha256": digest, "encoding": encoding})


def load_matcher(folder: Location) -> tuple[Matcher, dict[str, Any]]:
    if not (folder / _HEADER).exists():
        raise InputError(
            f"There is no matcher in {folder}. Give --fitted the audit/model folder of an audit."
        )
    damaged = InputError(
        f"The matcher in {folder} is damaged or incomplete. Copy it again, or fit a new one."
    )
    try:
        header = (folder / _HEADER).read_json()
        if header["format"] != FORMAT:
            raise InputError(
                f"The matcher in {folder} has format {header['format']}, and this longnote reads format {FORMAT}. "
                "Upgrade longnote, or fit a new one by leaving out --fitted."
            )
        content, digest, encoding = (folder / _ARRAYS).read_bytes(), header["sha256"], header["encoding"]
    except (ValueError, KeyError, TypeError, FileNotFoundError):
        raise damaged from None
    if hashlib.sha256(content).hexdigest() != digest:
        raise damaged
    arrays = safetensors.numpy.load(content)

    def part(kind: Any, prefix: str) -> Any:
        values = [arrays[f"{prefix}.{field.name}"] for field in fields(kind)]
        return kind(*(value if value.ndim else value.item() for value in values))

    return Matcher(
        part(Basis, "basis"),
        arrays["metrics"],
        arrays["variances"],
        {kind: part(Rarity, f"rarity.{kind}") for kind in LEXICAL},
        tuple(part(Fusion, f"fusion.{fold}") for fold in range(len(arrays["metrics"]))),
        arrays["swaps"],
        arrays["typical"],
    ), encoding
