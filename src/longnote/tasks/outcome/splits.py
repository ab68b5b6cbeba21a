"""Divide an outcome's examples by patient: into a fixed test set or folds, and training and validation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from longnote.corpus.splits import Holdout, shuffled, split_patients
from longnote.errors import InputError
from longnote.schema import Indices, Scores
from longnote.tasks.outcome.kinds import Binary, Outcome, OutcomeKind, Survival

EVERYONE = -1  # in place of a fold, for the model that no patient is kept from
_VALIDATION_SHARE = 1 / 9
_INNER_FOLDS = 5
_USUAL_FOLDS = 5
FEWEST_TO_TELL = 50  # with 50 positives, an AUROC's interval is still about 0.15 wide


@dataclass(frozen=True)
class LabelledSplit:
    """One outcome's labels, and the numbers of one trial's training, validation and test examples."""

    labels: Scores  # NaN where an example has none
    train: Indices
    validation: Indices
    test: Indices
    seed: int
    kind: OutcomeKind = field(default_factory=Binary)
    times: Scores | None = None  # of the event, or of the end of follow-up
    offsets: Scores | None = None  # the covariates' outputs, to which a method learns to add
    patients: Sequence[str] | None = None  # of each example, if some have several

    @cached_property
    def development(self) -> Indices:
        return np.union1d(self.train, self.validation)

    @cached_property
    def inner_folds(self) -> Indices:
        """For each training or validation example, its fold among those."""
        own, folds = self.development, np.full(len(self.labels), -1)
        patients = pd.Series(own.astype(str) if self.patients is None else np.take(self.patients, own))
        strata = self.kind.strata(pd.Series(self.labels[own]))
        folds[own] = fold_numbers(patients, strata, _INNER_FOLDS, "inner", self.seed)
        return folds

    @cached_property
    def targets(self) -> Scores:
        return self.kind.targets(self.labels)

    @cached_property
    def margins(self) -> Scores:
        """All that is added to a method's outputs before the loss."""
        margins = np.zeros((len(self.labels), self.kind.width)) if self.offsets is None else self.offsets
        return margins if self.times is None else margins + self.kind.exposure(self.times)[:, None]

    def training_on_all(self) -> Self:
        return replace(self, train=self.development)

    def loss(self, outputs: Tensor, examples: Indices) -> Tensor:
        """The loss of each of these examples, given a method's outputs for them."""
        margins, targets = (torch.from_numpy(a[examples]).to(outputs) for a in (self.margins, self.targets))
        return self.kind.loss(outputs + margins, targets)

    def mean_loss(self, outputs: Scores, examples: Indices) -> float:
        return float(self.loss(torch.from_numpy(outputs), examples).mean())

    def label_rows(self, examples: Indices) -> pd.DataFrame:
        times = {} if self.times is None else {"time": self.times[examples]}
        return pd.DataFrame({"example": examples, **self.kind.label_columns(self.labels[examples]), **times})

    def rows(self, outputs: Scores, examples: Indices) -> pd.DataFrame:
        """These examples' labels and predictions, given a method's outputs for them."""
        whole = outputs if self.offsets is None else outputs + self.offsets[examples]
        return self.label_rows(examples).assign(**self.kind.predictions(whole))

    def main_metric(self, outputs: Scores, examples: Indices) -> float:
        return float(self.kind.resampled(self.rows(outputs, examples), np.ones((1, len(examples)), int))[0])


Splits = dict[tuple[str, int, int | None], LabelledSplit]  # by outcome, seed and fold


def draw_splits(
    rows: pd.DataFrame, outcomes: Sequence[Outcome], holdout: Holdout, seeds: int, folds: int | None
) -> Splits:
    """Every split of a study."""
    splits: Splits = {}
    for outcome, seed in product(outcomes, range(seeds)):
        if folds:
            for fold, split in draw_folds(rows, outcome, folds, seed).items():
                splits[outcome.name, seed, fold] = split
        else:
            splits[outcome.name, seed, None] = draw_split(rows, outcome, holdout, seed)
    _refuse_late_horizons(list(splits.values()))
    return splits


def folds_if_needed(rows: pd.DataFrame, outcomes: Sequence[Outcome], holdout: Holdout) -> int | None:
    """How many folds to use if the fixed test set is too small to tell anything of some outcome."""
    is_test = rows["patient_id"].map(holdout.is_test)

    def least_evidence(chosen: pd.DataFrame) -> int:
        return min(each.kind.count(chosen[each.name].dropna().to_numpy(float)) for each in outcomes)

    if least_evidence(rows[is_test]) >= FEWEST_TO_TELL:
        return None
    return max(2, min(_USUAL_FOLDS, least_evidence(rows)))


def _refuse_late_horizons(splits: list[LabelledSplit]) -> None:
    """No model can know what happens after the last of its training patients was seen."""
    horizons, last_times = [], []
    for split in splits:
        if isinstance(split.kind, Survival) and split.times is not None:
            horizons.append(max(split.kind.horizons))
            last_times.append(split.times[split.development].max())
    if horizons and max(horizons) > min(last_times):
        raise InputError(
            f"The horizon {max(horizons):g} lies past the last follow-up of the training patients. "
            f"Give a --horizon of at most {min(last_times):g}, in the unit of --time-column."
        )


def draw_split(rows: pd.DataFrame, outcome: Outcome, holdout: Holdout, seed: int) -> LabelledSplit:
    """Split an outcome's labelled examples around the fixed test set.

    A splits file that lists validation patients fixes those too.
    """
    validation = {patient for patient, split in (holdout.listed or {}).items() if split == "validation"}
    is_test = rows["patient_id"].map(holdout.is_test).to_numpy(bool)
    return _split(
        rows, outcome, is_test, validation, seed, "give --folds, or change --test-share or --splits"
    )


def draw_folds(rows: pd.DataFrame, outcome: Outcome, count: int, seed: int) -> dict[int, LabelledSplit]:
    """A split for each fold as the test set."""
    labelled, folds = rows[rows[outcome.name].notna()], np.full(len(rows), count)
    strata = outcome.kind.strata(labelled[outcome.name])
    folds[labelled.index] = fold_numbers(labelled["patient_id"], strata, count, seed)
    return {
        fold: _split(rows, outcome, folds == fold, set(), seed, "lower --folds", fold != EVERYONE)
        for fold in fold_names(count, seed)
    }


def fold_names(count: int, seed: int) -> list[int]:
    """The first seed also fits the model that is kept."""
    return [*range(count), *([] if seed else [EVERYONE])]


def fold_numbers(patients: pd.Series, strata: pd.Series, count: int, *salt: object) -> Indices:
    """Each example's fold. Patients are dealt out stratum by stratum, so that the folds are alike."""
    ever = strata.groupby(patients.to_numpy()).max()
    dealt = ever.iloc[shuffled(list(ever.index), "fold", *salt)].sort_values(kind="stable")
    return dealt.index.get_indexer(patients) % count


def _split(
    rows: pd.DataFrame,
    outcome: Outcome,
    is_test: np.ndarray,
    validation: set[str],
    seed: int,
    advice: str,
    is_tested: bool = True,
) -> LabelledSplit:
    labels, kind = rows[outcome.name].to_numpy(float), outcome.kind
    times = None if outcome.time_column is None else rows[outcome.time_column].to_numpy(float)
    is_labelled = ~np.isnan(labels)
    validation = validation or _validation(rows[is_labelled & ~is_test], outcome, seed)
    is_validation = rows["patient_id"].isin(validation).to_numpy()
    splits = {"train": ~is_test & ~is_validation, "validation": is_validation, "test": is_test}
    numbers = {name: np.flatnonzero(chosen & is_labelled) for name, chosen in splits.items()}
    for name, chosen in numbers.items():
        if not kind.count(labels[chosen]) and (is_tested or name != "test"):
            raise InputError(
                f"For '{outcome.name}', the {name} split has {len(chosen):,} examples and no {kind.evidence}. "
                f"Add examples, or {advice}."
            )
    known = is_labelled & ~is_test
    kind = kind.fitted(labels[known], None if times is None else times[known])
    patients = rows["patient_id"].tolist()
    return LabelledSplit(
        labels, seed=seed, kind=kind, times=times, offsets=None, patients=patients, **numbers
    )


def _validation(rows: pd.DataFrame, outcome: Outcome, seed: int) -> set[str]:
    """Drawn from each stratum apart, or a rare outcome could be missing."""
    ever = outcome.kind.strata(rows[outcome.name]).groupby(rows["patient_id"]).max()
    chosen: set[str] = set()
    for _, alike in ever.groupby(ever):
        size = max(1, round(len(alike) * _VALIDATION_SHARE))
        sizes = {"validation": size, "train": len(alike) - size}
        chosen |= set(alike.index[split_patients(list(alike.index), sizes, seed)["validation"]])
    return chosen
