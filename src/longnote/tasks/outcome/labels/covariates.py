"""Turn the covariates of a labels table into a matrix, by rules that are learned from the training examples."""

import logging
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from longnote.errors import InputError
from longnote.schema import Floats
from longnote.tasks.outcome.labels.column_names import suggests_codes
from longnote.tasks.outcome.labels.numerals import (
    as_numbers,
    is_mostly_measurements,
    is_mostly_numbers,
    with_decimal_points,
    without_bounds,
    without_unit,
)
from longnote.tasks.outcome.labels.values import (
    FEWEST_NUMBERS,
    as_categories,
    checked_numbers,
    null_flags,
    refuse_codes,
    shown,
    without_placeholders,
)

log = logging.getLogger(__name__)

_MOST_LEVELS, _FEWEST_EXAMPLES = 200, 3  # a rarer level is treated as one that was never seen
# New examples may have this much larger a share of unknown levels than the training examples had.
_MORE_UNKNOWN, _FEWEST_UNKNOWN = 0.25, 5


def read_covariate(values: pd.Series) -> pd.Series:
    """A study's covariate, with its numbers written plainly and its placeholders missing."""
    known = without_placeholders(values)
    has_many_values = known.nunique() >= FEWEST_NUMBERS
    if has_many_values and is_mostly_measurements(without_unit(known, "%")):
        checked_numbers(known)  # or each would become a category
    if suggests_codes(str(values.name)) or not _is_quantity(without_unit(known, "%")):
        return known
    # Covariates are standardised, so it does no harm if every 1,826 was meant a thousand times larger.
    plain = with_decimal_points(without_bounds(without_unit(values, "%")), mark_if_unclear=",")
    if has_many_values:
        checked_numbers(plain)  # or a stray word would turn each number into a category
    elif as_numbers(plain).count() < known.count():
        return known
    refuse_codes(values, as_numbers(plain))
    return plain.where(known.notna())


def _is_quantity(values: pd.Series) -> bool:
    """Bands such as <65 and 65+ are categories, but bounds beside plain numbers are numbers."""
    bare = without_bounds(values)
    plain = values[bare.eq(values).fillna(False)]
    return plain.nunique() >= min(3, values.nunique()) and is_mostly_numbers(bare)


@dataclass(frozen=True)
class CovariateCoding:
    """Each covariate's `levels` and `rare_share`, or its `mean`, `deviation` and `range`. It is plain JSON."""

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

    def read_new(self, values: pd.Series) -> pd.Series:
        """A covariate of new examples, read as the study's was. It refuses what the model would misread."""
        rule = self.rules[str(values.name)]
        if "levels" in rule:
            return _known_levels(values, rule)
        largest = max(map(abs, rule["range"]))
        known = without_bounds(without_unit(without_placeholders(values), "%"))
        plain = with_decimal_points(known, mark_if_unclear="." if largest >= 1000 else ",")
        refuse_codes(values, checked_numbers(plain), rule["range"])
        return plain


def _rule(values: pd.Series) -> dict[str, Any]:
    numbers = as_numbers(values)
    if 0 < numbers.count() == values.count() and not suggests_codes(str(values.name)):
        return {
            "mean": numbers.mean(),
            "deviation": numbers.std(ddof=0) or 1,
            "range": [numbers.min(), numbers.max()],
        }
    counts = as_categories(values).value_counts().sort_index()
    common = counts[counts >= _FEWEST_EXAMPLES].nlargest(_MOST_LEVELS)
    return {"levels": sorted(common.index), "rare_share": float(counts.sum() - common.sum()) / len(values)}


def _known_levels(values: pd.Series, rule: dict[str, Any]) -> pd.Series:
    # A model of format 2 has no `rare_share`, and was fitted with placeholders as levels.
    rare_share = rule.get("rare_share")
    if rare_share is not None:
        values = without_placeholders(values)
    unknown = values[values.notna() & ~as_categories(values).isin(rule["levels"])]
    if unknown.empty:
        return values
    is_enough = rare_share == 0 or len(unknown) >= _FEWEST_UNKNOWN
    if is_enough and rare_share is not None and len(unknown) / len(values) > rare_share + _MORE_UNKNOWN:
        raise InputError(
            f"{len(unknown):,} of {len(values):,} examples have a value of '{values.name}' that the model does not "
            f"know, such as {shown(unknown)}. Write them as in the study, which had "
            f"{shown(pd.Series(rule['levels']))}, or give {null_flags(unknown)} to score them as missing."
        )
    log.warning(
        f"{len(unknown):,} examples have a value of '{values.name}' that was rare or absent in training. "
        "They are scored as the rare values were."
    )
    return values
