"""The trials that the settings ask for."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from longnote.errors import InputError
from longnote.models.classifiers import Parameters, check_parameters
from longnote.models.search import expand
from longnote.tasks.outcome.methods import MEAN, SNIPPET_METHODS, WORD_METHODS
from longnote.tasks.outcome.settings import (
    MethodSettings,
    OutcomeStudySettings,
    SequenceSettings,
    SnippetTuningSettings,
    WordSettings,
)

NO_MODEL = "none"
# The settings that decide pre-finetuning, apart from how text is cut.
TUNING = {*SnippetTuningSettings.model_fields, "patience", "dropout"}
_CLASSIFIERS = {"tfidf": "lr", "xgboost": "xgboost"}


@dataclass(frozen=True)
class Trial:
    outcome: str
    method: str
    model: str
    seed: int
    parameters: Parameters = field(default_factory=dict, hash=False)

    @property
    def labels(self) -> dict[str, str | int]:
        return {"outcome": self.outcome, "method": self.method, "model": self.model, "seed": self.seed}

    @property
    def parameters_text(self) -> str:
        return json.dumps(self.parameters, sort_keys=True)

    def settings(self, study: OutcomeStudySettings) -> MethodSettings:
        """The study's, under this trial's hyperparameters where those are settings."""
        own = {} if self.method in _CLASSIFIERS else self.parameters
        shared = set(MethodSettings.model_fields) - {"model", "models"}
        return MethodSettings.load(**study.model_dump(include=shared) | own)


def hyperparameters(method: str) -> set[str]:
    """The settings that a network's training reads, and that `search` may vary."""
    if method in WORD_METHODS:
        return set(WordSettings.model_fields)
    if method == MEAN:
        return TUNING
    return TUNING | set(SequenceSettings.model_fields) if method in SNIPPET_METHODS else set()


def plan_grid(
    outcomes: Sequence[str], models: Mapping[str, str], settings: OutcomeStudySettings
) -> list[list[Trial]]:
    """For each row of metrics.csv, its one trial or the candidates of its search."""
    tried = {method: _candidates(method, settings) for method in settings.method}
    return [
        [
            Trial(outcome, method, models.get(method, NO_MODEL), seed, parameters)
            for parameters in tried[method]
        ]
        for outcome in outcomes
        for method in settings.method
        for seed in range(settings.seeds)
    ]


def _candidates(method: str, settings: OutcomeStudySettings) -> list[Parameters]:
    spaces = {str(name): space for name, space in settings.search.items()}
    # The ablation is of the same encoder, unless it has a search of its own.
    inherited = {name: values for name, values in spaces.get("clinical_xlnet", {}).items() if name in TUNING}
    space = spaces.get(method, inherited if method == MEAN else {})
    if method not in _CLASSIFIERS and (unknown := set(space) - hyperparameters(method)):
        raise InputError(
            f"'{min(unknown)}' in `search` is not a hyperparameter of {method}. "
            f"Use one of: {', '.join(sorted(hyperparameters(method)))}."
        )
    if "standardize" in space:
        raise InputError(f"'standardize' in `search` does not apply to {method}. Remove it.")
    drawn = expand(space, settings.search_samples)
    for parameters in drawn:
        if method in _CLASSIFIERS:
            check_parameters(_CLASSIFIERS[method], parameters)
        Trial("", method, "", 0, parameters).settings(settings)  # refuses a bad value now, not hours in
    return drawn
