"""The fixed test set, and each seed's training and validation patients."""

import numpy as np
import pandas as pd

from longnote.corpus.splits import Holdout, split_patients
from longnote.errors import InputError
from longnote.tasks.outcome.methods.binary import LabelledSplit

_VALIDATION_SHARE = 1 / 9


def draw_split(rows: pd.DataFrame, outcome: str, holdout: Holdout, seed: int) -> LabelledSplit:
    """Split an outcome's labelled examples by patient into training, validation and test.

    A splits file that lists validation patients fixes those too.
    """
    labels, patients = rows[outcome].to_numpy(float), rows["patient_id"]
    is_labelled, is_test = ~np.isnan(labels), patients.map(holdout.is_test).to_numpy(bool)
    validation = {patient for patient, split in (holdout.listed or {}).items() if split == "validation"}
    is_validation = patients.isin(
        validation or _validation(rows[is_labelled & ~is_test], outcome, seed)
    ).to_numpy()
    splits = {"train": ~is_test & ~is_validation, "validation": is_validation, "test": is_test}
    numbers = {name: np.flatnonzero(chosen & is_labelled) for name, chosen in splits.items()}
    for name, chosen in numbers.items():
        if len(set(labels[chosen])) < 2:
            raise InputError(
                f"For '{outcome}', the {name} split has {len(chosen):,} examples, {int(labels[chosen].sum()):,} of "
                "them positive, and it needs both classes. Add examples, or change --test-share or --splits."
            )
    return LabelledSplit(labels, seed=seed, **numbers)


def _validation(rows: pd.DataFrame, outcome: str, seed: int) -> set[str]:
    """Drawn from patients with and without the outcome apart, or a rare one could be missing."""
    ever = rows.groupby("patient_id")[outcome].max()
    chosen: set[str] = set()
    for _, alike in ever.groupby(ever):
        size = max(1, round(len(alike) * _VALIDATION_SHARE))
        sizes = {"validation": size, "train": len(alike) - size}
        chosen |= set(alike.index[split_patients(list(alike.index), sizes, seed)["validation"]])
    return chosen
