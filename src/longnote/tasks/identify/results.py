"""From the trials' predictions to metrics, the paper's Table 2, and the comparisons."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import pandas as pd
from sklearn.metrics import roc_auc_score

from longnote.evaluation.bootstrap import PatientBootstrap
from longnote.evaluation.estimates import Estimate
from longnote.evaluation.metrics import classification_metrics
from longnote.evaluation.paired import holm
from longnote.studies.results import BaseResults
from longnote.tasks.identify.trial import MATCHER_FEATURES, Trial

METRICS = ["accuracy", "precision", "recall", "f1", "auc", "top1"]
_LABELS = ["encoder", "model", "pooling", "features", "classifier", "seed"]
_PREDICTIONS = ["note_id", "true_patient_id", "patient_id", "label", "score", "predicted", "ranked_first"]
_COMPARISONS = ["between", "features", "encoder_a", "pooling_a", "encoder_b", "pooling_b", "metric", "seeds"]
_COMPARISONS += ["difference", "ci_low", "ci_high", "p_paired", "p_corrected"]
_COMPARISONS += ["p_paired_holm", "p_corrected_holm", "remark", "features_b"]
# The effect of windows, and that of splitting sentences.
_CONTROLLED = [{"bert_te_sentences", "bert_te_sliding"}, {"bert_te_sentences", "bert_te"}]


class Row(NamedTuple):
    """A row of Table 2."""

    encoder: str
    model: str
    pooling: str
    features: str


@dataclass(frozen=True)
class Results(BaseResults[Trial]):
    """The identification study's tables, computed from each trial's scored pairs."""

    select_on: str
    test_to_train: float

    def main_metric(self, trial: Trial) -> str:
        return "auc"

    def main_score(self, trial: Trial, rows: pd.DataFrame) -> float:
        return float(roc_auc_score(rows["label"], rows["score"]))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The test pairs of every finished trial."""
        columns = [*_LABELS, *_PREDICTIONS]
        tested = [self.test_rows(trial).assign(**trial.labels) for trial in self._measured]
        return pd.concat(tested, ignore_index=True)[columns] if tested else pd.DataFrame(columns=columns)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The test metrics of each trial. A failed one keeps its row, with no figures."""
        rows = [trial.labels | self.figures_of([trial], self._measured.get(trial)) for trial in self.finals]
        return pd.DataFrame(rows, columns=[*_LABELS, *METRICS, "validation_auc", "parameters", "status"])

    @cached_property
    def chosen(self) -> dict[Row, list[Trial]]:
        """Each row's best classifier in each seed. Empty if any of its trials failed: the best is then unknown."""
        rows: dict[Row, list[Trial]] = {}
        for trial in self.finals:
            rows.setdefault(Row(**vars(trial.system), features=trial.features), []).append(trial)
        return {
            row: self._choose(trials) if all(trial in self._measured for trial in trials) else []
            for row, trials in rows.items()
        }

    @cached_property
    def best(self) -> pd.DataFrame:
        """Table 2: the mean and the sample standard deviation over seeds, and an interval for the AUC."""
        rows = []
        for row, trials in self.chosen.items():
            classifiers = ", ".join(dict.fromkeys(trial.classifier for trial in trials))
            figures = self._estimates[row].means | self._estimates[row].bounds if trials else {}
            choice = {"classifier": classifiers or "failed", "selected_on": self.select_on}
            rows.append(row._asdict() | choice | figures)
        spread = [name + suffix for name in METRICS for suffix in ("", "_std")]
        return pd.DataFrame(
            rows, columns=[*Row._fields, "classifier", *spread, "auc_low", "auc_high", "selected_on"]
        )

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Paired tests of the AUC between rows of Table 2.

        Holm's adjustment is over a family: the comparisons of one kind with the same features.
        """
        table = pd.DataFrame([self._compare(*pair) for pair in self._compared()], columns=_COMPARISONS)
        for name in ("p_paired", "p_corrected"):
            table[f"{name}_holm"] = table.groupby(["between", "features"])[name].transform(holm)
        return table

    def best_predictions(self, row: Row) -> pd.DataFrame:
        """The test pairs of a row's best classifier, in every seed."""
        return pd.concat([self.test_rows(trial).assign(seed=trial.seed) for trial in self.chosen[row]])

    @cached_property
    def _measured(self) -> dict[Trial, dict[str, Any]]:
        """The test metrics of each final trial that finished."""
        measured = {}
        for trial in filter(self.scored.__contains__, self.finals):
            rows = self.test_rows(trial)
            ranked_first = rows["ranked_first"].dropna()
            top1 = float(ranked_first.mean()) if len(ranked_first) else None
            measured[trial] = classification_metrics(rows) | {"top1": top1}
        return measured

    @cached_property
    def _estimates(self) -> dict[Row, Estimate]:
        """Of each row whose trials all finished."""
        bootstrap = PatientBootstrap(self.predictions["true_patient_id"].unique())
        estimates = {}
        for row, trials in self.chosen.items():
            if trials:
                by_seed = pd.DataFrame([self._measured[trial] for trial in trials], dtype=float)
                resampled = bootstrap.mean_auc(self.best_predictions(row), "true_patient_id")
                estimates[row] = Estimate(by_seed, "auc", resampled)
        return estimates

    def _choose(self, trials: list[Trial]) -> list[Trial]:
        if self.select_on == "test":  # as the paper did: one classifier, by its mean over the seeds
            aucs = pd.Series(
                [self._measured[trial]["auc"] for trial in trials], [t.classifier for t in trials]
            )
            winner = aucs.groupby(level=0, sort=False).mean().idxmax()
            return [trial for trial in trials if trial.classifier == winner]
        by_seed = [
            [trial for trial in trials if trial.seed == seed] for seed in sorted({t.seed for t in trials})
        ]
        return [max(others, key=self.validation.__getitem__) for others in by_seed]

    def _compared(self) -> Iterator[tuple[str, Row, Row]]:
        """Poolings within each encoder, then encoders against the first and the control, pooling by pooling.

        Last, the matcher against the other rows of its encoder.
        """
        complete = [row for row, trials in self.chosen.items() if trials]
        alike = [
            (first, later) for first, later in combinations(complete, 2) if first.features == later.features
        ]
        yield from (("poolings", later, first) for first, later in alike if first.encoder == later.encoder)
        baseline = next(iter(self.chosen)).encoder
        for first, later in alike:
            is_wanted = first.encoder == baseline or {first.encoder, later.encoder} in _CONTROLLED
            if is_wanted and first.pooling == later.pooling:
                yield "encoders", later, first
        for fused in (row for row in complete if row.features == MATCHER_FEATURES):
            others = (row for row in complete if row.encoder == fused.encoder and row != fused)
            yield from (("classifiers", fused, other) for other in others)

    def _compare(self, between: str, a: Row, b: Row) -> dict[str, Any]:
        return {
            "between": between,
            "features": a.features,
            "encoder_a": a.encoder,
            "pooling_a": a.pooling,
            "features_b": b.features,
            "encoder_b": b.encoder,
            "pooling_b": b.pooling,
            **self._estimates[a].minus(self._estimates[b]),
            **self._estimates[a].t_test(self._estimates[b], self.test_to_train),
        }
