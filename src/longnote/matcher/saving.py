"""A matcher as named arrays, and back."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from longnote.errors import InputError
from longnote.io.models import ModelFiles, damaged
from longnote.io.storage import Location
from longnote.matcher.evidence.features import FEATURES
from longnote.matcher.model import MatcherModel
from longnote.matcher.scoring.scorer import CONTRASTS, Scorer, scenarios
from longnote.matcher.vectors.lexical import DocumentFrequency, PeerFrequency
from longnote.matcher.vectors.prepared import LEXICAL
from longnote.matcher.vectors.semantic import Basis
from longnote.text.tokenisers import WITH_DECIMALS

# Raise it when the terms, the arrays or the meaning of a feature change.
FORMAT = 3

_FILES = ModelFiles("matcher.json", FORMAT, "matcher.safetensors")
_STORED_AS = {"documents": "holders", "weakest_candidates": "weakest_rivals"}  # the names of format 1

# The features of a matcher whose card lists none. Format 1 has the first of them.
_UNLISTED_FEATURES = (
    *(
        similarity + summary
        for summary in ("", "/damped", "/best")
        for similarity in ("meaning", "words", "phrases", "abbreviations", "layout")
    ),
    *("sex", "age", "side", "hubness", "words/cosine", "phrases/cosine", "side/conflict", "peers", "copy"),
)


def save_matcher(model: MatcherModel, encoding: dict[str, Any], folder: Location) -> None:
    """Write a fitted model to a folder. `encoding` describes the vectors and the peers that it was fitted on."""
    components: dict[str, Any] = {"basis": model.basis}
    components |= {f"rarity.{kind}": frequencies for kind, frequencies in model.frequencies.items()}
    components |= {f"peers.{kind}": frequencies for kind, frequencies in model.among_peers.items()}
    components |= {f"fusion.{fold}": scorer for fold, scorer in enumerate(model.scorers)}
    arrays = {
        _array_name(prefix, field.name): getattr(component, field.name)
        for prefix, component in components.items()
        for field in fields(component)
    }
    arrays |= {name: getattr(model, name) for name in ("metrics", "variances", "typical", "mate_log_odds")}
    arrays |= {f"swaps.{kind}": rows for kind, rows in model.swaps.items()}
    _FILES.save(folder, {"features": FEATURES, "tokeniser": model.tokeniser, "encoding": encoding}, arrays)


def load_matcher(folder: Location) -> tuple[MatcherModel, dict[str, Any]]:
    """Read a saved model and the description of its encoder."""
    if not _FILES.is_in(folder):
        raise InputError(
            f"There is no matcher in {folder}. Give --fitted the audit/model folder of an audit."
        )
    card, arrays, _ = _FILES.load(folder)
    if not {"sha256", "encoding"} <= card.keys():
        raise damaged(folder)
    if card["format"] == 1:
        arrays |= _upgraded(arrays)
    features = card.get("features", _UNLISTED_FEATURES[: len(arrays["typical"])])
    if not set(features) <= set(FEATURES):
        raise InputError(f"The matcher in {folder} has features that this longnote lacks. Upgrade longnote.")
    model = _from_arrays(arrays, card.get("tokeniser", WITH_DECIMALS))
    return _with_all_features(model, features), card["encoding"]


def _array_name(prefix: str, field: str) -> str:
    return f"{prefix}.{_STORED_AS.get(field, field)}"


def _from_arrays(arrays: dict[str, np.ndarray], tokeniser: str) -> MatcherModel:
    def component(cls: Any, prefix: str) -> Any:
        values = [arrays[_array_name(prefix, field.name)] for field in fields(cls)]
        return cls(*(value if value.ndim else value.item() for value in values))

    among_peers = [kind for kind in LEXICAL if f"peers.{kind}.keys" in arrays]
    return MatcherModel(
        basis=component(Basis, "basis"),
        metrics=arrays["metrics"],
        variances=arrays["variances"],
        frequencies={kind: component(DocumentFrequency, f"rarity.{kind}") for kind in LEXICAL},
        among_peers={kind: component(PeerFrequency, f"peers.{kind}") for kind in among_peers},
        tokeniser=tokeniser,
        scorers=tuple(component(Scorer, f"fusion.{fold}") for fold in range(len(arrays["metrics"]))),
        swaps={kind: arrays[f"swaps.{kind}"] for kind in ("random", "similar") if f"swaps.{kind}" in arrays},
        typical=arrays["typical"],
        mate_log_odds=arrays["mate_log_odds"].item(),
    )


def _with_all_features(model: MatcherModel, saved: Sequence[str]) -> MatcherModel:
    """Put weights for the `saved` features in the order of `FEATURES`. One that was added since gets none."""
    placement = np.equal.outer(saved, FEATURES)
    scorers = tuple(scorer.with_features_placed(placement) for scorer in model.scorers)
    return replace(model, scorers=scorers, typical=model.typical @ placement)


def _upgraded(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Format 1 had one scenario, and weighed the filed chart and one contrast. What it lacks gets no weight."""
    features = len(arrays["typical"])
    cases = len(scenarios(False))
    changed = {
        "swaps.random": np.column_stack([arrays["swaps"], np.zeros(len(arrays["swaps"]))]),
        "mate_log_odds": np.array(-np.inf),
    }
    for fold in range(len(arrays["metrics"])):
        filing = np.zeros((cases, 2 * features + CONTRASTS + 1))
        filing[0, [*range(features + 1), -1]] = arrays[f"fusion.{fold}.filing"]
        changed[f"fusion.{fold}.filing"] = filing
        changed[f"fusion.{fold}.shares"] = np.eye(cases)[0]
    return changed
