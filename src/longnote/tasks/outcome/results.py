"""From the trials' predictions to metrics, the paper's Table 2, subgroups and comparisons."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from longnote.corpus.labels import KEYS
from longnote.evaluation.bootstrap import PatientBootstrap, interval, p_value
from longnote.evaluation.metrics import probability_metrics
from longnote.evaluation.paired import holm
from longnote.schema import Scores
from longnote.tasks.outcome.grid import Trial

METRICS = ["auroc", "auprc", "brier"]
_SYSTEM = ["outcome", "method", "model"]
_SPREADS = [name + suffix for name in METRICS for suffix in ("", "_std")]
_FIGURES = ["examples", "positives", *_SPREADS, "auroc_low", "auroc_high"]
_COMPARISONS = ["outcome", "method_a", "method_b", "metric", "seeds", "difference", "difference_std"]
_COMPARISONS += ["ci_low", "ci_high", "p_bootstrap", "p_bootstrap_holm"]


@dataclass(frozen=True)
class Results:
    """The outcome study's tables, computed from each trial's scores."""

    grid: Sequence[Sequence[Trial]]
    scored: Mapping[Trial, pd.DataFrame]  # each finished trial's `example`, `split`, `label` and `score`
    rows: pd.DataFrame  # of the examples
    groups: pd.DataFrame  # for each example, its group under each subgroup column

    @cached_property
    def validation_auroc(self) -> dict[Trial, float]:
        return {
            trial: probability_metrics(rows[rows["split"] == "validation"])["auroc"]
            for trial, rows in self.scored.items()
        }

    @cached_property
    def chosen(self) -> list[Trial]:
        """Each cell's best candidate on its own validation patients. If all failed, the first stands for them."""
        return [max(cell, key=lambda trial: self.validation_auroc.get(trial, -1)) for cell in self.grid]

    @cached_property
    def tested(self) -> pd.DataFrame:
        """The chosen trials' test examples."""
        finished = [
            self._test_rows(trial).assign(**trial.labels) for trial in self.chosen if trial in self.scored
        ]
        columns = [*_SYSTEM, "seed", "example", *KEYS.names, "label", "score"]
        return pd.concat(finished, ignore_index=True)[columns] if finished else pd.DataFrame(columns=columns)

    @property
    def predictions(self) -> pd.DataFrame:
        return self.tested.drop(columns="example").rename(columns={"score": "probability"})

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The test metrics of each outcome, method and seed. A failed one keeps its row, with no figures."""
        rows = [
            trial.labels
            | (probability_metrics(self._test_rows(trial)) if trial in self.scored else {})
            | {"validation_auroc": self.validation_auroc.get(trial), "parameters": trial.parameters_text}
            | {"status": "done" if trial in self.scored else "failed"}
            for trial in self.chosen
        ]
        return pd.DataFrame(
            rows, columns=[*_SYSTEM, "seed", *METRICS, "validation_auroc", "parameters", "status"]
        )

    @property
    def search(self) -> pd.DataFrame:
        """Each candidate of each hyperparameter search, with its validation AUROC."""
        return pd.DataFrame(
            trial.row | {"validation_auroc": self.validation_auroc.get(trial)}
            for cell in self.grid
            if len(cell) > 1
            for trial in cell
        )

    @cached_property
    def complete(self) -> dict[Any, pd.DataFrame]:
        """The test examples of each (outcome, method, model) that finished in every seed."""
        failed = set(self.metrics.loc[self.metrics["status"] == "failed", _SYSTEM].itertuples(index=False))
        return {
            system: rows for system, rows in self.tested.groupby(_SYSTEM, sort=False) if system not in failed
        }

    @cached_property
    def means(self) -> pd.DataFrame:
        """Table 2: each method's mean metrics. The spread is over seeds, and the interval over patients."""
        systems = self.metrics[_SYSTEM].drop_duplicates().itertuples(index=False)
        rows = [
            system._asdict() | (self._figures(self.complete[system]) if system in self.complete else {})
            for system in systems
        ]
        return pd.DataFrame(rows, columns=[*_SYSTEM, *_FIGURES])

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """The test metrics of each method within each subgroup."""
        rows = [
            dict(zip(_SYSTEM, system, strict=True))
            | {"subgroup": name, "group": group}
            | self._figures(members)
            for name, groups in self.groups.items()
            for system, tested in self.complete.items()
            for group, members in tested.groupby(
                groups.array.take(tested["example"].to_numpy()), observed=True
            )
        ]
        return pd.DataFrame(rows, columns=[*_SYSTEM, "subgroup", "group", *_FIGURES])

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """A bootstrap test of the AUROC for every pair of methods, Holm-adjusted within each outcome."""
        resampled = {system: self._resampled(rows) for system, rows in self.complete.items()}
        by_seed = {system: _by_seed(rows)["auroc"] for system, rows in self.complete.items()}
        rows = []
        for b, a in (pair for pair in combinations(self.complete, 2) if pair[0][0] == pair[1][0]):
            seeds, patients = by_seed[a] - by_seed[b], resampled[a] - resampled[b]
            row = [a[0], a[1], b[1], "auroc", len(seeds), seeds.mean(), seeds.std()]
            rows.append([*row, *interval(patients), p_value(patients), np.nan])
        table = pd.DataFrame(rows, columns=_COMPARISONS)
        return table.assign(p_bootstrap_holm=table.groupby("outcome")["p_bootstrap"].transform(holm))

    def _test_rows(self, trial: Trial) -> pd.DataFrame:
        rows = self.scored[trial]
        return rows[rows["split"] == "test"].join(self.rows[KEYS.names], on="example")

    def _figures(self, tested: pd.DataFrame) -> dict[str, Any]:
        by_seed, labels = _by_seed(tested), tested.drop_duplicates("example")["label"]
        figures = {"examples": len(labels), "positives": int(labels.sum())}
        figures |= by_seed.mean().to_dict() | by_seed.std().add_suffix("_std").to_dict()
        if labels.nunique() == 2:
            figures |= zip(("auroc_low", "auroc_high"), interval(self._resampled(tested)), strict=True)  # type: ignore[arg-type]
        return figures

    @cached_property
    def _bootstrap(self) -> PatientBootstrap:
        """With enough resamples that the smallest p is still 0.02 after Holm's adjustment."""
        pairs = math.comb(self.metrics["method"].nunique(), 2)
        return PatientBootstrap(self.tested["patient_id"].unique(), max(2000, 100 * pairs))

    def _resampled(self, tested: pd.DataFrame) -> Scores:
        return self._bootstrap.mean_auc(tested, "patient_id")


def _by_seed(tested: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame([probability_metrics(rows) for _, rows in tested.groupby("seed")])
