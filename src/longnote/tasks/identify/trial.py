"""One cell of the sweep: fit a classifier on one seed's training pairs, and score the other pairs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics.pairwise import cosine_similarity

from longnote.schema import Indices, Scores
from longnote.studies.trial import BaseTrial
from longnote.tasks.identify.features import PairVectors
from longnote.tasks.identify.fusion import fit_fusion
from longnote.tasks.identify.pairs import Pairs
from longnote.training.classifiers import Boost, Parameters, boost_here, fit_classifier
from longnote.training.kernels import KernelMachine

# From the examples that give the histories, and those that give the targets, to scores.
Scorer = Callable[[Indices, Indices], Scores]

NO_FEATURES = "none"  # what the cosine baseline has
MATCHER_FEATURES = "matcher"  # and what fusion has

_PAIRS_AT_ONCE = 2048


@dataclass(frozen=True)
class System:
    """A way to turn a chart into a vector: an encoder, its model and a pooling."""

    encoder: str
    model: str
    pooling: str


@dataclass(frozen=True)
class Trial(BaseTrial):
    """One fit of a classifier on one system's pair features, under one seed."""

    system: System
    features: str
    classifier: str
    seed: int
    parameters: Parameters = field(default_factory=dict, hash=False)
    is_search: bool = False  # a candidate of a hyperparameter search, which never sees a test pair

    @property
    def labels(self) -> dict[str, str | int]:
        return vars(self.system) | {
            "features": self.features,
            "classifier": self.classifier,
            "seed": self.seed,
        }

    @property
    def final(self) -> Self:
        return replace(self, is_search=False)


def run_trial(
    trial: Trial, pairs: Pairs, vectors: PairVectors, rank: bool, boost: Boost = boost_here
) -> pd.DataFrame:
    """Fit the trial's classifier, and score the validation and test pairs.

    The table has `score`, `predicted` and, for true test pairs, `ranked_first`.
    """
    score, threshold = _fit(trial, pairs, vectors, boost)
    tables = []
    for split in [
        name for name in ["validation"] + ([] if trial.is_search else ["test"]) if name in pairs.splits
    ]:
        histories, targets, _ = pairs.labelled(split)
        table = pairs.table(split).assign(score=score(histories, targets))
        table["predicted"] = (table["score"] > threshold).astype(int)
        table["ranked_first"] = pd.Series(pd.NA, table.index, "boolean")
        if rank and split == "test":
            table.loc[table["label"] == 1, "ranked_first"] = ranks_first(score, pairs, vectors)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def ranks_first(score: Scorer, pairs: Pairs, vectors: PairVectors) -> NDArray[np.bool_]:
    """Whether each test target scores its own history above that of every other test patient. A tie is a miss.

    Scoring all pairs is quadratic. Trying the likeliest others first, and dropping a target once it is
    beaten, gives the same answer for a fraction of the work.
    """
    examples = pairs.examples("test")
    charts = examples[np.unique(pairs.patient[examples], return_index=True)[1]]
    similarity = cosine_similarity(vectors.targets[examples], vectors.histories[charts])
    similarity[pairs.patient[examples, None] == pairs.patient[charts]] = -np.inf
    others = charts[np.argsort(-similarity, axis=1)[:, :-1]]
    own, unbeaten = score(examples, examples), np.ones(len(examples), bool)
    tried = 0
    while tried < others.shape[1] and unbeaten.any():
        block = others[unbeaten, tried : 2 * tried + 1]
        scores = score(block.ravel(), examples[unbeaten].repeat(block.shape[1])).reshape(block.shape)
        unbeaten[unbeaten] = scores.max(axis=1) < own[unbeaten]
        tried += block.shape[1]
    return unbeaten


def _fit(trial: Trial, pairs: Pairs, vectors: PairVectors, boost: Boost) -> tuple[Scorer, float]:
    if trial.classifier == "fusion":
        return fit_fusion(pairs, vectors.notes)
    histories, targets, labels = pairs.labelled(*vectors.fit_on)
    if trial.classifier == "cosine":
        score = _in_batches(vectors.cosine)
        return score, float(np.median(score(histories, targets)))  # half of the pairs are true
    features = vectors.features(trial.features, histories, targets)
    fitted = fit_classifier(trial.classifier, trial.parameters, features, labels, trial.seed, boost)
    if trial.features == "concat" and isinstance(fitted.score, KernelMachine):  # ranking is quadratic
        return _in_batches(
            fitted.score.side_by_side(vectors.histories, vectors.own_targets)
        ), fitted.threshold
    return _in_batches(lambda *pair: fitted.score(vectors.features(trial.features, *pair))), fitted.threshold


def _in_batches(score: Scorer) -> Scorer:
    def batched(histories: Indices, targets: Indices) -> Scores:
        batches = [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(targets), _PAIRS_AT_ONCE)]
        return np.concatenate(
            [score(histories[batch], targets[batch]) for batch in batches], dtype=np.float64
        )

    return batched
