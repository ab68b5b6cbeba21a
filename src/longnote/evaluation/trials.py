"""What the trials of every study have in common."""

import json
from typing import Any

NO_MODEL = "none"  # in the `model` column of a trial that has no language model


class BaseTrial:
    """One fit of one model under one seed and one set of hyperparameters."""

    parameters: dict[str, Any]

    @property
    def labels(self) -> dict[str, str | int]:
        """The columns that identify the trial in the study's tables."""
        raise NotImplementedError

    @property
    def parameters_text(self) -> str:
        return json.dumps(self.parameters, sort_keys=True)

    @property
    def row(self) -> dict[str, Any]:
        """The labels and the hyperparameters, as the start of a row in a table."""
        return self.labels | {"parameters": self.parameters_text}
