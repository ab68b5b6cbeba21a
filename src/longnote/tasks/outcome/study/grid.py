"""The trials that the settings ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from longnote.errors import InputError
from longnote.studies.trial import NO_MODEL, BaseTrial
from longnote.tasks.outcome.kinds import Binary, Outcome
from longnote.tasks.outcome.method_settings import MethodSettings
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.settings import OutcomeStudySettings
from longnote.tasks.outcome.splits import fold_names
from longnote.training.classifiers import Parameters, check_parameters
from longnote.training.search import expand


@dataclass(frozen=True)
class Trial(BaseTrial):
    """One fit of one method for one outcome, under one seed and perhaps in one fold."""

    outcome: str
    method: str
    model: str
    seed: int
    parameters: Parameters = field(default_factory=dict, hash=False)
    fold: int | None = None

    @property
    def labels(self) -> dict[str, str | int]:
        fold = {} if self.fold is None else {"fold": self.fold}
        return {
            "outcome": self.outcome,
            "method": self.method,
            "model": self.model,
            "seed": self.seed,
            **fold,
        }

    def settings(self, study: OutcomeStudySettings) -> MethodSettings:
        """The study's settings, overridden by those of this trial's hyperparameters that are settings."""
        own = {
            name: self.parameters[name]
            for name in method_named(self.method).hyperparameters & set(self.parameters)
        }
        shared = set(MethodSettings.model_fields) - {"model", "models"}
        return MethodSettings.load(**study.model_dump(include=shared) | own)


def plan_grid(
    outcomes: Sequence[str], models: Mapping[str, str], settings: OutcomeStudySettings
) -> list[list[Trial]]:
    """For each outcome, method, seed and fold, its one trial or the candidates of its search."""
    tried = {method: _candidates(method, settings) for method in settings.methods}
    return [
        [
            Trial(outcome, method, models.get(method, NO_MODEL), seed, parameters, fold)
            for parameters in tried[method]
        ]
        for outcome in outcomes
        for method in settings.methods
        for seed in range(settings.seeds)
        for fold in (fold_names(settings.folds, seed) if settings.folds else [None])
    ]


def check_methods(outcomes: Sequence[Outcome], settings: OutcomeStudySettings) -> None:
    """Refuse what works only for a binary outcome."""
    others = [outcome.name for outcome in outcomes if not isinstance(outcome.kind, Binary)]
    for name in settings.method:
        if others and method_named(name).is_binary_only:
            raise InputError(f"The method {name} averages probabilities, and '{others[0]}' is not binary.")


def _candidates(name: str, settings: OutcomeStudySettings) -> list[Parameters]:
    method, own = method_named(name), settings.search.get(name)
    # An ablation is of the same encoder, unless it has a search of its own.
    inherited = settings.search.get(method.ablation_of or "", {})
    space = (
        {key: inherited[key] for key in inherited if key in method.hyperparameters} if own is None else own
    )
    if space and method.tunes_itself:
        raise InputError(f"The method {name} tunes itself. Remove it from `search`.")
    if not method.classifier and (unknown := set(space) - method.hyperparameters):
        raise InputError(
            f"'{min(unknown)}' in `search` is not a hyperparameter of {name}. "
            f"Use one of: {', '.join(sorted(method.hyperparameters))}."
        )
    if name == "tfidf" and set(space) - {"C"}:
        raise InputError("`search` can give tfidf only 'C', the inverse of its penalty.")
    if "standardize" in space:
        raise InputError(f"'standardize' in `search` does not apply to {name}. Remove it.")
    drawn = expand(space, settings.search_samples)
    for parameters in drawn:
        if method.classifier:
            check_parameters(method.classifier, parameters)
        Trial("", name, "", 0, parameters).settings(settings)  # refuses a bad value now, not hours in
    return drawn
