"""A matcher as a folder of JSON and safetensors. Loading one runs no code."""

import hashlib
from dataclasses import fields
from typing import Any

import numpy as np
import safetensors.numpy

from longnote.errors import InputError, check_format
from longnote.io.storage import Location
from longnote.matcher.evidence.comparer import FEATURES
from longnote.matcher.model import MatcherModel
from longnote.matcher.scoring.scorer import INPUTS, Scorer, scenarios
from longnote.matcher.vectors.lexical import DocumentFrequency, PeerFrequency
from longnote.matcher.vectors.prepared import LEXICAL
from longnote.matcher.vectors.semantic import Basis

# Raise it when the terms, the features or the arrays change.
FORMAT = 2

_HEADER, _ARRAYS = "matcher.json", "matcher.safetensors"
_STORED_AS = {"documents": "holders", "weakest_candidates": "weakest_rivals"}  # the names of format 1


def save_matcher(matcher: MatcherModel, encoding: dict[str, Any], folder: Location) -> None:
    """Write a fitted model to a folder. `encoding` describes the vectors and the peers that it was fitted on."""
    parts: dict[str, Any] = {"basis": matcher.basis}
    parts |= {f"rarity.{kind}": frequencies for kind, frequencies in matcher.frequencies.items()}
    parts |= {f"peers.{kind}": frequencies for kind, frequencies in matcher.among_peers.items()}
    parts |= {f"fusion.{fold}": scorer for fold, scorer in enumerate(matcher.scorers)}
    arrays = {
        f"{part}.{_STORED_AS.get(name, name)}": value
        for part, held in parts.items()
        for name, value in vars(held).items()
    }
    arrays |= {name: getattr(matcher, name) for name in ("metrics", "variances", "typical", "mate_log_odds")}
    arrays |= {f"swaps.{kind}": rows for kind, rows in matcher.swaps.items()}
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
        if header["format"] != 1:
            check_format(f"The matcher in {folder}", header["format"], FORMAT)
        content, digest, encoding = (folder / _ARRAYS).read_bytes(), header["sha256"], header["encoding"]
    except (ValueError, KeyError, TypeError, FileNotFoundError):
        raise damaged from None
    if hashlib.sha256(content).hexdigest() != digest:
        raise damaged
    arrays = safetensors.numpy.load(content)
    if header["format"] == 1:
        arrays |= _upgraded(arrays)

    def part(kind: Any, prefix: str) -> Any:
        values = [arrays[f"{prefix}.{_STORED_AS.get(field.name, field.name)}"] for field in fields(kind)]
        return kind(*(value if value.ndim else value.item() for value in values))

    return MatcherModel(
        part(Basis, "basis"),
        arrays["metrics"],
        arrays["variances"],
        {kind: part(DocumentFrequency, f"rarity.{kind}") for kind in LEXICAL},
        {kind: part(PeerFrequency, f"peers.{kind}") for kind in LEXICAL if f"peers.{kind}.keys" in arrays},
        tuple(part(Scorer, f"fusion.{fold}") for fold in range(len(arrays["metrics"]))),
        {kind: arrays[f"swaps.{kind}"] for kind in ("random", "similar") if f"swaps.{kind}" in arrays},
        arrays["typical"],
        arrays["mate_log_odds"].item(),
    ), encoding


def _upgraded(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Format 1 had the first of today's features, and one scenario. What it lacks gets no weight."""
    known, cases = len(arrays["typical"]), len(scenarios(False))
    added = 0, len(FEATURES) - known
    swaps = np.column_stack([arrays["swaps"], np.zeros(len(arrays["swaps"]))])
    changed = {
        "typical": np.pad(arrays["typical"], added),
        "swaps.random": swaps,
        "mate_log_odds": np.array(-np.inf),
    }
    for fusion in (f"fusion.{fold}" for fold in range(len(arrays["metrics"]))):
        filing = np.zeros((cases, INPUTS))
        filing[0, [*range(known), len(FEATURES), -1]] = arrays[f"{fusion}.filing"]
        ranking, shares = np.pad(arrays[f"{fusion}.ranking"], added), np.eye(cases)[0]
        changed |= {f"{fusion}.ranking": ranking, f"{fusion}.filing": filing, f"{fusion}.shares": shares}
    return changed
