"""The trials that the settings ask for."""

from collections.abc import Sequence
from dataclasses import replace

from longnote.errors import InputError
from longnote.tasks.identify.settings import HIERARCHIES, StudySettings
from longnote.tasks.identify.trial import MATCHER_FEATURES, NO_FEATURES, System, Trial
from longnote.training.search import candidates


def plan_grid(systems: Sequence[System], settings: StudySettings) -> list[list[Trial]]:
    """For each row of metrics.csv, its one trial or the candidates of its search.

    Trials that need the same vectors are neighbours, so that a worker seldom loads new ones.
    """
    tried = {
        name: candidates(name, space, settings.search_samples) for name, space in settings.search.items()
    }
    if not settings.validation_share and any(len(options) > 1 for options in tried.values()):
        raise InputError(
            "Hyperparameters are chosen on validation patients. Give a --validation-share above 0."
        )
    # The matcher pools for itself, so it runs once an encoder, on the mean vectors.
    fused = dict.fromkeys(replace(s, pooling="avg") for s in systems if s.encoder not in HIERARCHIES)
    return [
        [
            Trial(system, features, classifier, seed, parameters, is_search=len(options) > 1)
            for parameters in options
        ]
        for system in systems
        for seed in range(settings.seeds)
        for classifier in settings.classifier
        if classifier != "fusion"
        for options in [tried.get(classifier, [{}])]  # type: ignore[arg-type]
        for features in ([NO_FEATURES] if classifier == "cosine" else settings.features)
    ] + [
        [Trial(system, MATCHER_FEATURES, "fusion", seed)]
        for system in fused
        for seed in range(settings.seeds)
        if "fusion" in settings.classifier
    ]
