"""What a trial does, on its Tune worker or on its Ray Train workers."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.encoders.segments import Segmenter
from longnote.engine.trainer import WorkerGroup, checkpointing, run_training, worker_device
from longnote.io.storage import Location
from longnote.schema import Indices, Scores
from longnote.tasks.outcome.calibration import calibrated_kind
from longnote.tasks.outcome.examples.inputs import Inputs, recipe_of, snippet_documents
from longnote.tasks.outcome.kinds import OutcomeKind
from longnote.tasks.outcome.methods import COVARIATES, method_named
from longnote.tasks.outcome.methods.base import Chosen, Training
from longnote.tasks.outcome.methods.snippets import tune_on_snippets
from longnote.tasks.outcome.offsets import text_outputs, whole_outputs, with_offsets
from longnote.tasks.outcome.saved import FittedWeights, SavedModel
from longnote.tasks.outcome.study.design import OutcomeDesign
from longnote.tasks.outcome.study.grid import Trial
from longnote.tasks.outcome.study.results import TEXT_SCORE
from longnote.training.loop import Hooks
from longnote.training.provenance import hashed, patients_seen, save_encoder
from longnote.training.steps import rank_and_workers

CURVE = "curve.json"


@dataclass(frozen=True)
class Fitter:
    """Does the work of the outcome study's trials, and writes the results to the cache."""

    design: OutcomeDesign
    group: WorkerGroup
    scratch: Location
    inputs: dict[Trial, Inputs] = field(default_factory=dict)

    def tune(self, trial: Trial) -> None:
        """Pre-finetune the trial's language model. Its folder gets `encoder/`, and last the saved head."""
        folder = self.design.tuning_folder(trial)
        run_training(partial(self._tune_on_worker, trial), self.group, folder / "checkpoints")

    def fit(self, trial: Trial) -> None:
        """Fit and score. The trial's folder gets `model/`, and last the scores."""
        if method_named(trial.method).is_network:
            checkpoints = self.design.trial_folder(trial) / "checkpoints"
            run_training(partial(self._fit_on_worker, trial), self.group, checkpoints)
        else:
            self._fit(trial, Hooks(), "cpu")

    def _tune_on_worker(self, trial: Trial) -> None:
        design = self.design
        settings = trial.settings(design.settings)
        checkpoint = design.checkpoints[trial.method]
        folder = design.tuning_folder(trial)
        split = with_offsets(method_named(trial.method), design.split(trial), design.covariates, settings)[0]
        segmenter = Segmenter(recipe_of(trial.method, checkpoint, settings))
        texts = snippet_documents(design.examples, settings)
        hooks = checkpointing("snippets", design.settings.checkpoint_seconds)
        model, curve = tune_on_snippets(segmenter, texts, split, settings, hooks, worker_device())
        if rank_and_workers()[0] == 0:
            seen = patients_seen(checkpoint) | hashed(design.patients(split.train, split.validation))
            save_encoder(model.backbone, segmenter.tokenizer, seen, folder / "encoder", settings.clean_text)
            (folder / CURVE).write_json(curve)
            SavedModel(folder).write({}, FittedWeights.of(model.head))

    def _fit_on_worker(self, trial: Trial) -> None:
        self._fit(trial, checkpointing("network", self.design.settings.checkpoint_seconds), worker_device())

    def _fit(self, trial: Trial, hooks: Hooks, device: Any) -> None:
        design = self.design
        method = method_named(trial.method)
        settings = trial.settings(design.settings)
        loaded = self.inputs[trial].load(design.examples, design.covariates, self.scratch)
        split, of_covariates = with_offsets(method, design.split(trial), design.covariates, settings)
        head = SavedModel(design.tuning_folder(trial)).learned() if "snippets" in method.reads else None
        training = Training(loaded, split, settings, trial.parameters, hooks, device, head)
        learned = method.fit(training)
        if rank_and_workers()[0] != 0:
            return
        (design.trial_folder(trial) / CURVE).write_json(learned.curve)
        if learned.held_out is None:
            held_out = method.score(learned, Chosen(loaded, split.validation), settings, device)
        else:
            held_out = learned.held_out[np.isin(split.development, split.validation)]
        tables = [split.rows(held_out, split.validation).assign(split="validation")]
        # The validation patients have served, and a small cohort needs them too.
        if trial.fold is not None and not method.is_network and not method.tunes_itself:
            learned = method.fit(replace(training, split=split.training_on_all()))
        learned = learned.including(COVARIATES, of_covariates)

        def outputs(weights: FittedWeights, examples: Indices) -> Scores:
            covariates = design.covariates.iloc[examples]
            return whole_outputs(method, weights, Chosen(loaded, examples), covariates, settings, device)

        kind = calibrated_kind(method, training, learned, held_out, partial(outputs, learned))
        saved = self._save(trial, learned, kind)
        if len(split.test):
            # With the model as it was saved, so that `predict` cannot differ.
            reloaded = saved.learned()
            predictions = kind.predictions(outputs(reloaded, split.test))
            if design.has_text_score(trial):
                of_text = text_outputs(method, reloaded, Chosen(loaded, split.test), settings, device)
                predictions[TEXT_SCORE] = kind.tendency(of_text, of_text)
            tables.append(split.label_rows(split.test).assign(**predictions, split="test"))
        design.result_file(trial).write_table(pa.Table.from_pandas(pd.concat(tables), preserve_index=False))

    def _save(self, trial: Trial, learned: FittedWeights, kind: OutcomeKind) -> SavedModel:
        design = self.design
        card = {
            "parameters": trial.parameters,
            "category": design.settings.category,
            "kind": kind.describe(),
            "covariates": list(design.covariates),
            "settings": trial.settings(design.settings).model_dump(mode="json")
            | {"precision": design.precision},
        }
        saved = design.saved_model(trial)
        saved.write(trial.labels | card, learned)
        return saved
