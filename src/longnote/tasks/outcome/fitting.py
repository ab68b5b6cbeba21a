"""What a trial does, on its Tune worker or on its Ray Train workers."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from longnote.encoders.segments import Segmenter
from longnote.engine.trainer import WorkerGroup, checkpointing, run_training, worker_device
from longnote.io.storage import Location
from longnote.tasks.outcome.grid import Trial
from longnote.tasks.outcome.inputs import Inputs, recipe_of, snippet_documents
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.methods.base import Training
from longnote.tasks.outcome.methods.snippets import tune_on_snippets
from longnote.tasks.outcome.saved import FittedWeights, SavedModel
from longnote.tasks.outcome.study import OutcomeStudy
from longnote.training.loop import Hooks
from longnote.training.provenance import hashed, patients_seen, save_encoder
from longnote.training.steps import rank_and_workers

CURVE = "curve.json"


@dataclass(frozen=True)
class Fitter:
    """Does the work of the outcome study's trials, and writes the results to the cache."""

    study: OutcomeStudy
    group: WorkerGroup
    scratch: Location
    inputs: dict[Trial, Inputs] = field(default_factory=dict)

    def tune(self, trial: Trial) -> None:
        """Pre-finetune the trial's language model. Its folder gets `encoder/`, and last the saved head."""
        folder = self.study.tuning_folder(trial)
        run_training(partial(self._tune_on_worker, trial), self.group, folder / "checkpoints")

    def fit(self, trial: Trial) -> None:
        """Fit and score. The trial's folder gets `model/`, and last the scores."""
        if method_named(trial.method).is_network:
            checkpoints = self.study.trial_folder(trial) / "checkpoints"
            run_training(partial(self._fit_on_worker, trial), self.group, checkpoints)
        else:
            self._fit(trial, Hooks(), "cpu")

    def _tune_on_worker(self, trial: Trial) -> None:
        study, settings = self.study, trial.settings(self.study.settings)
        checkpoint, split, folder = (
            study.checkpoints[trial.method],
            study.split(trial),
            study.tuning_folder(trial),
        )
        segmenter = Segmenter(recipe_of(trial.method, checkpoint, settings))
        texts = list(snippet_documents(study.examples, settings))
        hooks = checkpointing("snippets", study.settings.checkpoint_seconds)
        model, curve = tune_on_snippets(segmenter, texts, split, settings, hooks, worker_device())
        if rank_and_workers()[0] == 0:
            seen = patients_seen(checkpoint) | hashed(study.patients(split.train, split.validation))
            save_encoder(model.backbone, segmenter.tokenizer, seen, folder / "encoder")
            (folder / CURVE).write_json(curve)
            SavedModel(folder).write({}, FittedWeights.of(model.head))

    def _fit_on_worker(self, trial: Trial) -> None:
        self._fit(trial, checkpointing("network", self.study.settings.checkpoint_seconds), worker_device())

    def _fit(self, trial: Trial, hooks: Hooks, device: Any) -> None:
        study, method = self.study, method_named(trial.method)
        loaded, settings = (
            self.inputs[trial].load(study.examples, self.scratch),
            trial.settings(study.settings),
        )
        head = SavedModel(study.tuning_folder(trial)).learned() if method.reads == "snippets" else None
        learned = method.fit(
            Training(loaded, study.split(trial), settings, trial.parameters, hooks, device, head)
        )
        if rank_and_workers()[0] == 0:
            (study.trial_folder(trial) / CURVE).write_json(learned.curve)
            self._save(trial, learned, loaded, device)

    def _save(self, trial: Trial, learned: FittedWeights, loaded: Any, device: Any) -> None:
        study, split = self.study, self.study.split(trial)
        folder, settings = study.trial_folder(trial), trial.settings(study.settings)
        card = {"parameters": trial.parameters, "category": study.settings.category}
        saved = SavedModel(folder / "model")
        saved.write(
            trial.labels
            | card
            | {"settings": settings.model_dump(mode="json") | {"precision": study.precision}},
            learned,
        )
        examples = np.append(split.validation, split.test)
        # With the model as it was saved, so that `predict` cannot differ.
        scores = method_named(trial.method).score(
            saved.learned(), [loaded[i] for i in examples], settings, device
        )
        splits = np.repeat(["validation", "test"], [len(split.validation), len(split.test)])
        study.scores_file(trial).write_table(
            pa.table(
                {
                    "example": examples,
                    "split": splits,
                    "label": split.labels[examples].astype(int),
                    "score": scores,
                }
            )
        )
