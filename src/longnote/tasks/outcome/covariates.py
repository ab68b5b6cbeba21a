"""Turn the covariates of a labels table into a matrix, by rules that are learned from the training examples."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from longnote.schema import Floats
from longnote.tasks.outcome.values import as_categories, as_numbers, is_mostly_numbers, refuse_strays

_MOST_LEVELS, _FEWEST_EXAMPLES = 200, 3  # a rarer level is treated as one that was never seen
# Fewer distinct values with a word among them, such as grades 1 to 4 and X, are categories.
_FEWEST_NUMBERS = 13


def check_covariates(table: pd.DataFrame) -> None:
    """Refuse a column of numbers with words among them, which would otherwise become a category for each."""
    for _, values in table.items():
        if is_mostly_numbers(values) and values.nunique() >= _FEWEST_NUMBERS:
            refuse_strays(values, as_numbers(values), "a number")


@dataclass(frozen=True)
class CovariateCoding:
    """Each covariate's `levels`, or its `mean`, `deviation` and `range`. It is plain JSON."""

    rules: dict[str, dict[str, Any]]

    @classmethod
    def learn(cls, table: pd.DataFrame) -> Self:
        return cls({name: _rule(values) for name, values in table.items()})

    @property
    def names(self) -> list[str]:
        """Of the matrix's columns."""
        names = []
        for name, rule in self.rules.items():
            names += [f"{name} = {level}" for level in rule["levels"]] if "levels" in rule else [name]
            names.append(f"{name} is missing")
        return names

    def matrix(self, table: pd.DataFrame) -> Floats:
        """A missing value is 0 in its own columns, and 1 in one more."""
        columns = []
        for name, rule in self.rules.items():
            if "levels" in rule:
                values = as_categories(table[name])
                columns += [values.eq(level).fillna(False) for level in rule["levels"]]
            else:
                values = as_numbers(table[name]).clip(*rule["range"])
                columns.append((values - rule["mean"]).fillna(0) / rule["deviation"])
            columns.append(values.isna())
        return np.stack([column.to_numpy(np.float32) for column in columns], axis=1)

    def complaints(self, table: pd.DataFrame) -> list[str]:
        """For new examples: refuse words in place of numbers, and say where categories are unknown."""
        found = []
        for name, rule in self.rules.items():
            if "levels" not in rule:
                refuse_strays(table[name], as_numbers(table[name]), "a number")
            elif count := (~as_categories(table[name]).dropna().isin(rule["levels"])).sum():
                found.append(
                    f"{count:,} examples have a value of '{name}' that was rare or absent in training."
                )
        return found


def _rule(values: pd.Series) -> dict[str, Any]:
    numbers = as_numbers(values)
    if 0 < numbers.count() == values.count():
        return {
            "mean": numbers.mean(),
            "deviation": numbers.std(ddof=0) or 1,
            "range": [numbers.min(), numbers.max()],
        }
    counts = as_categories(values).value_counts().sort_index()
    return {"levels": sorted(counts[counts >= _FEWEST_EXAMPLES].nlargest(_MOST_LEVELS).index)}
