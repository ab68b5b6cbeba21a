"""A matcher as a folder of JSON and safetensors. Loading one runs no code."""

import hashlib
from dataclasses import fields
from typing import Any

import numpy as np
import safetensors.numpy

from longnote.errors import InputError, check_format
from longnote.io.storage import Location
from longnote.matcher.evidence import LEXICAL
from longnote.matcher.fusion import Fusion
from longnote.matcher.lexical import DocumentFrequency
from longnote.matcher.model import MatcherModel
from longnote.matcher.semantic import Basis

# Raise it when the terms, the features or the arrays change.
FORMAT = 1

_HEADER, _ARRAYS = "matcher.json", "matcher.safetensors"
_STORED_AS = {"documents": "holders", "weakest_candidates": "weakest_rivals"}  # the names of format 1


def save_matcher(matcher: MatcherModel, encoding: dict[str, Any], folder: Location) -> None:
    """Write a fitted model to a folder. `encoding` describes the vectors that it was fitted on."""
    parts: dict[str, Any] = {"basis": matcher.basis}
    parts |= {f"rarity.{kind}": frequencies for kind, frequencies in matcher.frequencies.items()}
    parts |= {f"fusion.{fold}": fusion for fold, fusion in enumerate(matcher.fusions)}
    arrays = {
        f"{part}.{_STORED_AS.get(name, name)}": value
        for part, held in parts.items()
        for name, value in vars(held).items()
    }
    arrays |= {name: getattr(matcher, name) for name in ("metrics", "variances", "swaps", "typical")}
    content = safetensors.numpy.save({name: np.asarray(value, order="C") for name, value in arrays.items()})
    (folder / _ARRAYS).write_bytes(content)
    digest = hashlib.sha256(content).hexdigest()
    (folder / _HEADER).write_json({"format": FORMAT, "sha256": digest, "encoding": encoding})


def load_matcher(folder: Location) -> tuple[MatcherModel, dict[str, Any]]:
    """Read a saved model and the description of its encoder, and refuse a damaged one."""
    if not (folder / _HEADER).exists():
        raise InputError(
            f"There is no matcher in {folder}. Give --fitted the audit/model folder of an audit."
        )
    damaged = InputError(
        f"The matcher in {folder} is damaged or incomplete. Copy it again, or fit a new one."
    )
    try:
        header = (folder / _HEADER).read_json()
        check_format(f"The matcher in {folder}", header["format"], FORMAT)
        content, digest, encoding = (folder / _ARRAYS).read_bytes(), header["sha256"], header["encoding"]
    except (ValueError, KeyError, TypeError, FileNotFoundError):
        raise damaged from None
    if hashlib.sha256(content).hexdigest() != digest:
        raise damaged
    arrays = safetensors.numpy.load(content)

    def part(kind: Any, prefix: str) -> Any:
        values = [arrays[f"{prefix}.{_STORED_AS.get(field.name, field.name)}"] for field in fields(kind)]
        return kind(*(value if value.ndim else value.item() for value in values))

    return MatcherModel(
        part(Basis, "basis"),
        arrays["metrics"],
        arrays["variances"],
        {kind: part(DocumentFrequency, f"rarity.{kind}") for kind in LEXICAL},
        tuple(part(Fusion, f"fusion.{fold}") for fold in range(len(arrays["metrics"]))),
        arrays["swaps"],
        arrays["typical"],
    ), encoding
