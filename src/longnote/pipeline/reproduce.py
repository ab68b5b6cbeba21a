"""`longnote reproduce clinical-xlnet`: from MIMIC-III's tables to the paper's, resuming at the stage reached."""

import logging
from collections.abc import Callable
from typing import Any

from longnote.encoders.checkpoint import Checkpoint
from longnote.errors import InputError
from longnote.outputs import Summary
from longnote.pipeline.cohort import cohort
from longnote.pipeline.outcome import outcome
from longnote.pipeline.pretrain import pretrain
from longnote.pipeline.runtime import ray_runtime
from longnote.pipeline.settings import OutcomeSettings, ReproduceSettings
from longnote.pipeline.stages import Stage, plan_stages
from longnote.pipeline.trainer import Team
from longnote.settings import PathLike

log = logging.getLogger(__name__)

_COMMANDS: dict[str, Callable[..., Summary]] = {"cohort": cohort, "pretrain": pretrain, "outcome": outcome}


def reproduce(
    paper: str | None = None,
    mimic_dir: PathLike | None = None,
    *,
    config: PathLike | None = None,
    **options: Any,
) -> Summary:
    """Run a paper's stages; there is one paper, "clinical-xlnet". Takes the settings of `ReproduceSettings`."""
    settings = ReproduceSettings.load(config, paper=paper, mimic_dir=mimic_dir, **options)
    stages = plan_stages(settings)
    if settings.dry_run:
        return {"dry_run": True, "stages": [stage.describe() for stage in stages]}
    *preparing, study = stages
    left = [stage for stage in preparing if not stage.is_done]
    for model in dict.fromkeys(model for stage in (*left, study) for model in stage.given_models):
        Checkpoint.resolve(model)  # or a misspelt one would show only after days of pretraining
    with ray_runtime(settings.cpus):
        for stage in preparing:
            if stage in left:
                _run(stage)
            else:
                log.info("Stage %s was done before.", stage.name)
            if stage.command == "cohort" and left:
                _rehearse(study)
        return _run(study)  # which keeps its own finished trials


def _rehearse(study: Stage) -> None:
    """Raise now what the study would raise after pretraining: faults of its labels, splits and workers."""
    options: dict[str, Any] = study.options | {"method": "tfidf", "dry_run": True}
    outcome(**options)
    settings = OutcomeSettings.load(**study.options)
    Team.choose(settings, settings.train_workers, threads=settings.trial_cpus)


def _run(stage: Stage) -> Summary:
    log.info("Stage %s, in %s.", stage.name, stage.folder)
    summary = _COMMANDS[stage.command](**stage.options)
    if stage.command == "cohort" and not summary["notes"]:
        raise InputError(
            f"The cohort has no notes, so there is nothing to study. See {stage.folder / 'flow.csv'}."
        )
    if not summary.get("trials_failed"):
        stage.mark_done(summary)
    return summary
