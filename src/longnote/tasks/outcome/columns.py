"""Tell a labels table's outcomes from its subgroups."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from longnote.corpus.labels import KEYS, as_binary
from longnote.corpus.names import key_of
from longnote.errors import InputError, list_labels

log = logging.getLogger(__name__)

_MOST_GROUPS, _BANDS = 12, 4
_MOST_NAMED_GROUPS = 100
_IDENTIFYING = re.compile(r"(^|_)(id|mrn|csn|ssn|zip|name|dob|date|time|number|no)$|birth")
_SMALLEST_ID = 1000
_GROUP = re.compile(r"(?!.*\d+[-/.]\d+[-/.]\d)\S{1,30}( \S{1,30}){0,2}")  # up to three words, and no date
_UNKNOWN = "(unknown)"
_BINARY = "Use 1 or 0, true or false, yes or no, or nothing for an unknown label"


def choose_columns(
    table: pd.DataFrame, outcomes: Sequence[str], subgroups: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the names of the outcome columns and of the subgroup columns.

    By default a column is an outcome if most of its values are binary, so a stray value cannot hide one.
    """
    columns = [name for name in table.columns if name not in KEYS.names and table[name].notna().any()]
    named = _find(subgroups, columns, "--subgroup")
    chosen = _find(outcomes, columns, "--outcome") or [
        name for name in columns if name not in named and _is_label(table[name].dropna())
    ]
    if not chosen:
        raise InputError(
            f"The labels have no binary column among: {list_labels(columns) or 'none'}. {_BINARY}."
        )
    for name in chosen:
        if len(strays := table.loc[table[name].notna() & as_binary(table[name]).isna(), name]):
            raise InputError(
                f"The label '{name}' is not binary: {len(strays):,} rows hold values such as "
                f"{list_labels(strays.unique()[:3])}. {_BINARY}. If it is no label, choose others with --outcome."
            )
    if crowded := [name for name in named if len(groups_of(table[name]).categories) > _MOST_NAMED_GROUPS]:
        raise InputError(
            f"The subgroup '{crowded[0]}' has over {_MOST_NAMED_GROUPS} values. Give a coarser column."
        )
    groups = named or [name for name in columns if name not in chosen and _is_grouping(table[name])]
    if not named and (unused := [name for name in columns if name not in (*chosen, *groups)]):
        log.warning(
            "These columns of the labels are not used: %s. Only encounter_id and prediction_time limit an example's "
            "notes; --outcome and --subgroup choose the others.",
            list_labels(unused),
        )
    return chosen, groups


def groups_of(values: pd.Series) -> pd.Categorical:
    """The subgroup of each row. Numbers of many values fall into quartiles, named by their range."""
    numbers = _numbers(values)
    if numbers is not None and numbers.nunique() > _MOST_GROUPS:
        bands = numbers.groupby(pd.qcut(numbers, _BANDS, labels=False, duplicates="drop").fillna(0))
        values = bands.transform(lambda band: f"{band.min():.12g} to {band.max():.12g}").reindex(values.index)
    order = values.dropna().sort_values() if numbers is None else values[numbers.sort_values().index]
    return pd.Categorical(values.fillna(_UNKNOWN), list(dict.fromkeys([*order, _UNKNOWN])))


def _is_label(values: pd.Series) -> bool:
    """A column of sexes is often mostly F, which is also how databases write false."""
    is_sex = values.str.lower().isin(["f", "m"]).mean() > 0.5 and not values.str.lower().eq("t").any()
    return bool(as_binary(values).notna().mean() >= 0.5 and not is_sex)


def _numbers(values: pd.Series) -> pd.Series | None:
    numbers = pd.to_numeric(values.dropna(), errors="coerce").astype(float)
    return numbers if np.isfinite(numbers).all() else None


def _is_grouping(values: pd.Series) -> bool:
    """Unasked, nothing that could be an id, a date or prose goes into the report."""
    distinct, numbers = values.dropna().unique(), _numbers(values)
    if len(distinct) < 2 or _IDENTIFYING.search(key_of(str(values.name))):
        return False
    if numbers is not None:
        return bool(numbers.abs().max() < _SMALLEST_ID)
    return len(distinct) <= _MOST_GROUPS and all(_GROUP.fullmatch(value) for value in distinct)


def _find(wanted: Sequence[str], columns: list[str], flag: str) -> list[str]:
    by_key = {key_of(name): name for name in columns}
    if missing := [name for name in wanted if key_of(name) not in by_key]:
        raise InputError(
            f"The labels have no column '{list_labels(missing[:1])}' with values. "
            f"Give {flag} one of: {list_labels(columns)}."
        )
    return list(dict.fromkeys(by_key[key_of(name)] for name in wanted))
