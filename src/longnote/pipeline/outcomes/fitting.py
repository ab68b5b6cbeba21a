"""What a trial does, on its Tune worker or on its Ray Train workers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from ray.train.torch import get_device

from longnote.encoders.segments import Segmenter
from longnote.models.outcome.saved import Learned, SavedModel
from longnote.models.provenance import hashed, patients_seen, save_encoder
from longnote.models.steps import rank_and_workers
from longnote.pipeline.outcomes.inputs import Inputs, recipe_of, snippet_documents
from longnote.pipeline.outcomes.study import Study
from longnote.pipeline.trainer import Team, checkpointing, run_training
from longnote.storage import Location
from longnote.tasks.outcome import methods
from longnote.tasks.outcome.grid import Trial

SCORES, CURVE = "scores.parquet", "curve.json"


@dataclass(frozen=True)
class Fitter:
    study: Study
    team: Team
    scratch: Location

    def tune(self, trial: Trial) -> None:
        """Pre-finetune. The folder gets `encoder/`, and last the head as a saved model."""
        folder = self.study.tuning_folder(trial)
        run_training(partial(self._tune_on_worker, trial), self.team, folder / "checkpoints")

    def fit(self, assignment: tuple[Trial, Inputs]) -> None:
        """The folder gets `model/`, and last the scores of the validation and test examples."""
        trial, inputs = assignment
        if methods.is_trained(trial.method):
            checkpoints = self.study.trial_folder(trial) / "checkpoints"
            run_training(partial(self._fit_on_worker, trial, inputs), self.team, checkpoints)
            return
        loaded = inputs.load(self.study.examples, self.scratch)
        if trial.method == methods.MEAN:
            learned = self._head(trial)
        else:
            learned = methods.fit_baseline(trial.method, loaded, self.study.task(trial), trial.parameters)
        self._save(trial, learned, loaded, "cpu")

    def _tune_on_worker(self, trial: Trial) -> None:
        study, settings = self.study, trial.settings(self.study.settings)
        checkpoint, task, folder = (
            study.checkpoints[trial.method],
            study.task(trial),
            study.tuning_folder(trial),
        )
        segmenter = Segmenter(recipe_of(trial.method, checkpoint, settings))
        texts = list(snippet_documents(study.examples, settings))
        hooks = checkpointing("snippets", study.settings.checkpoint_seconds)
        model, curve = methods.tune_on_snippets(segmenter, texts, task, settings, hooks, get_device())
        if rank_and_workers()[0] == 0:
            seen = patients_seen(checkpoint) | hashed(study.patients(task.train, task.validation))
            save_encoder(model.backbone, segmenter.tokenizer, seen, folder / "encoder")
            (folder / CURVE).write_json(curve)
            SavedModel(folder).write({}, Learned.of(model.head))

    def _fit_on_worker(self, trial: Trial, inputs: Inputs) -> None:
        study, loaded = self.study, inputs.load(self.study.examples, self.scratch)
        hooks = checkpointing("network", study.settings.checkpoint_seconds)
        shared = (loaded, study.task(trial), trial.settings(study.settings), hooks, get_device())
        if trial.method in methods.WORD_METHODS:
            learned, curve = methods.fit_words(trial.method, *shared)
        else:
            learned, curve = methods.fit_sequence(self._head(trial), *shared)
        if rank_and_workers()[0] == 0:
            (study.trial_folder(trial) / CURVE).write_json(curve)
            self._save(trial, learned, loaded, get_device())

    def _head(self, trial: Trial) -> Learned:
        return SavedModel(self.study.tuning_folder(trial)).learned()

    def _save(self, trial: Trial, learned: Learned, loaded: Any, device: Any) -> None:
        study, task = self.study, self.study.task(trial)
        folder, settings = study.trial_folder(trial), trial.settings(study.settings)
        card = {"parameters": trial.parameters, "category": study.settings.category}
        saved = SavedModel(folder / "model")
        saved.write(
            trial.labels
            | card
            | {"settings": settings.model_dump(mode="json") | {"precision": study.precision}},
            learned,
        )
        examples = np.append(task.validation, task.test)
        # With the model as it was saved, so that `predict` cannot differ.
        scores = methods.score(trial.method, saved.learned(), [loaded[i] for i in examples], settings, device)
        splits = np.repeat(["validation", "test"], [len(task.validation), len(task.test)])
        (folder / SCORES).write_table(
            pa.table(
                {
                    "example": examples,
                    "split": splits,
                    "label": task.labels[examples].astype(int),
                    "score": scores,
                }
            )
        )
