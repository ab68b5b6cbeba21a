"""What an outcome study is made of, and the name under which each piece of its work is kept."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from longnote.corpus.parts import Corpus
from longnote.encoders.embedding import mention_own_recipe
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.errors import InputError
from longnote.io.cache import NETWORK_LIBRARIES, TRIAL_LIBRARIES
from longnote.io.outputs import read_summary
from longnote.io.storage import Location
from longnote.studies.design import Design
from longnote.tasks.outcome.examples.inputs import recipe_of
from longnote.tasks.outcome.examples.selection import Examples
from longnote.tasks.outcome.labels.column_names import suggests_codes
from longnote.tasks.outcome.method_settings import TUNING
from longnote.tasks.outcome.methods import COVARIATES, method_named
from longnote.tasks.outcome.saved import SavedModel
from longnote.tasks.outcome.settings import OutcomeSettings
from longnote.tasks.outcome.splits import LabelledSplit, Splits
from longnote.tasks.outcome.study.grid import Trial
from longnote.text.tokenisers import TOKENISER
from longnote.training.provenance import read_clean_text

# Part of every name. Raise it when a change alters what a trial or a training gives.
_METHOD = 2


def resolve_models(settings: OutcomeSettings, pretrained: Location) -> dict[str, Checkpoint]:
    """The language model of each chosen method that has one. `pretrained` is the folder's own `pretrain/`."""
    if idle := [name for name in settings.models if not method_named(name).has_model]:
        raise InputError(f"The method {idle[0]} uses no language model. Remove it from `models`.")
    objective = (read_summary(pretrained) or {}).get("objective")
    resolve = cache(Checkpoint.resolve)
    checkpoints: dict[str, Checkpoint] = {}
    for method in (name for name in settings.method if method_named(name).has_model):
        declared = method_named(method)
        is_own = objective is not None and objective == declared.pretrained_by
        default = (pretrained / "model").uri if is_own else declared.default_model(settings) or ""
        if not (
            name := settings.model_for(method, settings.model_for(declared.ablation_of or method, default))
        ):
            raise InputError(
                f"The method {method} needs a model that was pretrained on notes. Run `longnote pretrain` with the "
                "same --out first, or give one as --model or under `models`."
            )
        checkpoints[method] = resolve(name)
    return checkpoints


def with_encoder_of(checkpoints: dict[str, Checkpoint], settings: OutcomeSettings) -> OutcomeSettings:
    """The settings, with the encoder that static and adapted models need. Refuses those that a model cannot take."""
    if checkpoints and all(checkpoint.is_static for checkpoint in checkpoints.values()):
        settings = settings.with_encoder("native").for_static_model()
    elif any(checkpoint.is_adapted for checkpoint in checkpoints.values()):
        settings = settings.with_encoder("native")
    for method, checkpoint in checkpoints.items():
        recipe = recipe_of(method, checkpoint, settings)
        if "vectors" in method_named(method).reads:
            mention_own_recipe(settings.encoder, recipe)
    return settings


def with_cleaning_of(checkpoints: dict[str, Checkpoint], settings: OutcomeSettings) -> OutcomeSettings:
    """The settings, cleaning text as it was cleaned for the language models that are to be fine-tuned on it."""
    for method, checkpoint in checkpoints.items():
        was_cleaned = read_clean_text(checkpoint) if "snippets" in method_named(method).reads else None
        if was_cleaned is None:
            continue
        if "clean_text" not in settings.model_fields_set:
            settings = settings.model_copy(update={"clean_text": was_cleaned})
        if was_cleaned != settings.clean_text:
            raise InputError(
                f"The model {checkpoint.name} was trained {'with' if was_cleaned else 'without'} --clean-text, so it "
                f"would misread this study's text. Give {'--clean-text' if was_cleaned else '--no-clean-text'}, or "
                "pretrain all of the study's models alike."
            )
    return settings


@dataclass(frozen=True)
class OutcomeDesign(Design[Trial]):
    """All that decides the study's trials: its settings, examples, splits, models and precision."""

    settings: OutcomeSettings
    examples: Examples
    covariates: pd.DataFrame  # of each example; without columns if there are none
    splits: Splits
    checkpoints: dict[str, Checkpoint]  # by method

    @property
    def notes(self) -> Corpus:
        return self.examples.notes

    @property
    def language_models(self) -> list[Checkpoint]:
        return list(self.checkpoints.values())

    @property
    def test_patients(self) -> set[str]:
        return self.patients(*(split.test for split in self.splits.values()))

    def split(self, trial: Trial) -> LabelledSplit:
        return self.splits[trial.outcome, trial.seed, trial.fold]

    def patients(self, *examples: Any) -> set[str]:
        """The patient ids behind these arrays of example numbers."""
        return set(self.examples.rows["patient_id"].iloc[np.concatenate(examples)])

    def has_text_score(self, trial: Trial) -> bool:
        """Whether the report needs the notes' part of the trial's predictions apart from the covariates'."""
        return bool(self.split(trial).kind.ratio) and not self.covariates.empty and trial.method != COVARIATES

    def tuning_folder(self, trial: Trial) -> Location:
        """The cache folder of a trial's pre-finetuning, which methods that start from one model share."""
        return self.cache.entry("outcome/tuned", self._describe(trial, TUNING), NETWORK_LIBRARIES)

    def result_file(self, trial: Trial) -> Location:
        """The scores of the validation and test examples, which a trial writes last."""
        return self.trial_folder(trial) / "scores.parquet"

    def saved_model(self, trial: Trial) -> SavedModel:
        return SavedModel(self.trial_folder(trial) / "model")

    def trial_folder(self, trial: Trial) -> Location:
        """The cache folder of a trial, named by a hash of all that decides its result."""
        described = self._describe(trial, method_named(trial.method).hyperparameters) | {
            "outcome": trial.outcome,
            "method": trial.method,
            "parameters": trial.parameters,
            "category": self.settings.category,
            "precision": self.precision if trial.method in self.checkpoints else None,
        }
        if method_named(trial.method).counts_words:
            described["tokeniser"] = TOKENISER
        if self.has_text_score(trial):
            described["text_score"] = True
        return self.cache.entry("outcome/trials", described, TRIAL_LIBRARIES)

    @cached_property
    def _covariate_digest(self) -> str:
        codes = [name for name in self.covariates if suggests_codes(name)]  # their numbers are categories
        return hashlib.sha256("".join([self.covariates.to_json(), *codes]).encode()).hexdigest()

    def _describe(self, trial: Trial, fields: Iterable[str]) -> dict[str, Any]:
        split = self.split(trial)
        settings = trial.settings(self.settings)
        checkpoint = self.checkpoints.get(trial.method)
        arrays = (split.labels, split.train, split.validation, split.test, split.targets, split.margins)
        return {
            "version": _METHOD,
            "examples": self.examples.digest,
            "task": [hashlib.sha256(np.nan_to_num(array, nan=-1).tobytes()).hexdigest() for array in arrays],
            "seed": [trial.seed, trial.fold],
            "kind": split.kind.describe(),
            "covariates": self._covariate_digest,
            "recipe": checkpoint and recipe_of(trial.method, checkpoint, settings).describe("fp32"),
            "settings": settings.model_dump(
                mode="json", include={*fields, *method_named(trial.method).input_settings}
            ),
        }
