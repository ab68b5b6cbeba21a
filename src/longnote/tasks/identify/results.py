"""From the trials' predictions to metrics, the paper's Table 2, and the comparisons."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import pandas as pd
from sklearn.metrics import roc_auc_score

from longnote.evaluation.bootstrap import PatientBootstrap, interval
from longnote.evaluation.metrics import classification_metrics
from longnote.evaluation.paired import holm, paired_test
from longnote.schema import Scores
from longnote.tasks.identify.trial import MATCHER_FEATURES, Trial

METRICS = ["accuracy", "precision", "recall", "f1", "auc", "top1"]
_LABELS = ["encoder", "model", "pooling", "features", "classifier", "seed"]
_COMPARISONS = [
    *(
        "between",
        "features",
        "encoder_a",
        "pooling_a",
        "encoder_b",
        "pooling_b",
        "metric",
        "seeds",
        "difference",
    ),
    *("ci_low", "ci_high", "p_paired", "p_corrected", "p_paired_holm", "p_corrected_holm", "remark"),
    "features_b",
]
# The effect of windows, and that of splitting sentences.
_CONTROLLED = [{"bert_te_sentences", "bert_te_sliding"}, {"bert_te_sentences", "bert_te"}]


class Row(NamedTuple):
    """A row of Table 2."""

    encoder: str
    model: str
    pooling: str
    features: str


def validation_auc(predictions: pd.DataFrame) -> float | None:
    """The AUC of a trial's validation pairs, or None if it has none."""
    rows = predictions[predictions["split"] == "validation"]
    return float(roc_auc_score(rows["label"], rows["score"])) if len(rows) else None


@dataclass(frozen=True)
class Results:
    """The identification study's tables, computed from each trial's scored pairs."""

    scored: Mapping[Trial, pd.DataFrame | None]  # every final trial's pairs; None if it failed
    select_on: str
    test_to_train: float

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The test pairs of every finished trial."""
        columns = [
            *_LABELS,
            "note_id",
            "true_patient_id",
            "patient_id",
            "label",
            "score",
            "predicted",
            "ranked_first",
        ]
        tested = [self._tested(trial).assign(**trial.labels) for trial in self._finished]
        return pd.concat(tested, ignore_index=True)[columns] if tested else pd.DataFrame(columns=columns)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The test metrics of each trial. A failed one keeps its row, with no figures."""
        rows = [
            trial.labels
            | self._measured.get(trial, {})
            | {"parameters": trial.parameters_text, "status": "done" if trial in self._measured else "failed"}
            for trial in self.scored
        ]
        return pd.DataFrame(rows, columns=[*_LABELS, *METRICS, "validation_auc", "parameters", "status"])

    @cached_property
    def chosen(self) -> dict[Row, list[Trial]]:
        """Each row's best classifier in each seed. Empty if any of its trials failed: the best is then unknown."""
        rows: dict[Row, list[Trial]] = {}
        for trial in self.scored:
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
            figures: dict[str, Any] = {"classifier": "failed"}
            if trials:
                by_seed = pd.DataFrame(
                    [self._measured[trial] for trial in trials], columns=METRICS, dtype=float
                )
                figures = {"classifier": ", ".join(dict.fromkeys(trial.classifier for trial in trials))}
                figures |= by_seed.mean().to_dict() | by_seed.std().add_suffix("_std").to_dict()
                figures["auc_low"], figures["auc_high"] = interval(self._resampled[row])
            rows.append(row._asdict() | figures | {"selected_on": self.select_on})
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
        return pd.concat([self._tested(trial).assign(seed=trial.seed) for trial in self.chosen[row]])

    @cached_property
    def _finished(self) -> dict[Trial, pd.DataFrame]:
        return {trial: rows for trial, rows in self.scored.items() if rows is not None}

    @cached_property
    def _measured(self) -> dict[Trial, dict[str, Any]]:
        measured = {}
        for trial, rows in self._finished.items():
            first = rows["ranked_first"].dropna()
            extra = {
                "top1": float(first.mean()) if len(first) else None,
                "validation_auc": validation_auc(rows),
            }
            measured[trial] = classification_metrics(self._tested(trial)) | extra
        return measured

    @cached_property
    def _resampled(self) -> dict[Row, Scores]:
        bootstrap = PatientBootstrap(self.predictions["true_patient_id"].unique())
        complete = [row for row, trials in self.chosen.items() if trials]
        return {row: bootstrap.mean_auc(self.best_predictions(row), "true_patient_id") for row in complete}

    def _tested(self, trial: Trial) -> pd.DataFrame:
        rows = self._finished[trial]
        return rows[rows["split"] == "test"]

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
        return [max(others, key=lambda trial: self._measured[trial]["validation_auc"]) for others in by_seed]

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
        aucs = [[self._measured[trial]["auc"] for trial in self.chosen[row]] for row in (a, b)]
        low, high = interval(self._resampled[a] - self._resampled[b])
        return {
            "between": between,
            "features": a.features,
            "features_b": b.features,
            "metric": "auc",
            "seeds": len(aucs[0]),
            "encoder_a": a.encoder,
            "pooling_a": a.pooling,
            "encoder_b": b.encoder,
            "pooling_b": b.pooling,
            "ci_low": low,
            "ci_high": high,
            **vars(paired_test(aucs[0], aucs[1], self.test_to_train)),
        }
