"""What an outcome study is made of, and the name under which each piece of its work is kept."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from longnote.cache import NETWORK_LIBRARIES, TRIAL_LIBRARIES, Cache
from longnote.encoders.catalog import BERT, ENCODERS
from longnote.encoders.checkpoint import Checkpoint
from longnote.errors import InputError
from longnote.models import tfidf
from longnote.models.language.settings import XLNET
from longnote.models.outcome.binary import Task
from longnote.outputs import read_summary
from longnote.pipeline.outcomes.inputs import recipe_of
from longnote.pipeline.settings import OutcomeSettings
from longnote.storage import Location
from longnote.tasks.outcome.examples import Examples
from longnote.tasks.outcome.grid import TUNING, Trial, hyperparameters
from longnote.tasks.outcome.methods import MEAN, SNIPPET_METHODS

# Part of every name. Raise it when a change alters what a trial or a training gives.
_METHOD = 1
_CLINICAL = {"permutation": "clinical_xlnet", "masked": "clinical_bert"}


def general_models(settings: OutcomeSettings) -> dict[str, str]:
    return {"xgboost": ENCODERS[settings.encoder].default_model, "bert": BERT, "xlnet": XLNET}


def resolve_models(settings: OutcomeSettings, pretrained: Location) -> dict[str, Checkpoint]:
    """The language model of each chosen method that has one. `pretrained` is the folder's own `pretrain/`."""
    general = general_models(settings)
    objective = (read_summary(pretrained) or {}).get("objective")
    own = {_CLINICAL[objective]: (pretrained / "model").uri} if objective else {}
    resolved: dict[str, Checkpoint] = {}
    checkpoints: dict[str, Checkpoint] = {}
    for method in (name for name in settings.method if name in ("xgboost", *SNIPPET_METHODS)):
        like = "clinical_xlnet" if method == MEAN else method
        if not (name := settings.model_for(method, settings.model_for(like, (general | own).get(like, "")))):
            raise InputError(
                f"The method {method} needs a model that was pretrained on notes. Run `longnote pretrain` with the "
                "same --out first, or give one as --model or under `models`."
            )
        if name not in resolved:
            resolved[name] = Checkpoint.resolve(name)
        checkpoints[method] = resolved[name]
        recipe_of(method, resolved[name], settings)  # refuses a window that the model cannot take
    return checkpoints


def _reading(method: str) -> set[str]:
    """The settings that decide what the method reads, beyond its recipe."""
    if method in SNIPPET_METHODS:
        return {"clean_text", "keep", "max_snippets", "snippet_tokens"}
    return {"tfidf": {"clean_text"}, "xgboost": {"encoder", "pooling"}}.get(
        method, {"clean_text", "keep", "language"}
    )


@dataclass(frozen=True)
class Study:
    settings: OutcomeSettings
    examples: Examples
    tasks: dict[tuple[str, int], Task]  # by outcome and seed
    checkpoints: dict[str, Checkpoint]  # by method
    precision: str
    cache: Cache

    def task(self, trial: Trial) -> Task:
        return self.tasks[trial.outcome, trial.seed]

    def patients(self, *examples: Any) -> set[str]:
        return set(self.examples.rows["patient_id"].iloc[np.concatenate(examples)])

    def tuning_folder(self, trial: Trial) -> Location:
        """Methods that start from one model share its pre-finetuning."""
        return self.cache.entry("outcome/tuned", self._describe(trial, TUNING), NETWORK_LIBRARIES)

    def trial_folder(self, trial: Trial) -> Location:
        described = self._describe(trial, hyperparameters(trial.method)) | {
            "outcome": trial.outcome,
            "method": trial.method,
            "parameters": trial.parameters,
            "category": self.settings.category,
            "precision": self.precision if trial.method in self.checkpoints else tfidf.OPTIONS,
        }
        return self.cache.entry("outcome/trials", described, TRIAL_LIBRARIES)

    def _describe(self, trial: Trial, fields: set[str]) -> dict[str, Any]:
        task, settings = self.task(trial), trial.settings(self.settings)
        checkpoint = self.checkpoints.get(trial.method)
        arrays = (task.labels, task.train, task.validation, task.test)
        return {
            "version": _METHOD,
            "examples": self.examples.digest,
            "task": [hashlib.sha256(np.nan_to_num(array, nan=-1).tobytes()).hexdigest() for array in arrays],
            "seed": trial.seed,
            "recipe": checkpoint and recipe_of(trial.method, checkpoint, settings).describe("fp32"),
            "settings": settings.model_dump(mode="json", include=fields | _reading(trial.method)),
        }
