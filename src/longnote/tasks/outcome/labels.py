"""A labels table, checked: one row an example, with its outcomes as numbers."""

import logging
from dataclasses import dataclass
from typing import Self

import pandas as pd

from longnote.corpus.labels import KEYS, as_binary, read_examples
from longnote.corpus.names import find
from longnote.corpus.parts import Corpus
from longnote.errors import InputError, list_labels
from longnote.io.database import Database
from longnote.tasks.outcome.columns import MOST_GROUPS, choose_columns, is_mostly_binary
from longnote.tasks.outcome.covariates import check_covariates
from longnote.tasks.outcome.kinds import Binary, Kind, Multiclass, Numeric, Outcome, Survival
from longnote.tasks.outcome.settings import LabelSettings, PredictSettings
from longnote.tasks.outcome.values import (
    as_categories,
    as_numbers,
    as_times,
    is_mostly_numbers,
    refuse_strays,
)

log = logging.getLogger(__name__)

KNOWN_LABEL = "(label)"
_MOST_CLASSES, _LONGEST_CLASS = 100, 60
_BINARY = "Use 1 or 0, true or false, yes or no, or nothing for an unknown label"


@dataclass(frozen=True)
class Labels:
    """A checked labels table, and what its columns are."""

    table: pd.DataFrame  # in order of its keys, so that the file's order changes nothing
    outcomes: list[Outcome]
    covariates: list[str]
    subgroups: list[str]
    repeated_rows: int
    warnings: list[str]

    @property
    def kinds(self) -> dict[str, Kind]:
        return {outcome.name: outcome.kind for outcome in self.outcomes}

    @classmethod
    def of(cls, table: pd.DataFrame, settings: LabelSettings, date_formats: tuple[str, ...] = ()) -> Self:
        """Choose the columns, parse the labels and merge repeated rows. Conflicting labels are refused."""
        columns, table = choose_columns(table, settings), table.copy()
        check_covariates(table[columns.covariates])
        outcomes = []
        if columns.event and columns.time:
            table[columns.event], table[columns.time] = _follow_up(
                table, columns.event, columns.time, date_formats
            )
            horizons = sorted(settings.horizon) or [_usual_horizon(table[columns.event], table[columns.time])]
            outcomes.append(Outcome(columns.event, Survival(horizons), columns.time))
        for name in columns.outcomes:
            kind, table[name] = _parse(table[name], settings.kind)
            outcomes.append(Outcome(name, kind))
        facts = [*filter(None, [columns.event, columns.time]), *columns.outcomes, *columns.covariates]
        merged = _one_row_an_example(table, facts, columns.subgroups)
        return cls(
            merged,
            outcomes,
            columns.covariates,
            columns.subgroups,
            len(table) - len(merged),
            columns.warnings,
        )


def rows_to_score(
    database: Database, corpus: Corpus, settings: PredictSettings, outcome: str, covariates: list[str]
) -> pd.DataFrame:
    """For `predict`: the keys, the covariates, and as `KNOWN_LABEL` the outcome's binary label if the table has it."""
    if settings.examples is None:
        table = pd.DataFrame({"patient_id": list(corpus.patient_ids())})
        table = table.assign(encounter_id=None, prediction_time=pd.NaT)
    else:
        table = read_examples(database, settings.examples, settings)
    if missing := [name for name in covariates if find(table, [name]) is None]:
        raise InputError(
            f"The model needs the covariates {list_labels(missing)}. Give them in --examples, beside patient_id."
        )
    wanted = table[KEYS.names].join(pd.DataFrame({name: table[find(table, [name])] for name in covariates}))
    wanted[KNOWN_LABEL] = as_binary(table[label]) if (label := find(table, [outcome])) else float("nan")
    return _one_row_an_example(wanted, covariates, [KNOWN_LABEL])


def _one_row_an_example(table: pd.DataFrame, facts: list[str], others: list[str]) -> pd.DataFrame:
    examples = table[[*KEYS.names, *dict.fromkeys([*facts, *others])]].groupby(KEYS.names, dropna=False)
    for name in facts:
        if len(
            patients := examples[name].nunique().loc[lambda counts: counts > 1].index.unique("patient_id")
        ):
            raise InputError(
                f"The column '{name}' conflicts: {len(patients):,} patients, such as {list_labels(patients[:3])}, "
                "have two values for one example. Remove one, or add an encounter_id or prediction_time."
            )
    return examples.first().reset_index()


def _parse(values: pd.Series, asked: str) -> tuple[Kind, pd.Series]:
    name, distinct = _likely_kind(values.dropna()) if asked == "auto" else asked, values.dropna().unique()
    if name == Binary.name:
        advice = (
            f"{_BINARY}. If it is another kind of label, give --kind; if it is none, choose with --outcome."
        )
        return Binary(), refuse_strays(values, as_binary(values), "binary", advice)
    if name == Numeric.name:
        return Numeric(), refuse_strays(values, as_numbers(values), "a number")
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
    if is_mostly_numbers(values) and values.nunique() > MOST_GROUPS:
        return Numeric.name
    return Binary.name if is_mostly_binary(values) or values.nunique() < 3 else Multiclass.name


def _follow_up(
    table: pd.DataFrame, event: str, time: str, date_formats: tuple[str, ...]
) -> tuple[pd.Series, pd.Series]:
    """The event and its time, both missing where either is. A date becomes days after the prediction time."""
    events = refuse_strays(table[event], as_binary(table[event]), "binary", "Use 1 for an event, 0 for none.")
    if is_mostly_numbers(table[time]):
        times = refuse_strays(table[time], as_numbers(table[time]), "a number")
    else:
        dates = as_times(table[time], date_formats)
        refuse_strays(table[time], dates, "a number or a date", "For other dates, give --date-format.")
        if table["prediction_time"].isna().any():
            raise InputError(
                f"'{time}' holds dates, so the labels need a prediction_time to count the days from."
            )
        times = (dates - table["prediction_time"]) / pd.Timedelta(days=1)
    if past := (times < 0).sum():
        log.warning(f"{past:,} examples are left out of '{event}', as their follow-up ends before it begins.")
    is_known = events.notna() & (times >= 0)
    if not events[is_known].any():
        raise InputError(f"No row has both an event in '{event}' and its time in '{time}'.")
    return events.where(is_known), times.where(is_known)


def _usual_horizon(events: pd.Series, times: pd.Series) -> float:
    return float(f"{times[events == 1].median():.2g}")
