"""The covariates and subgroup columns as a reader sees them: numbers, or categories with named levels."""

from collections.abc import Iterable

import pandas as pd

from longnote.tasks.outcome.labels.column_names import suggests_codes
from longnote.tasks.outcome.labels.columns import MOST_GROUPS, numbers_if_all
from longnote.tasks.outcome.labels.covariates import CovariateCoding
from longnote.tasks.outcome.labels.numerals import as_numbers
from longnote.tasks.outcome.labels.values import as_categories, without_placeholders

MISSING, RARE = "(missing)", "(rare)"
# A value that hardly anyone has could be an id or a name, and a long one could be prose.
FEWEST_PATIENTS, _LONGEST_LEVEL, _MOST_LEVELS = 5, 60, 50


def read_variables(covariates: pd.DataFrame, subgroups: pd.DataFrame) -> dict[str, pd.Series]:
    """Each column as floats or as a categorical. A covariate is a number if the models take it for one."""
    variables = {}
    for name, rule in CovariateCoding.learn(covariates).rules.items():
        values = covariates[name]
        variables[name] = _categories(values) if "levels" in rule else _numbers(as_numbers(values), 2)
    for name in subgroups.columns.difference(covariates.columns, sort=False):
        values = without_placeholders(subgroups[name])
        numbers = None if suggests_codes(name) else numbers_if_all(values)
        variables[name] = (
            _categories(values) if numbers is None else _numbers(numbers.reindex(values.index), MOST_GROUPS)
        )
    return variables


def is_category(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype)


def named_levels(values: pd.Series, patients: pd.Series) -> pd.Series:
    """A category with a value in every row: a level that may be shown, `RARE` or `MISSING`."""
    sizes = patients.groupby(values, observed=True).nunique()
    common = sizes[sizes >= FEWEST_PATIENTS].nlargest(_MOST_LEVELS).index
    shown = [level for level in sizes.index if level in common and len(level) <= _LONGEST_LEVEL]
    named = values.astype(object).where(values.isin(shown), RARE).where(values.notna(), MISSING)
    return _in_order(named, [*shown, RARE, MISSING]).cat.remove_unused_categories()


def _numbers(numbers: pd.Series, most_levels: int) -> pd.Series:
    distinct = sorted(numbers.dropna().unique())
    if len(distinct) > most_levels:
        return numbers
    names = {number: f"{number:.12g}" for number in distinct}
    return _in_order(numbers.map(names), names.values())


def _categories(values: pd.Series) -> pd.Series:
    """Lung and LUNG are one level, as they are to the models."""
    keys = as_categories(values)
    spellings = values.groupby(keys).first()
    order = as_numbers(spellings).sort_values(kind="stable").index
    return _in_order(keys.map(spellings), spellings[order])


def _in_order(values: pd.Series, levels: Iterable[str]) -> pd.Series:
    return values.astype(object).astype(pd.CategoricalDtype(list(dict.fromkeys(levels))))
