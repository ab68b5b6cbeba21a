"""From the trials' predictions to metrics, the paper's Table 2, subgroups and comparisons."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from longnote.corpus.labels import KEYS
from longnote.evaluation.bootstrap import PatientBootstrap, interval, p_value
from longnote.evaluation.paired import holm
from longnote.schema import Scores
from longnote.tasks.outcome.kinds import OutcomeKind
from longnote.tasks.outcome.methods import COVARIATES
from longnote.tasks.outcome.splits import EVERYONE
from longnote.tasks.outcome.study.grid import Trial

SYSTEM = ["outcome", "method", "model"]
_COMPARISONS = ["outcome", "method_a", "method_b", "metric", "seeds", "difference", "difference_std"]
_COMPARISONS += ["ci_low", "ci_high", "p_bootstrap", "p_bootstrap_holm"]
_FEWEST_FOR_AN_INTERVAL = 5  # of what the kind counts. Resamples of fewer hardly differ


@dataclass(frozen=True)
class Results:
    """The outcome study's tables, computed from each trial's scores. A seed's folds are pooled."""

    grid: Sequence[Sequence[Trial]]
    scored: Mapping[Trial, pd.DataFrame]  # each finished trial's `split`, labels and predictions by `example`
    rows: pd.DataFrame  # of the examples
    groups: pd.DataFrame  # for each example, its group under each subgroup column
    kinds: Mapping[str, OutcomeKind]  # by outcome

    @cached_property
    def validation(self) -> dict[Trial, float]:
        """Each finished trial's main metric on its validation examples."""
        return {
            trial: kind.measure(rows[rows["split"] == "validation"])[kind.main_metric]
            for trial, rows in self.scored.items()
            for kind in [self.kinds[trial.outcome]]
        }

    @cached_property
    def chosen(self) -> list[Trial]:
        """Each cell's best candidate on its own validation patients. If all failed, the first stands for them."""
        return [max(cell, key=lambda trial: self.validation.get(trial, -np.inf)) for cell in self.grid]

    @cached_property
    def tested(self) -> dict[Any, pd.DataFrame]:
        """The test examples of each (outcome, method, model, seed) that finished in every fold."""
        return {
            run: pd.concat(map(self._test_rows, trials), ignore_index=True)
            for run, trials in self._runs.items()
            if all(trial in self.scored for trial in trials)
        }

    @property
    def predictions(self) -> pd.DataFrame:
        tables = [
            rows.drop(columns="example").rename(columns={"score": self.kinds[outcome].score_column})
            for (outcome, *_), rows in self.tested.items()
        ]
        if not tables:
            return pd.DataFrame(columns=[*SYSTEM, "seed", *KEYS.names, "label", "probability"])
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The test metrics of each outcome, method and seed. A failed one keeps its row, with no figures."""
        rows = [
            dict(zip([*SYSTEM, "seed"], run, strict=True)) | self._summary(trials, self.tested.get(run))
            for run, trials in self._runs.items()
        ]
        return pd.DataFrame(rows, columns=[*SYSTEM, "seed", *self._summary_columns])

    @property
    def folds(self) -> pd.DataFrame:
        """The same for each fold alone, if there are folds."""
        rows = [
            trial.labels | self._summary([trial], self._test_rows(trial) if trial in self.scored else None)
            for trial in self.chosen
            if trial.fold not in (None, EVERYONE)
        ]
        return pd.DataFrame(rows, columns=[*SYSTEM, "seed", "fold", *self._summary_columns] if rows else [])

    @property
    def search(self) -> pd.DataFrame:
        """Each candidate of each hyperparameter search, with its validation score."""
        return pd.DataFrame(
            trial.row | self._validation([trial]) for cell in self.grid if len(cell) > 1 for trial in cell
        )

    @cached_property
    def complete(self) -> dict[Any, pd.DataFrame]:
        """The test examples of each (outcome, method, model) that finished in every seed."""
        seeds = defaultdict(list)
        for run in self._runs:
            seeds[run[:3]].append(run)
        return {
            system: pd.concat([self.tested[run] for run in runs], ignore_index=True)
            for system, runs in seeds.items()
            if all(run in self.tested for run in runs)
        }

    @cached_property
    def means(self) -> pd.DataFrame:
        """Table 2: each method's mean metrics. The spread is over seeds, and the interval over patients."""
        rows = [
            dict(zip(SYSTEM, system, strict=True))
            | (self._figures(self.complete[system], self._overall[system]) if system in self.complete else {})
            for system in dict.fromkeys(run[:3] for run in self._runs)
        ]
        return pd.DataFrame(rows, columns=[*SYSTEM, *self._figure_columns])

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """The test metrics of each method within each subgroup."""
        rows = [
            dict(zip(SYSTEM, system, strict=True))
            | {"subgroup": name, "group": group}
            | self._figures(members, self._resampled(members))
            for name, groups in self.groups.items()
            for system, tested in self.complete.items()
            for group, members in tested.groupby(
                groups.array.take(tested["example"].to_numpy()), observed=True
            )
        ]
        return pd.DataFrame(rows, columns=[*SYSTEM, "subgroup", "group", *self._figure_columns])

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """A bootstrap test of the main metric for every pair of methods, Holm-adjusted within each outcome."""
        by_seed = {system: self._by_seed(rows) for system, rows in self.complete.items()}
        rows = []
        for b, a in (pair for pair in combinations(self.complete, 2) if pair[0][0] == pair[1][0]):
            metric = self.kinds[a[0]].main_metric
            seeds, patients = by_seed[a][metric] - by_seed[b][metric], self._overall[a] - self._overall[b]
            row = [a[0], a[1], b[1], metric, len(seeds), seeds.mean(), seeds.std()]
            rows.append([*row, *interval(patients), p_value(patients), np.nan])
        table = pd.DataFrame(rows, columns=_COMPARISONS)
        return table.assign(p_bootstrap_holm=table.groupby("outcome")["p_bootstrap"].transform(holm))

    @property
    def added_by_notes(self) -> pd.DataFrame:
        """The comparisons with the model of the covariates alone."""
        return self.comparisons[self.comparisons["method_b"] == COVARIATES]

    @cached_property
    def _runs(self) -> dict[Any, list[Trial]]:
        runs = defaultdict(list)
        for trial in (trial for trial in self.chosen if trial.fold != EVERYONE):
            runs[trial.outcome, trial.method, trial.model, trial.seed].append(trial)
        return runs

    def _test_rows(self, trial: Trial) -> pd.DataFrame:
        rows = self.scored[trial].query("split == 'test'").drop(columns="split")
        known = rows.join(self.rows[KEYS.names], on="example").assign(**trial.labels)
        return known[[*trial.labels, *KEYS.names, *rows.columns]]

    def _validation(self, trials: Sequence[Trial]) -> dict[str, float]:
        mean = fmean(self.validation.get(trial, np.nan) for trial in trials)
        return {f"validation_{self.kinds[trials[0].outcome].main_metric}": mean}

    def _summary(self, trials: Sequence[Trial], tested: pd.DataFrame | None) -> dict[str, Any]:
        return {
            **({} if tested is None else self.kinds[trials[0].outcome].measure(tested)),
            **self._validation(trials),
            "parameters": "; ".join(dict.fromkeys(trial.parameters_text for trial in trials)),
            "status": "failed" if tested is None else "done",
        }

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

    def _figures(self, tested: pd.DataFrame, resampled: Scores) -> dict[str, Any]:
        kind, by_seed = self._kind_of(tested), self._by_seed(tested)
        labels = tested.drop_duplicates("example")["label"].to_numpy(float)
        figures: dict[str, Any] = {"examples": len(labels), **kind.sizes(labels)}
        figures |= by_seed.mean().to_dict() | by_seed.std().add_suffix("_std").to_dict()
        least = min(kind.count(labels), tested["patient_id"].nunique())
        if least >= _FEWEST_FOR_AN_INTERVAL and len(set(bounds := interval(resampled))) == 2:
            figures |= {f"{kind.main_metric}_low": bounds[0], f"{kind.main_metric}_high": bounds[1]}
        return figures

    @cached_property
    def _bootstrap(self) -> PatientBootstrap:
        """With enough resamples that the smallest p is still 0.02 after Holm's adjustment."""
        pairs = math.comb(self.metrics["method"].nunique(), 2)
        patients = pd.concat(rows["patient_id"] for rows in self.tested.values()).unique()
        return PatientBootstrap(patients, max(2000, 100 * pairs))

    @cached_property
    def _overall(self) -> dict[Any, Scores]:
        return {system: self._resampled(rows) for system, rows in self.complete.items()}

    def _resampled(self, tested: pd.DataFrame) -> Scores:
        return self._bootstrap.mean(self._kind_of(tested).resampled, tested, "patient_id")

    def _by_seed(self, tested: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame([self._kind_of(tested).measure(rows) for _, rows in tested.groupby("seed")])

    def _kind_of(self, tested: pd.DataFrame) -> OutcomeKind:
        return self.kinds[tested["outcome"].iloc[0]]
