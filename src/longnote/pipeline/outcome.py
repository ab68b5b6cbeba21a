"""`longnote outcome`: from notes and binary labels to fitted models and their report."""

import logging
import time
from dataclasses import replace
from typing import Any

import pandas as pd

from longnote.corpus.labels import read_examples
from longnote.database import open_database
from longnote.errors import InputError, list_labels
from longnote.models.provenance import check_unseen
from longnote.outputs import Summary
from longnote.pipeline.holdout import load_holdout
from longnote.pipeline.ingest import StagedCorpus, stage_corpus
from longnote.pipeline.outcomes.outputs import split_sizes, write_outputs
from longnote.pipeline.outcomes.study import Study, resolve_models
from longnote.pipeline.outcomes.trials import Sweep, unfinished
from longnote.pipeline.precision import likely_device, study_precision
from longnote.pipeline.runtime import ray_runtime
from longnote.pipeline.settings import OutcomeSettings
from longnote.pipeline.sweep import log_ending
from longnote.pipeline.trainer import Team
from longnote.pipeline.workspace import Workspace, rehearsing, writing
from longnote.settings import PathLike
from longnote.tasks.outcome.columns import groups_of
from longnote.tasks.outcome.examples import select_examples
from longnote.tasks.outcome.grid import plan_grid
from longnote.tasks.outcome.labels import Labels
from longnote.tasks.outcome.results import Results
from longnote.tasks.outcome.splits import draw_task

log = logging.getLogger(__name__)


def outcome(notes: PathLike | None = None, *, config: PathLike | None = None, **options: Any) -> Summary:
    """Sweep outcomes, methods and seeds on a fixed test set.

    Takes the settings of `OutcomeSettings`. Trials that fail are counted in the summary's `trials_failed`.
    """
    started = time.perf_counter()
    settings = OutcomeSettings.load(config, notes=notes, **options)
    if settings.labels is None:
        raise InputError("The setting 'labels' is required: give --labels FILE.")
    with rehearsing(settings.out) if settings.dry_run else writing(settings.out, "outcome") as workspace:
        with open_database(workspace.scratch, settings.memory_gb) as database:
            labels = Labels.of(
                read_examples(database, settings.labels, settings), settings.outcome, settings.subgroup
            )
        staged = stage_corpus(settings, workspace)
        study, flow = _design(staged, labels, settings, workspace)
        grid = plan_grid(
            labels.outcomes, {name: model.name for name, model in study.checkpoints.items()}, settings
        )
        trials = [trial for cell in grid for trial in cell]
        tested = study.patients(*(task.test for task in study.tasks.values()))
        leaks = check_unseen(study.checkpoints.values(), tested, settings.allow_seen_patients)
        planned = _describe(study, labels, flow) | {"trials": len(trials)}
        if settings.dry_run:
            return {"dry_run": True, **planned, "trials_left": len(unfinished(study, trials))}
        with ray_runtime(settings.cpus):
            team = Team.choose(settings, settings.train_workers, threads=settings.trial_cpus)
            device = "cuda" if "GPU" in team.resources else "cpu"
            study = replace(study, precision=study_precision(settings, workspace, device))
            sweep, left = Sweep(study, team, workspace), unfinished(study, trials)
            log.info("%d trials were done before; %d are left to run.", len(trials) - len(left), len(left))
            sweep.check(left)
            staged.publish()
            sweep.run(left)
        rows = study.examples.rows
        groups = pd.DataFrame({name: groups_of(rows[name]) for name in labels.subgroups})
        results, output = Results(grid, sweep.scored(trials), rows, groups), workspace.output("outcome")
        write_outputs(study, results, flow, sweep.failures, leaks, output.draft)
        summary = output.publish(
            {
                **planned,
                "trials_run": len(left),
                "trials_failed": len(sweep.failures),
                "means": results.means.astype(object).where(results.means.notna(), None).to_dict("records"),
                "test_patients_seen": leaks,
                "model_revisions": {model.name: model.revision for model in study.checkpoints.values()},
                "notes_in_error": staged.summary["notes_in_error"],
                "corpus_digest": staged.corpus_digest,
                "settings": settings.model_dump(mode="json"),
                "seconds": {"total": time.perf_counter() - started},
            }
        )
    log_ending(len(sweep.failures), output.folder)
    return summary


def _design(
    staged: StagedCorpus, labels: Labels, settings: OutcomeSettings, workspace: Workspace
) -> tuple[Study, list[dict[str, Any]]]:
    with open_database(workspace.scratch, settings.memory_gb) as database:
        examples, flow = select_examples(
            database, staged.draft, labels.table, settings.category, workspace.new_scratch()
        )
    log.info(
        f"Predicting {', '.join(labels.outcomes)} for {flow[-1]['examples']:,} examples of {flow[-1]['patients']:,} "
        f"patients. {flow[0]['examples'] - flow[-1]['examples']:,} examples have no notes to use, and are left out."
    )
    log.info(
        f"Subgroups: {list_labels(labels.subgroups) or 'none'}. Each example uses {_limits(examples.rows)}."
    )
    if set(settings.method) - {"tfidf", "xgboost"} and (undated := examples.undated_notes()):
        log.warning(f"{undated:,} notes have no time, so they come last, in the order of their ids as text.")
    holdout = load_holdout(settings, workspace)
    tasks = {
        (name, seed): draw_task(examples.rows, name, holdout, seed)
        for name in labels.outcomes
        for seed in range(settings.seeds)
    }
    checkpoints = resolve_models(settings, workspace.output("pretrain").folder)
    precision = study_precision(settings, workspace, likely_device(settings))
    return Study(settings, examples, tasks, checkpoints, precision, workspace.cache), flow


def _limits(rows: pd.DataFrame) -> str:
    whose = "its encounter's notes" if rows["encounter_id"].notna().any() else "its patient's notes"
    return whose + (
        ", up to its prediction time" if rows["prediction_time"].notna().any() else ", of any time"
    )


def _describe(study: Study, labels: Labels, flow: list[dict[str, Any]]) -> Summary:
    return {
        **{name: flow[-1][name] for name in ("examples", "patients")},
        **{f"{name}_without_notes": flow[0][name] - flow[-1][name] for name in ("examples", "patients")},
        "repeated_rows": labels.repeated_rows,
        "unlabelled": {name: int(study.examples.rows[name].isna().sum()) for name in labels.outcomes},
        "subgroups": labels.subgroups,
        "flow": flow,
        "splits": split_sizes(study),
    }
