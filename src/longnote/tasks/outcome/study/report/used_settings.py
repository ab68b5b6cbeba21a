"""The settings that a study used, out of all that `outcome` has."""

from typing import Any

from longnote.encoders.settings import EncodingSettings, VectorSettings
from longnote.tasks.outcome.method_settings import MethodSettings
from longnote.tasks.outcome.methods import COVARIATES, method_named
from longnote.tasks.outcome.settings import OutcomeSettings


def used_settings(settings: OutcomeSettings) -> dict[str, Any]:
    """Those that its methods and splits read, and any other that differs from its default and had an effect."""
    read = {"method", "seeds"}
    idle = set(MethodSettings.model_fields) | {"test_share", "search_samples"}
    for method in (method_named(name) for name in settings.method if name != COVARIATES):
        read |= method.hyperparameters | (method.input_settings - {"encoder", "pooling"})
        if "vectors" in method.reads:
            read |= {"encoder", "pooling", "precision"}
            idle -= set(VectorSettings.model_fields)
        if "snippets" in method.reads:
            read.add("precision")
            idle -= {*EncodingSettings.model_fields, "piece_size"}
    if not settings.folds and settings.splits is None:
        read.add("test_share")
    if settings.search:
        idle.remove("search_samples")
    values = settings.model_dump(mode="json")
    changed = set(settings.model_dump(mode="json", exclude_defaults=True)) - idle
    return {name: values[name] for name in read | changed if values[name] is not None}
