"""The study's sweep, in the paper's stages: pre-finetune, embed, then fit.

The stages take turns, and a trial that starts Ray Train holds no CPU, so nothing waits for what another holds.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from longnote.encoders.checkpoint import Checkpoint
from longnote.models.outcome.saved import SavedModel
from longnote.pipeline.encoding import EncodingJob
from longnote.pipeline.hardware import check_shared, wait_for
from longnote.pipeline.outcomes.fitting import SCORES, Fitter
from longnote.pipeline.outcomes.inputs import Inputs, recipe_of
from longnote.pipeline.outcomes.study import Study
from longnote.pipeline.sweep import LOST_RESULT, WAITING_TRIAL, run_sweep
from longnote.pipeline.trainer import Team
from longnote.pipeline.workspace import Workspace
from longnote.tasks.outcome.grid import Trial
from longnote.tasks.outcome.methods import SNIPPET_METHODS, is_trained

log = logging.getLogger(__name__)


def unfinished(study: Study, trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if not (study.trial_folder(trial) / SCORES).holds_table()]


@dataclass
class Sweep:
    study: Study
    team: Team
    workspace: Workspace
    failures: dict[Trial, str] = field(default_factory=dict)
    _encoded: dict[str, Inputs] = field(default_factory=dict)

    def check(self, trials: Sequence[Trial]) -> None:
        """Refuse what the cluster cannot serve, before anything is replaced."""
        study, settings = self.study, self.study.settings
        check_shared(self.workspace.scratch)
        wait_for({"CPU": settings.trial_cpus}, settings.wait_seconds)
        if any(trial.method not in ("tfidf", "xgboost") for trial in trials):
            wait_for(self.team.resources, settings.wait_seconds, self.team.count)
        for method in {trial.method for trial in trials} & set(study.checkpoints):
            recipe = recipe_of(method, study.checkpoints[method], settings)
            EncodingJob.prepare(study.examples.notes, recipe, settings, self.workspace)

    def run(self, trials: Sequence[Trial]) -> None:
        fitter = Fitter(self.study, self.team, self.workspace.scratch)
        self._tune(fitter, [trial for trial in trials if trial.method in SNIPPET_METHODS])
        ready = [(trial, self._inputs(trial)) for trial in trials if trial not in self.failures]
        for on_train in (False, True):
            batch = [item for item in ready if is_trained(item[0].method) == on_train]
            failures = self._sweep(fitter.fit, batch, on_train, "Fitting")
            self.failures |= {
                batch[i][0]: why for i, why in failures.items() if unfinished(self.study, batch[i][:1])
            }

    def scored(self, trials: Sequence[Trial]) -> dict[Trial, pd.DataFrame]:
        files = {trial: self.study.trial_folder(trial) / SCORES for trial in trials}
        scored = {trial: file.read_table().to_pandas() for trial, file in files.items() if file.holds_table()}
        self.failures = {trial: LOST_RESULT for trial in trials if trial not in scored} | self.failures
        return scored

    def _tune(self, fitter: Fitter, trials: list[Trial]) -> None:
        folders = {trial: self.study.tuning_folder(trial) for trial in trials}
        left = {folder.name: trial for trial, folder in folders.items() if not SavedModel(folder).is_whole}
        failures = self._sweep(fitter.tune, list(left.values()), True, "Pre-finetuning")
        reasons = {list(left)[position]: why for position, why in failures.items()}
        self.failures |= {
            trial: f"Pre-finetuning failed. {reasons[folder.name]}"
            for trial, folder in folders.items()
            if not SavedModel(folder).is_whole
        }

    def _inputs(self, trial: Trial) -> Inputs:
        study, settings = self.study, trial.settings(self.study.settings)
        if trial.method not in study.checkpoints:
            return Inputs(trial.method, settings)
        is_tuned = trial.method in SNIPPET_METHODS
        key = (study.tuning_folder(trial) / "encoder").uri if is_tuned else trial.method
        if key not in self._encoded:
            checkpoint = Checkpoint.resolve(key) if is_tuned else study.checkpoints[trial.method]
            self._encoded[key] = Inputs.encoded(
                trial.method, checkpoint, settings, study.examples, study.settings, self.workspace
            )
        return self._encoded[key]

    def _sweep(
        self, run: Callable[[Any], None], trials: Sequence[Any], on_train: bool, stage: str
    ) -> dict[int, str]:
        if trials:
            log.info("%s: %d trials%s.", stage, len(trials), ", each on Ray Train" if on_train else "")
        bundles = WAITING_TRIAL if on_train else [{"CPU": float(self.study.settings.trial_cpus)}]
        return run_sweep(
            run, trials, bundles, self.team.room if on_train else None, self.workspace.new_scratch()
        )
