"""What a kind of outcome defines: its loss, its predictions, its metrics and its plots."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from torch import Tensor

from longnote.evaluation.forecasts import Forecast
from longnote.schema import Indices, Scores

# For each method, its test rows.
Tested = Mapping[str, pd.DataFrame]


@dataclass(frozen=True)
class OutcomeKind:
    """A method gives **outputs**, (examples, `width`), such as logits. The kind says what they mean.

    **Rows** are a table of `label`, perhaps `time`, and the columns of `predictions`.
    """

    name: ClassVar[str]
    score_column: ClassVar[str]  # what users know `score` as
    boosting: ClassVar[dict[str, Any]]  # XGBoost's name for `loss`, and the base score of an output of 0
    evidence: ClassVar[str]  # what `count` counts
    # An event has these: what `regress` gives the logarithm of, and by which model.
    ratio: ClassVar[str] = ""
    regression: ClassVar[str] = ""

    @property
    def width(self) -> int:
        return 1

    @property
    def metrics(self) -> dict[str, str]:
        """The title of each metric. Models are chosen and compared by the first, and higher is better."""
        raise NotImplementedError

    @property
    def main_metric(self) -> str:
        return next(iter(self.metrics))

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}

    def fitted(self, labels: Scores, times: Scores | None) -> Self:
        """The kind with whatever it must learn from the training examples' labels."""
        return self

    def strata(self, labels: pd.Series) -> pd.Series:
        """The groups that every split should have its share of."""
        return labels

    def count(self, labels: Scores) -> int:
        """How much these labels can tell. With 0, the main metric is undefined."""
        raise NotImplementedError

    def sizes(self, labels: Scores) -> dict[str, int]:
        """What tables count, apart from patients and examples."""
        return {}

    def targets(self, labels: Scores) -> Scores:
        """The labels as `loss` takes them."""
        return labels

    def exposure(self, times: Scores) -> Scores:
        """What is added to an example's output before `loss`, given how long it was followed."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Each example's own, so that a batch can be cut into pieces and shared among workers."""
        raise NotImplementedError

    def label_columns(self, labels: Scores) -> dict[str, Any]:
        return {"label": labels.astype(np.int64)}

    def predictions(self, outputs: Scores) -> dict[str, Any]:
        """The columns that users get. One is named `score`."""
        raise NotImplementedError

    def tendency(self, outputs: Scores, own: Scores) -> Scores:
        """What an explanation explains: how far variants of an example lean towards its `own` prediction."""
        return outputs[:, 0]

    def measure(self, rows: pd.DataFrame) -> dict[str, float]:
        raise NotImplementedError

    def resampled(self, rows: pd.DataFrame, weights: Indices) -> Scores:
        """The main metric under each row of `weights`, (resamples, examples)."""
        raise NotImplementedError

    def baseline(self, labels: Scores) -> str:
        """In words, what a model without any input would reach."""
        raise NotImplementedError

    def forecasts(self, rows: pd.DataFrame) -> dict[float | None, Forecast]:
        """The predictions that should be calibrated, by their horizon if they have one."""
        raise NotImplementedError

    def log_ratios(self, rows: pd.DataFrame) -> Scores:
        """The predictions on the scale of `regress`."""
        raise NotImplementedError

    def regress(self, terms: Scores, rows: pd.DataFrame) -> pd.DataFrame:
        """The log of each term's `ratio`, as a table of `evaluation.regression`."""
        raise NotImplementedError

    def plots(self, tested: Tested) -> dict[str, str]:
        """Images that only this kind has, by their captions."""
        return {}
