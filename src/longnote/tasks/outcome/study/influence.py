"""Explain a study: the terms and covariates that carry its linear and stacked models."""

from collections.abc import Iterator, Mapping

import pandas as pd

from longnote.tasks.outcome.kinds import Multiclass, OutcomeKind
from longnote.tasks.outcome.labels.covariates import CovariateCoding
from longnote.tasks.outcome.methods import COVARIATES
from longnote.tasks.outcome.saved import FittedWeights
from longnote.tasks.outcome.study.grid import Trial

_MOST = 50
_COLUMNS = ["outcome", "method", "source", "term", "class", "influence"]


def influence_table(models: Mapping[Trial, FittedWeights], kinds: Mapping[str, OutcomeKind]) -> pd.DataFrame:
    """The strongest terms and covariates of each model. Influence is the output's change per standard deviation."""
    tables = [
        _strongest(influence, kinds[trial.outcome]).assign(**trial.labels, source=source)
        for trial, learned in models.items()
        for source, influence in _influences(learned)
    ]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=_COLUMNS)
    return table[[name for name in _COLUMNS if name in table]]


def _influences(learned: FittedWeights) -> Iterator[tuple[str, pd.DataFrame]]:
    for model in filter(None, learned.without(COVARIATES)):
        if "influence" in model.arrays:
            yield "notes", pd.DataFrame(model.arrays["influence"], model.parts["vocabulary"])
        if "coding" in model.parts:
            names = CovariateCoding(model.parts["coding"]).names
            yield "covariates", pd.DataFrame(model.arrays["covariate_influence"], names)


def _strongest(influence: pd.DataFrame, kind: OutcomeKind) -> pd.DataFrame:
    if isinstance(kind, Multiclass):
        classes = influence.set_axis(kind.classes, axis=1)
        table = pd.DataFrame({"class": classes.idxmax(axis=1), "influence": classes.max(axis=1)})
    else:
        table = influence.set_axis(["influence"], axis=1)
    table = table[table["influence"] != 0].sort_values("influence", key=abs, ascending=False, kind="stable")
    return table.head(_MOST).reset_index(names="term")
