"""A labels table, checked: one row an example, with its outcomes as numbers and its subgroups as groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from longnote.corpus.labels import KEYS, as_binary
from longnote.errors import InputError, list_labels
from longnote.tasks.outcome.columns import choose_columns


@dataclass(frozen=True)
class Labels:
    """A checked labels table, with the names of its outcome and subgroup columns."""

    table: pd.DataFrame  # in order of its keys, so that the file's order changes nothing
    outcomes: list[str]
    subgroups: list[str]
    repeated_rows: int

    @classmethod
    def of(cls, table: pd.DataFrame, outcomes: Sequence[str] = (), subgroups: Sequence[str] = ()) -> Self:
        """Choose the columns, parse the labels and merge repeated rows. Conflicting labels are refused."""
        outcomes, subgroups = choose_columns(table, outcomes, subgroups)
        table = table.assign(**{name: as_binary(table[name]) for name in outcomes})
        examples = table[[*KEYS.names, *dict.fromkeys([*outcomes, *subgroups])]].groupby(
            KEYS.names, dropna=False
        )
        for name, counts in examples[outcomes].nunique().items():
            if len(patients := counts[counts > 1].index.unique("patient_id")):
                raise InputError(
                    f"The label '{name}' conflicts: {len(patients):,} patients, such as {list_labels(patients[:3])}, "
                    "have both values for one example. Remove one, or add an encounter_id or prediction_time."
                )
        merged = examples.first().reset_index()
        return cls(merged, outcomes, subgroups, len(table) - len(merged))
