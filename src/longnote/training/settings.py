"""The settings of what is fitted. They import nothing heavy."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from longnote.settings import Settings, Several

ClassifierName = Literal["lr", "rf", "dt", "svm", "xgboost"]


def _as_number_if_one(value: object) -> object:
    """YAML reads 1e-4 as text."""
    return float(value) if isinstance(value, str) and re.fullmatch(r"-?[\d.]+[eE][+-]?\d+", value) else value


Value = Annotated[bool | int | float | str | None, BeforeValidator(_as_number_if_one)]


class Range(Settings):
    """A hyperparameter to sample. It is a whole number if both ends are."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 on a log scale")
        return self


Space = dict[str, Range | Annotated[Several[Value], Field(min_length=1)]]


class SearchSettings(Settings):
    panel = "The sweep"

    search: dict[ClassifierName, Space] = {}  # noqa: RUF012
    """For each classifier, its hyperparameters: a value, a list to try, or a range to sample."""
    search_samples: PositiveInt = 10
    """How many candidates to draw from a search space that holds a range."""


class TrainingSettings(Settings):
    panel = "HAN and HTN"

    epochs: NonNegativeInt = 30
    """The most epochs of training. With 0, a network keeps its random weights."""
    patience: PositiveInt = 3
    """Stop after this many epochs without a better held-out loss."""
    batch_size: int = Field(32, ge=2)
    """Patients in a step, over all workers together."""
    learning_rate: PositiveFloat = 3e-4
    """AdamW's learning rate."""


class PieceSettings(Settings):
    panel = "Training"

    piece_size: PositiveInt = 8
    """The most sequences that a worker puts through a language model at once. Gradients accumulate over pieces."""


class ProvenanceSettings(Settings):
    panel = "The test set"

    allow_seen_patients: bool = False
    """Go on with a model that was trained on some of the test patients."""


class CleaningSettings(Settings):
    panel = "Reading the notes"

    clean_text: bool = False
    """Clean text as Clinical XLNet's authors did: lower case, with no bracketed spans and no digits."""
