"""Run the study's trials in the paper's stages: pre-finetune, encode, then fit.

The stages take turns, and a trial that starts Ray Train holds no CPU, so nothing waits for what another holds.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

from longnote.encoders.models.checkpoint import Checkpoint
from longnote.engine.on_demand import Runtime
from longnote.engine.sweep import WAITING_TRIAL, Sweep, attempt_trials, wait_until_visible
from longnote.engine.trainer import WorkerGroup
from longnote.io.storage import Location
from longnote.io.workspace import Workspace
from longnote.tasks.outcome.examples.encoding import encode_inputs
from longnote.tasks.outcome.examples.inputs import Inputs
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.saved import CARD, SavedModel
from longnote.tasks.outcome.study.design import OutcomeDesign
from longnote.tasks.outcome.study.fitting import Fitter
from longnote.tasks.outcome.study.grid import Trial

log = logging.getLogger(__name__)


def run_stages(
    sweep: Sweep[Trial],
    design: OutcomeDesign,
    trials: Sequence[Trial],
    group: WorkerGroup,
    workspace: Workspace,
) -> None:
    """Run these unfinished trials through every stage."""
    encoded: dict[str, Inputs] = {}

    def inputs_of(trial: Trial) -> Inputs:
        settings = trial.settings(design.settings)
        method = method_named(trial.method)
        if not method.has_model:
            return Inputs(trial.method, settings)
        is_tuned = "snippets" in method.reads
        key = (design.tuning_folder(trial) / "encoder").uri if is_tuned else trial.method
        if key not in encoded:
            checkpoint = Checkpoint.resolve(key) if is_tuned else design.checkpoints[key]
            encoded[key] = encode_inputs(
                trial.method, checkpoint, settings, design.examples, design.settings, workspace, sweep.runtime
            )
        return encoded[key]

    tuned = [trial for trial in trials if "snippets" in method_named(trial.method).reads]
    # Before pre-finetuning, so that a refusal comes early.
    inputs = {trial: inputs_of(trial) for trial in trials if trial not in tuned}
    fitter = Fitter(design, group, workspace.scratch)
    sweep.failures |= _pre_finetune(sweep.runtime, fitter, tuned, workspace.new_scratch())
    inputs |= {trial: inputs_of(trial) for trial in tuned if trial not in sweep.failures}
    networks = [trial for trial in inputs if method_named(trial.method).is_network]
    others = [trial for trial in inputs if trial not in networks]
    fit = replace(fitter, inputs=inputs).fit
    sweep.run(fit, others, [{"CPU": float(design.settings.trial_cpus)}], None)
    sweep.run(fit, networks, WAITING_TRIAL, group.at_once)


def _pre_finetune(
    runtime: Runtime, fitter: Fitter, trials: list[Trial], scratch: Location
) -> dict[Trial, str]:
    """Tune each model that these trials start from once, and return the trials that are left without one."""
    folders = {trial: fitter.design.tuning_folder(trial) for trial in trials}
    left = {folder.name: trial for trial, folder in folders.items() if not SavedModel(folder).is_whole}
    if left:
        log.info("Pre-finetuning %d models, each on Ray Train.", len(left))
    failures = attempt_trials(
        runtime, fitter.tune, list(left.values()), WAITING_TRIAL, fitter.group.at_once, scratch
    )
    wait_until_visible([folders[trial] / CARD for trial in left.values() if trial not in failures])
    return {
        trial: f"Pre-finetuning failed. {failures.get(left[folder.name], '')}"
        for trial, folder in folders.items()
        if not SavedModel(folder).is_whole
    }
