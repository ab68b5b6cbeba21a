"""`longnote reproduce clinical-xlnet`: from MIMIC-III's tables to the paper's, resuming at the stage reached."""

import logging
from typing import Any

from longnote.commands import FOLDERS, run_command
from longnote.corpus.parts import Corpus
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.engine.hardware import Capacity
from longnote.engine.on_demand import Runtime
from longnote.engine.trainer import WorkerGroup
from longnote.errors import InputError
from longnote.io.outputs import Summary
from longnote.io.records import Records
from longnote.io.storage import Location
from longnote.recipes.reproduce.settings import ReproduceSettings
from longnote.recipes.reproduce.stages import Stage, plan_stages
from longnote.reports.terminal import text_table
from longnote.tasks.outcome.command import describe as describe_outcome
from longnote.tasks.outcome.settings import OutcomeSettings

log = logging.getLogger(__name__)


def reproduce(settings: ReproduceSettings) -> Summary:
    """Run a paper's stages; there is one paper, "clinical-xlnet"."""
    stages = plan_stages(settings)
    if settings.dry_run:
        return {"dry_run": True, "stages": [stage.describe() for stage in stages]}
    *preparing, study = stages
    left = [stage for stage in preparing if not stage.is_done]
    for model in dict.fromkeys(model for stage in (*left, study) for model in stage.given_models):
        Checkpoint.resolve(model)  # or a misspelt one would show only after days of pretraining
    with Runtime(settings.cpus) as runtime:
        for stage in preparing:
            if stage in left:
                _run(stage)
            else:
                log.info("Stage %s was done before.", stage.name)
            if stage.command == "cohort" and left:
                _check_study(study, runtime.capacity())
        return _run(study)  # which keeps its own finished trials


def _check_study(study: Stage, capacity: Capacity) -> None:
    """Raise now what the study would raise after pretraining: faults of its labels, splits and workers."""
    options: dict[str, Any] = study.options | {"method": "tfidf", "dry_run": True}
    run_command("outcome", **options)
    settings = OutcomeSettings.load(**study.options)
    WorkerGroup.choose(settings, capacity, settings.train_workers, threads=settings.trial_cpus)


def _run(stage: Stage) -> Summary:
    log.info("Stage %s, in %s.", stage.name, stage.folder)
    if stage.command == "pretrain":
        _pass_on_erased_patients(stage.folder.parent)
    summary = run_command(stage.command, **stage.options)
    if stage.command == "cohort" and not summary["notes"]:
        raise InputError(
            f"The cohort has no notes, so there is nothing to study. See {stage.folder / 'flow.csv'}."
        )
    if not summary.get("trials_failed"):
        stage.mark_done(summary)
    return summary


def _pass_on_erased_patients(run: Location) -> None:
    """A pretraining run has a folder of its own, which `erase` reaches only once it holds a corpus."""
    erased = Records(run.parent).erased
    if erased.exists() and Corpus.open(run / FOLDERS["ingest"]) is None:
        erased.copy_to(Records(run).erased)


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    if not summary.get("dry_run"):
        return describe_outcome(summary)
    rows = [
        [stage["stage"], "done" if stage["is_done"] else "to run", stage["work"], stage["folder"]]
        for stage in summary["stages"]
    ]
    return text_table([["Stage", "State", "Work", "Folder"], *rows])
