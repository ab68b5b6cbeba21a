"""A labels table, checked: one row an example, with its outcomes as numbers."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from longnote.corpus.examples.table import KEYS
from longnote.errors import InputError, list_labels
from longnote.tasks.outcome.kinds import Binary, Multiclass, Numeric, Outcome, OutcomeKind, Survival
from longnote.tasks.outcome.labels.columns import MOST_GROUPS, LabelColumns, choose_columns, is_mostly_binary
from longnote.tasks.outcome.labels.covariates import read_covariate
from longnote.tasks.outcome.labels.follow_up import (
    as_status,
    known_follow_up,
    read_events,
    read_times,
    time_unit,
    usual_horizon,
)
from longnote.tasks.outcome.labels.numerals import (
    as_numbers,
    is_mostly_numbers,
    with_decimal_points,
    without_bounds,
)
from longnote.tasks.outcome.labels.settings import LabelSettings
from longnote.tasks.outcome.labels.values import (
    as_categories,
    checked_numbers,
    refuse_codes,
    refuse_placeholders,
    refuse_strays,
)

_MOST_CLASSES, _LONGEST_CLASS = 100, 60
_BINARY = "Use 1 or 0, true or false, yes or no, or nothing for an unknown label"


@dataclass(frozen=True)
class Labels:
    """A checked labels table, and what its columns are."""

    table: pd.DataFrame  # in order of its keys, so that the file's order changes nothing
    outcomes: list[Outcome]
    covariates: list[str]
    subgroups: list[str]
    unused: list[str]
    repeated_rows: int

    @property
    def kinds(self) -> dict[str, OutcomeKind]:
        return {outcome.name: outcome.kind for outcome in self.outcomes}

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        settings: LabelSettings,
        date_formats: tuple[str, ...] = (),
        zone: str | None = None,
    ) -> Self:
        """Choose the columns, parse the labels and merge repeated rows. Conflicting labels are refused.

        `zone` is that of the dates, if the prediction times have been moved from it to UTC.
        """
        columns = choose_columns(table, settings)
        table = table.copy()
        for name in columns.covariates:
            table[name] = read_covariate(table[name])
        outcomes = []
        if columns.event and columns.time:
            events, times = _follow_up(table, columns, settings, date_formats, zone)
            unit = time_unit(table[columns.time], settings.time_unit)
            table[columns.event] = events
            table[columns.time] = times
            horizons = sorted(settings.horizon) or [usual_horizon(events, times)]
            outcomes.append(Outcome(columns.event, Survival(horizons), columns.time, unit))
        for name in columns.outcomes:
            kind, table[name] = _parse(table[name], settings.kind)
            outcomes.append(Outcome(name, kind))
        facts = [*filter(None, [columns.event, columns.time]), *columns.outcomes, *columns.covariates]
        merged = one_row_an_example(table, facts, columns.subgroups)
        repeated_rows = len(table) - len(merged)
        return cls(merged, outcomes, columns.covariates, columns.subgroups, columns.unused, repeated_rows)


def one_row_an_example(table: pd.DataFrame, facts: list[str], others: list[str]) -> pd.DataFrame:
    examples = table[[*KEYS.names, *dict.fromkeys([*facts, *others])]].groupby(KEYS.names, dropna=False)
    for name in facts:
        counts = examples[name].nunique()
        patients = counts[counts > 1].index.unique("patient_id")
        if len(patients):
            raise InputError(
                f"The column '{name}' conflicts: {len(patients):,} patients, such as {list_labels(patients[:3])}, "
                "have two values for one example. Remove one, or add an encounter_id or prediction_time."
            )
    return examples.first().reset_index()


def _parse(values: pd.Series, asked: str) -> tuple[OutcomeKind, pd.Series]:
    refuse_placeholders(values)
    name = _likely_kind(values.dropna()) if asked == "auto" else asked
    if name == Binary.name:
        advice = (
            f"{_BINARY}. If it is another kind of label, give --kind; if it is none, choose with --outcome."
        )
        return Binary(), refuse_strays(values, as_status(values), "binary", advice)
    if name == Numeric.name:
        numbers = checked_numbers(with_decimal_points(values))
        refuse_codes(values, numbers)
        return Numeric(), numbers
    return _classes(values)


def _classes(values: pd.Series) -> tuple[OutcomeKind, pd.Series]:
    distinct = values.dropna().unique()
    if max(map(len, distinct)) > _LONGEST_CLASS:  # the report shows the classes
        raise InputError(
            f"The column '{values.name}' holds prose, so it is no label. Give --outcome another."
        )
    numbers = as_numbers(values)
    is_coded = numbers.count() == values.count()
    # 1 and 1.0 are one class, and so are Lung and LUNG.
    keys, classes = pd.factorize(numbers if is_coded else as_categories(values), sort=True)
    if len(classes) > _MOST_CLASSES:
        raise InputError(
            f"The label '{values.name}' has {len(distinct):,} values, and at most {_MOST_CLASSES} classes are "
            "allowed. Merge the rare ones."
        )
    names = (
        [f"{number:.12g}" for number in classes] if is_coded else list(values.groupby(keys).min().dropna())
    )
    return Multiclass(names), pd.Series(keys, values.index).where(keys >= 0)


def _likely_kind(values: pd.Series) -> str:
    """A stray value must not turn a binary label into classes, or a number into a hundred of them."""
    if is_mostly_numbers(without_bounds(values)) and values.nunique() > MOST_GROUPS:
        return Numeric.name
    return Binary.name if is_mostly_binary(values) or values.nunique() < 3 else Multiclass.name


def _follow_up(
    table: pd.DataFrame,
    columns: LabelColumns,
    settings: LabelSettings,
    date_formats: tuple[str, ...],
    zone: str | None,
) -> tuple[pd.Series, pd.Series]:
    """The event and its time, both missing where either is."""
    events = read_events(table[columns.event], settings.event_value).rename(columns.event)
    written = table[columns.time]
    if columns.censor_time:
        written = written.mask(events == 0, table[columns.censor_time])
    times = read_times(written, table["prediction_time"], date_formats, zone).rename(columns.time)
    is_known = known_follow_up(events, times)
    return events.where(is_known), times.where(is_known)
