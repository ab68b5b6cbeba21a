"""Tell what each column of a labels table is: an outcome, its time, a covariate or a subgroup."""

import re
from dataclasses import dataclass

import pandas as pd

from longnote.corpus.examples.table import KEYS
from longnote.corpus.labels import as_binary
from longnote.corpus.names import find, key_of
from longnote.errors import InputError, list_labels
from longnote.tasks.outcome.labels.column_names import suggests_an_outcome, times_of
from longnote.tasks.outcome.labels.follow_up import as_status
from longnote.tasks.outcome.labels.numerals import (
    as_numbers,
    is_mostly_numbers,
    with_decimal_points,
    without_bounds,
)
from longnote.tasks.outcome.labels.settings import LabelSettings
from longnote.tasks.outcome.labels.values import without_placeholders

MOST_GROUPS, _BANDS = 12, 4
_MOST_NAMED_GROUPS = 100
_IDENTIFYING = re.compile(r"(^|_)(id|mrn|csn|ssn|zip|name|dob|date|time|number|no)$|birth")
_SMALLEST_ID = 1000
_GROUP = re.compile(r"(?!.*\d+[-/.]\d+[-/.]\d)\S{1,30}( \S{1,30}){0,2}")  # up to three words, and no date
_UNKNOWN = "(unknown)"


@dataclass(frozen=True)
class LabelColumns:
    outcomes: list[str]  # apart from the event
    event: str | None
    time: str | None
    censor_time: str | None
    covariates: list[str]
    subgroups: list[str]
    unused: list[str]


def choose_columns(table: pd.DataFrame, settings: LabelSettings) -> LabelColumns:
    """Find the columns that the settings name, and choose outcomes and subgroups if they name none."""
    columns = [name for name in table.columns if name not in KEYS.names and table[name].notna().any()]
    subgroups = _find_all(settings.subgroup, columns, "--subgroup")
    covariates = _find_all(settings.covariate, columns, "--covariate")
    outcomes = _find_all(settings.outcome, columns, "--outcome")
    event = settings.event_column and _find(settings.event_column, columns, "--event-column")
    time = settings.time_column and _find(settings.time_column, columns, "--time-column")
    censor_time = settings.censor_time_column and _find(
        settings.censor_time_column, columns, "--censor-time-column"
    )
    if not outcomes and not event:
        outcomes = _binary_columns(table[[name for name in columns if name not in (*subgroups, *covariates)]])
    outcomes = [name for name in outcomes if name != event]
    predicted = [*outcomes, *filter(None, [event, time, censor_time])]
    if not predicted:
        raise InputError(
            f"The labels have no binary column among: {list_labels(columns) or 'none'}. Use 1 or 0, true or false, "
            "or yes or no. Name another kind of label with --outcome."
        )
    for name in predicted:
        if name in covariates or predicted.count(name) > 1:
            raise InputError(
                f"The column '{name}' is part of an outcome, so it can be given as nothing else."
            )
    for name in subgroups:
        if len(groups_of(table[name]).categories) > _MOST_NAMED_GROUPS:
            raise InputError(
                f"The subgroup '{name}' has over {_MOST_NAMED_GROUPS} values. Give a coarser column."
            )
    others = [name for name in columns if name not in predicted]
    if settings.kind == "auto":
        _refuse_events_with_times(table, outcomes, others)
        _refuse_times_with_events(table, outcomes, [name for name in others if name not in covariates])
    if not subgroups:
        known_before = [name for name in others if name in covariates or not _may_be_an_outcome(table[name])]
        subgroups = [name for name in known_before if _is_grouping(table[name])]
    unused = [name for name in others if name not in (*subgroups, *covariates)]
    return LabelColumns(outcomes, event, time, censor_time, covariates, subgroups, unused)


def groups_of(values: pd.Series) -> pd.Categorical:
    """The subgroup of each row. Numbers of many values fall into quartiles, named by their range."""
    values = without_placeholders(values)
    numbers = numbers_if_all(values)
    if numbers is not None and numbers.nunique() > MOST_GROUPS:
        bands = numbers.groupby(pd.qcut(numbers, _BANDS, labels=False, duplicates="drop").fillna(0))
        values = bands.transform(lambda band: f"{band.min():.12g} to {band.max():.12g}").reindex(values.index)
    order = values.dropna().sort_values() if numbers is None else values[numbers.sort_values().index]
    return pd.Categorical(values.fillna(_UNKNOWN), list(dict.fromkeys([*order, _UNKNOWN])))


def is_mostly_binary(values: pd.Series) -> bool:
    """Whether most values are binary. A column of sexes is often mostly F, which is also how databases write false."""
    words = without_placeholders(values).dropna().str.lower()
    is_sex = words.isin(["f", "m"]).mean() > 0.5 and not words.eq("t").any()
    return bool(as_binary(words).notna().mean() >= 0.5 and not is_sex)


def _is_status(values: pd.Series) -> bool:
    """Whether all values are like Dead or 0:LIVING."""
    written = without_placeholders(values).dropna()
    return len(written) > 0 and bool(as_status(written).notna().all())


def _binary_columns(table: pd.DataFrame) -> list[str]:
    """Most values must be binary, not all, so that a stray value cannot hide an outcome."""
    binary = [name for name in table if is_mostly_binary(table[name])]
    return binary or [name for name in table if suggests_an_outcome(name) and _is_status(table[name])]


def _may_be_an_outcome(values: pd.Series) -> bool:
    """Results by another outcome would be results by what is known only afterwards."""
    return suggests_an_outcome(str(values.name)) or is_mostly_binary(values) or _is_status(values)


def _refuse_events_with_times(table: pd.DataFrame, outcomes: list[str], others: list[str]) -> None:
    binary = [name for name in outcomes if is_mostly_binary(table[name]) or _is_status(table[name])]
    candidates = [name for name in others if table[name].str.contains(r"\d").any()]
    candidates = [
        name for name in candidates if not is_mostly_binary(table[name]) or table[name].nunique() > 2
    ]
    for label in binary:
        times = times_of(label, candidates, is_only_label=len(binary) == 1)
        if times and not _is_settled_by(table[label], table[times[0]]):
            raise InputError(
                f"'{times[0]}' looks like the time of '{label}', so a 0 may mean only that follow-up was short. "
                f"Give --event-column {label} --time-column {times[0]}, or --kind binary if it is a plain yes or no."
            )


def _refuse_times_with_events(table: pd.DataFrame, outcomes: list[str], others: list[str]) -> None:
    events = [name for name in others if suggests_an_outcome(name) and _is_status(table[name])]
    for event in events:
        times = times_of(event, outcomes, is_only_label=False)
        if times and table[times[0]].nunique() > MOST_GROUPS:
            raise InputError(
                f"'{times[0]}' looks like the time of '{event}', so for some it is only how long they were followed. "
                f"Give --event-column {event} --time-column {times[0]}, or --kind numeric if it is a plain number."
            )


def _is_settled_by(label: pd.Series, time: pd.Series) -> bool:
    """Whether the label is just the time, cut at one point. Then nobody's follow-up was too short."""
    events = as_status(label)
    times = as_numbers(time)
    with_event, without = times[events == 1], times[events == 0]
    if without.isna().any() or min(len(with_event), len(without)) < MOST_GROUPS:
        return False
    return bool(with_event.max() <= without.min() or without.max() <= with_event.min())


def numbers_if_all(values: pd.Series) -> pd.Series | None:
    """The values that are not missing, as numbers, if all of them are numbers."""
    written = values.dropna()
    if not is_mostly_numbers(written):
        return None
    numbers = as_numbers(with_decimal_points(without_bounds(written), mark_if_unclear=","))
    return numbers if numbers.notna().all() else None


def _is_grouping(values: pd.Series) -> bool:
    """Unasked, nothing that could be an id, a date or prose goes into the report."""
    values = without_placeholders(values)
    distinct = values.dropna().unique()
    if len(distinct) < 2 or _IDENTIFYING.search(key_of(str(values.name))):
        return False
    numbers = numbers_if_all(values)
    if numbers is not None:
        return bool(numbers.abs().max() < _SMALLEST_ID)
    return len(distinct) <= MOST_GROUPS and all(_GROUP.fullmatch(value) for value in distinct)


def _find_all(wanted: tuple[str, ...], columns: list[str], flag: str) -> list[str]:
    return list(dict.fromkeys(_find(name, columns, flag) for name in wanted))


def _find(wanted: str, columns: list[str], flag: str) -> str:
    found = wanted if wanted in columns else find(columns, [wanted])
    if found is None:
        raise InputError(
            f"The labels have no column '{list_labels([wanted])}' with values. "
            f"Give {flag} one of: {list_labels(columns)}."
        )
    return found
