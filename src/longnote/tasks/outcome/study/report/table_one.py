"""Table 1: who was studied."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from longnote.evaluation.follow_up import time_quartiles
from longnote.reports.tables import significant
from longnote.tasks.outcome.kinds import Binary, Multiclass, Numeric, Outcome
from longnote.tasks.outcome.study.report.variables import MISSING, is_category, named_levels

_QUARTILES = ["lower_quartile", "median", "upper_quartile"]
_MEDIAN = "median (IQR)"


def table_one(
    outcome: Outcome, rows: pd.DataFrame, variables: Mapping[str, pd.Series], is_test: pd.Series | None
) -> pd.DataFrame:
    """A `count` and `share`, or quartiles, for each `group`, `variable` and `level`.

    `rows` are the examples, with their `patient_id` and labels. `is_test` marks a fixed test set.
    """
    rows = rows[rows[outcome.name].notna()]
    labels = rows[outcome.name]
    described = {}
    for name, values in variables.items():
        own = values[rows.index]
        described[name] = named_levels(own, rows["patient_id"]) if is_category(own) else own
    groups = {"All": rows}
    if is_test is not None:
        groups |= {"Development": rows[~is_test[rows.index]], "Test": rows[is_test[rows.index]]}
    if isinstance(outcome.kind, Binary):
        groups |= {"Negative": rows[labels == 0], "Positive": rows[labels == 1]}
    lines = [
        {"group": group} | line
        for group, members in groups.items()
        for line in _lines(outcome, members, described, rows["patient_id"].is_unique)
    ]
    table = pd.DataFrame(lines, columns=["group", "variable", "level", "count", "share", *_QUARTILES])
    return table.astype({"count": "Int64"})


def shown_table_one(table: pd.DataFrame) -> pd.DataFrame:
    """As a paper lays it out, with a column for each group."""
    columns = {
        group: [_cell(line) for line in lines.itertuples()]
        for group, lines in table.groupby("group", sort=False)
    }
    first = table[table["group"] == "All"].reset_index(drop=True)
    names = first["variable"].mask(first["variable"] == first["variable"].shift(), "")
    return pd.DataFrame({"Variable": names, "Level": first["level"], **columns})


def _lines(
    outcome: Outcome, rows: pd.DataFrame, variables: Mapping[str, pd.Series], has_one_row_each: bool
) -> Iterator[dict[str, Any]]:
    yield {"variable": "Patients", "level": "", "count": rows["patient_id"].nunique()}
    if not has_one_row_each:
        yield {"variable": "Examples", "level": "", "count": len(rows)}
    for name, everyone in variables.items():
        values = everyone[rows.index]
        if is_category(values):
            yield from (_count(name, level, values == level) for level in values.cat.categories)
            if MISSING not in values.cat.categories:
                yield _count(name, MISSING, values.isna())
        else:
            yield _quartiles(name, values.quantile([0.25, 0.5, 0.75]))
            yield _count(name, MISSING, values.isna())
    yield from _outcome_lines(outcome, rows)


def _outcome_lines(outcome: Outcome, rows: pd.DataFrame) -> Iterator[dict[str, Any]]:
    labels = rows[outcome.name]
    if isinstance(outcome.kind, Multiclass):
        for number, name in enumerate(outcome.kind.classes):
            yield _count(outcome.name, name, labels == number)
    elif isinstance(outcome.kind, Numeric):
        yield _quartiles(outcome.name, labels.quantile([0.25, 0.5, 0.75]))
    elif outcome.time_column is None:
        yield _count(outcome.name, "positive", labels == 1)
    else:
        times = rows[outcome.time_column]
        yield _count(outcome.name, "event", labels == 1)
        yield _count(outcome.name, "censored", labels == 0)
        yield _quartiles(f"Follow-up, {outcome.unit}", time_quartiles(times, labels == 0))
        yield _quartiles(f"Time to the event, {outcome.unit}", time_quartiles(times, labels == 1))


def _count(variable: str, level: str, is_counted: pd.Series) -> dict[str, Any]:
    return {"variable": variable, "level": level, "count": is_counted.sum(), "share": is_counted.mean()}


def _quartiles(variable: str, quartiles: Any) -> dict[str, Any]:
    return {"variable": variable, "level": _MEDIAN, **dict(zip(_QUARTILES, quartiles, strict=True))}


def _cell(line: Any) -> str:
    if pd.isna(line.count):
        low, median, high = (significant(getattr(line, name)) or "n/a" for name in _QUARTILES)
        return f"{median} ({low} to {high})"
    return f"{line.count:,}" + ("" if np.isnan(line.share) else f" ({line.share:.1%})")
