"""Tell what each column of a labels table is: an outcome, its time, a covariate or a subgroup."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from longnote.corpus.labels import KEYS, as_binary
from longnote.corpus.names import find, key_of
from longnote.errors import InputError, list_labels
from longnote.tasks.outcome.settings import LabelSettings
from longnote.tasks.outcome.values import as_numbers

log = logging.getLogger(__name__)

MOST_GROUPS, _BANDS = 12, 4
_MOST_NAMED_GROUPS = 100
_IDENTIFYING = re.compile(r"(^|_)(id|mrn|csn|ssn|zip|name|dob|date|time|number|no)$|birth")
_SMALLEST_ID = 1000
_GROUP = re.compile(r"(?!.*\d+[-/.]\d+[-/.]\d)\S{1,30}( \S{1,30}){0,2}")  # up to three words, and no date
_UNKNOWN = "(unknown)"
_TIME = re.compile(r"time|days|weeks|months|years|duration|follow")
_EVENT = re.compile(r"event|status|censor|died|dead|death")


@dataclass(frozen=True)
class Columns:
    outcomes: list[str]  # apart from the event
    event: str | None
    time: str | None
    covariates: list[str]
    subgroups: list[str]
    warnings: list[str]


def choose_columns(table: pd.DataFrame, settings: LabelSettings) -> Columns:
    """Find the columns that the settings name, and choose outcomes and subgroups if they name none.

    By default a column is an outcome if most of its values are binary, so a stray value cannot hide one.
    """
    columns = [name for name in table.columns if name not in KEYS.names and table[name].notna().any()]
    named, covariates, outcomes = (
        [_find(name, columns, f"--{flag}") for name in getattr(settings, flag)]
        for flag in ("subgroup", "covariate", "outcome")
    )
    event = settings.event_column and _find(settings.event_column, columns, "--event-column")
    time = settings.time_column and _find(settings.time_column, columns, "--time-column")
    if not outcomes and not event:
        outcomes = [
            name for name in columns if name not in (*named, *covariates) and is_mostly_binary(table[name])
        ]
    outcomes = [name for name in dict.fromkeys(outcomes) if name != event]
    if not (predicted := [*outcomes, *filter(None, [event, time])]):
        raise InputError(
            f"The labels have no binary column among: {list_labels(columns) or 'none'}. Use 1 or 0, true or false, "
            "or yes or no. Name another kind of label with --outcome."
        )
    if twice := [name for name in predicted if name in covariates or predicted.count(name) > 1]:
        raise InputError(
            f"The column '{twice[0]}' is part of an outcome, so it can be given as nothing else."
        )
    if crowded := [name for name in named if len(groups_of(table[name]).categories) > _MOST_NAMED_GROUPS]:
        raise InputError(
            f"The subgroup '{crowded[0]}' has over {_MOST_NAMED_GROUPS} values. Give a coarser column."
        )
    others = [name for name in columns if name not in predicted]
    groups = named or [name for name in others if _is_grouping(table[name])]
    if not named and (unused := [name for name in others if name not in (*groups, *covariates)]):
        log.warning(
            "These columns of the labels are not used: %s. Only encounter_id and prediction_time limit an example's "
            "notes; --outcome, --covariate and --subgroup choose the others.",
            list_labels(unused),
        )
    spare = [name for name in others if name not in covariates]
    warnings = [
        text
        for name in outcomes
        if is_mostly_binary(table[name])
        for text in _censoring_warnings(name, spare)
    ]
    return Columns(
        outcomes, event, time, list(dict.fromkeys(covariates)), list(dict.fromkeys(groups)), warnings
    )


def groups_of(values: pd.Series) -> pd.Categorical:
    """The subgroup of each row. Numbers of many values fall into quartiles, named by their range."""
    numbers = _numbers(values)
    if numbers is not None and numbers.nunique() > MOST_GROUPS:
        bands = numbers.groupby(pd.qcut(numbers, _BANDS, labels=False, duplicates="drop").fillna(0))
        values = bands.transform(lambda band: f"{band.min():.12g} to {band.max():.12g}").reindex(values.index)
    order = values.dropna().sort_values() if numbers is None else values[numbers.sort_values().index]
    return pd.Categorical(values.fillna(_UNKNOWN), list(dict.fromkeys([*order, _UNKNOWN])))


def is_mostly_binary(values: pd.Series) -> bool:
    """Whether most values are binary. A column of sexes is often mostly F, which is also how databases write false."""
    words = values.dropna().str.lower()
    is_sex = words.isin(["f", "m"]).mean() > 0.5 and not words.eq("t").any()
    return bool(as_binary(words).notna().mean() >= 0.5 and not is_sex)


def _censoring_warnings(label: str, others: Sequence[str]) -> Iterator[str]:
    """A time belongs to a label if it shares a word with it, or if the label is named like an event."""

    def words(name: str) -> set[str]:
        return set(re.findall(r"[a-z]+", name.lower()))

    times = [name for name in others if _TIME.search(name.lower()) and "age" not in words(name)]
    related = [name for name in times if words(name) & words(label)]
    for time in (related or (times if _EVENT.search(label.lower()) else []))[:1]:
        yield (
            f"'{label}' is used as a yes-or-no label, but '{time}' looks like its time. If follow-up differs between "
            f"patients, a 0 may mean only that it ended early. Give --event-column {label} --time-column {time}."
        )


def _numbers(values: pd.Series) -> pd.Series | None:
    numbers = as_numbers(values.dropna())
    return numbers if numbers.notna().all() else None


def _is_grouping(values: pd.Series) -> bool:
    """Unasked, nothing that could be an id, a date or prose goes into the report."""
    distinct, numbers = values.dropna().unique(), _numbers(values)
    if len(distinct) < 2 or _IDENTIFYING.search(key_of(str(values.name))):
        return False
    if numbers is not None:
        return bool(numbers.abs().max() < _SMALLEST_ID)
    return len(distinct) <= MOST_GROUPS and all(_GROUP.fullmatch(value) for value in distinct)


def _find(wanted: str, columns: list[str], flag: str) -> str:
    if (found := wanted if wanted in columns else find(columns, [wanted])) is None:
        raise InputError(
            f"The labels have no column '{list_labels([wanted])}' with values. "
            f"Give {flag} one of: {list_labels(columns)}."
        )
    return found
