"""From the trials' predictions to metrics, the paper's Table 2, subgroups and comparisons."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from longnote.corpus.examples.table import KEYS
from longnote.evaluation.bootstrap import PatientBootstrap
from longnote.evaluation.estimates import Estimate
from longnote.evaluation.paired import holm
from longnote.studies.results import BaseResults
from longnote.tasks.outcome.kinds import OutcomeKind
from longnote.tasks.outcome.methods import COVARIATES
from longnote.tasks.outcome.splits import EVERYONE
from longnote.tasks.outcome.study.grid import Trial

TEXT_SCORE = "text_score"  # the column of the notes' part of a prediction that also had covariates
_COMPARISONS = ["outcome", "method_a", "method_b", "metric", "seeds", "difference", "difference_std"]
_COMPARISONS += ["ci_low", "ci_high", "p_bootstrap", "p_bootstrap_holm"]
_FEWEST_FOR_AN_INTERVAL = 5  # of what the kind counts. Resamples of fewer hardly differ


class System(NamedTuple):
    """A row of Table 2."""

    outcome: str
    method: str
    model: str


class Run(NamedTuple):
    """A row of metrics.csv: a system under one seed, in all of its folds."""

    outcome: str
    method: str
    model: str
    seed: int


@dataclass(frozen=True)
class Results(BaseResults[Trial]):
    """The outcome study's tables, computed from each trial's scores. A seed's folds are pooled."""

    rows: pd.DataFrame  # of the examples
    groups: pd.DataFrame  # for each example, its group under each subgroup column
    kinds: Mapping[str, OutcomeKind]  # by outcome

    def main_metric(self, trial: Trial) -> str:
        return self.kinds[trial.outcome].main_metric

    def main_score(self, trial: Trial, rows: pd.DataFrame) -> float:
        return self.kinds[trial.outcome].measure(rows)[self.main_metric(trial)]

    @cached_property
    def tested(self) -> dict[Run, pd.DataFrame]:
        """The test examples of each run that finished in every fold."""
        return {
            run: pd.concat(map(self._with_keys, trials), ignore_index=True)
            for run, trials in self._runs.items()
            if all(trial in self.scored for trial in trials)
        }

    @property
    def predictions(self) -> pd.DataFrame:
        tables = [
            rows.drop(columns="example").rename(columns={"score": self.kinds[run.outcome].score_column})
            for run, rows in self.tested.items()
        ]
        if not tables:
            return pd.DataFrame(columns=[*Run._fields, *KEYS.names, "label", "probability"])
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The test metrics of each outcome, method and seed. A failed one keeps its row, with no figures."""
        rows = [
            run._asdict() | self._summary(trials, self.tested.get(run)) for run, trials in self._runs.items()
        ]
        return pd.DataFrame(rows, columns=[*Run._fields, *self._summary_columns])

    @property
    def folds(self) -> pd.DataFrame:
        """The same for each fold alone, if there are folds."""
        rows = [
            trial.labels | self._summary([trial], self._with_keys(trial) if trial in self.scored else None)
            for trial in self.finals
            if trial.fold not in (None, EVERYONE)
        ]
        return pd.DataFrame(rows, columns=[*Run._fields, "fold", *self._summary_columns] if rows else [])

    @cached_property
    def complete(self) -> dict[System, pd.DataFrame]:
        """The test examples of each system that finished in every seed."""
        return {
            system: pd.concat([self.tested[run] for run in runs], ignore_index=True)
            for system, runs in self._seeds.items()
            if all(run in self.tested for run in runs)
        }

    @cached_property
    def means(self) -> pd.DataFrame:
        """Table 2: each method's mean metrics. The spread is over seeds, and the interval over patients."""
        figures = {
            system: self._figures(tested, self._estimates[system]) for system, tested in self.complete.items()
        }
        rows = [system._asdict() | figures.get(system, {}) for system in self._seeds]
        return pd.DataFrame(rows, columns=[*System._fields, *self._figure_columns])

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """The test metrics of each method within each subgroup."""
        rows = [
            system._asdict()
            | {"subgroup": name, "group": group}
            | self._figures(members, self._estimate(members))
            for name, groups in self.groups.items()
            for system, tested in self.complete.items()
            for group, members in tested.groupby(
                groups.array.take(tested["example"].to_numpy()), observed=True
            )
        ]
        return pd.DataFrame(rows, columns=[*System._fields, "subgroup", "group", *self._figure_columns])

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """A bootstrap test of the main metric for every pair of methods, Holm-adjusted within each outcome."""
        rows = [
            {"outcome": a.outcome, "method_a": a.method, "method_b": b.method}
            | self._estimates[a].minus(self._estimates[b])
            for b, a in combinations(self.complete, 2)
            if a.outcome == b.outcome
        ]
        table = pd.DataFrame(rows, columns=_COMPARISONS)
        return table.assign(p_bootstrap_holm=table.groupby("outcome")["p_bootstrap"].transform(holm))

    @property
    def added_by_notes(self) -> pd.DataFrame:
        """The comparisons with the model of the covariates alone."""
        return self.comparisons[self.comparisons["method_b"] == COVARIATES]

    @property
    def resamples(self) -> int:
        """Enough for the bootstrap that the smallest p is still 0.02 after Holm's adjustment."""
        return max(2000, 100 * math.comb(self.metrics["method"].nunique(), 2))

    def of_outcome(self, outcome: str) -> dict[str, pd.DataFrame]:
        """The part of `complete` that is of this outcome, by method."""
        return {system.method: rows for system, rows in self.complete.items() if system.outcome == outcome}

    @cached_property
    def _runs(self) -> dict[Run, list[Trial]]:
        runs = defaultdict(list)
        for trial in (trial for trial in self.finals if trial.fold != EVERYONE):
            runs[Run(trial.outcome, trial.method, trial.model, trial.seed)].append(trial)
        return runs

    @cached_property
    def _seeds(self) -> dict[System, list[Run]]:
        seeds = defaultdict(list)
        for run in self._runs:
            seeds[System(run.outcome, run.method, run.model)].append(run)
        return seeds

    def _with_keys(self, trial: Trial) -> pd.DataFrame:
        """The trial's test rows, with its labels and the examples' ids."""
        rows = self.test_rows(trial).drop(columns="split")
        known = rows.join(self.rows[KEYS.names], on="example").assign(**trial.labels)
        return known[[*trial.labels, *KEYS.names, *rows.columns]]

    def _summary(self, trials: Sequence[Trial], tested: pd.DataFrame | None) -> dict[str, Any]:
        measured = None if tested is None else self._kind_of(tested).measure(tested)
        return self.figures_of(trials, measured)

    @cached_property
    def _summary_columns(self) -> list[str]:
        names = [name for kind in self.kinds.values() for name in kind.metrics]
        names += [f"validation_{kind.main_metric}" for kind in self.kinds.values()]
        return [*dict.fromkeys(names), "parameters", "status"]

    @cached_property
    def _figure_columns(self) -> list[str]:
        kinds = self.kinds.values()
        names = ["examples", *(name for kind in kinds for name in kind.sizes(np.zeros(0)))]
        names += [name + suffix for kind in kinds for name in kind.metrics for suffix in ("", "_std")]
        names += [kind.main_metric + suffix for kind in kinds for suffix in ("_low", "_high")]
        return list(dict.fromkeys(names))

    def _figures(self, tested: pd.DataFrame, estimate: Estimate) -> dict[str, Any]:
        kind = self._kind_of(tested)
        labels = tested.drop_duplicates("example")["label"].to_numpy(float)
        figures = {"examples": len(labels), **kind.sizes(labels), **estimate.means}
        evidence = min(kind.count(labels), tested["patient_id"].nunique())
        has_interval = evidence >= _FEWEST_FOR_AN_INTERVAL and len(set(estimate.bounds.values())) == 2
        return figures | estimate.bounds if has_interval else figures

    @cached_property
    def _bootstrap(self) -> PatientBootstrap:
        patients = pd.concat(rows["patient_id"] for rows in self.tested.values()).unique()
        return PatientBootstrap(patients, self.resamples)

    @cached_property
    def _estimates(self) -> dict[System, Estimate]:
        return {system: self._estimate(rows) for system, rows in self.complete.items()}

    def _estimate(self, tested: pd.DataFrame) -> Estimate:
        kind = self._kind_of(tested)
        by_seed = pd.DataFrame([kind.measure(rows) for _, rows in tested.groupby("seed")])
        return Estimate(by_seed, kind.main_metric, self._bootstrap.mean(kind.resampled, tested, "patient_id"))

    def _kind_of(self, tested: pd.DataFrame) -> OutcomeKind:
        return self.kinds[tested["outcome"].iloc[0]]
