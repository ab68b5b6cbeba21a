"""What the trials of every study have in common."""

import json
from collections.abc import Sequence
from typing import Any, Self, TypeVar

NO_MODEL = "none"  # in the `model` column of a trial that has no language model


class BaseTrial:
    """One fit of one model under one seed and one set of hyperparameters."""

    parameters: dict[str, Any]

    @property
    def labels(self) -> dict[str, str | int]:
        """The columns that identify the trial in the study's tables."""
        raise NotImplementedError

    @property
    def final(self) -> Self:
        """The trial that scores the test patients if this one wins its search. By default, this one does."""
        return self

    @property
    def parameters_text(self) -> str:
        return json.dumps(self.parameters, sort_keys=True)

    @property
    def row(self) -> dict[str, Any]:
        """The labels and the hyperparameters, as the start of a row in a table."""
        return self.labels | {"parameters": self.parameters_text}


T = TypeVar("T", bound=BaseTrial)

# A **cell** holds trials that differ in their hyperparameters alone: one trial, or the candidates of a search.
Grid = Sequence[Sequence[T]]
