"""`longnote outcome`: from notes and binary labels to fitted models and their report."""

import logging
from dataclasses import replace
from typing import Any

import pandas as pd

from longnote.corpus.labels import read_examples
from longnote.corpus.splits import load_holdout
from longnote.corpus.staging import StagedCorpus, stage_corpus
from longnote.engine.encoding.precision import likely_device, study_precision
from longnote.engine.runtime import ray_runtime
from longnote.engine.sweep import Sweep
from longnote.engine.trainer import WorkerGroup
from longnote.errors import InputError, list_labels
from longnote.io.database import open_database
from longnote.io.outputs import Summary
from longnote.io.workspace import Workspace, dry_running, writing
from longnote.reports.tables import as_records
from longnote.reports.terminal import joined_figures, text_records, text_table
from longnote.tasks.outcome.columns import groups_of
from longnote.tasks.outcome.examples import example_counts, select_examples
from longnote.tasks.outcome.grid import plan_grid
from longnote.tasks.outcome.labels import Labels
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.outputs import split_sizes, write_outputs
from longnote.tasks.outcome.results import Results
from longnote.tasks.outcome.settings import OutcomeSettings
from longnote.tasks.outcome.splits import draw_split
from longnote.tasks.outcome.study import OutcomeStudy, resolve_models
from longnote.tasks.outcome.sweep import check_resources, run_trials
from longnote.training.provenance import check_unseen

log = logging.getLogger(__name__)


def outcome(settings: OutcomeSettings) -> Summary:
    """Sweep outcomes, methods and seeds on a fixed test set.

    Trials that fail are counted in the summary's `trials_failed`.
    """
    if settings.labels is None:
        raise InputError("The setting 'labels' is required: give --labels FILE.")
    with dry_running(settings.out) if settings.dry_run else writing(settings.out, "outcome") as workspace:
        with open_database(workspace.scratch, settings.memory_gb) as database:
            labels = Labels.of(
                read_examples(database, settings.labels, settings), settings.outcome, settings.subgroup
            )
        staged = stage_corpus(settings, workspace)
        study, flow = _prepare_study(staged, labels, settings, workspace)
        grid = plan_grid(
            labels.outcomes, {name: model.name for name, model in study.checkpoints.items()}, settings
        )
        trials = [trial for cell in grid for trial in cell]
        tested = study.patients(*(split.test for split in study.splits.values()))
        leaks = check_unseen(study.checkpoints.values(), tested, settings.allow_seen_patients)
        planned = _plan(study, labels, flow) | {"trials": len(trials)}
        if settings.dry_run:
            return {
                "dry_run": True,
                **planned,
                "trials_left": len(Sweep(study.scores_file, workspace.scratch).unfinished(trials)),
            }
        with ray_runtime(settings.cpus):
            group = WorkerGroup.choose(settings, settings.train_workers, threads=settings.trial_cpus)
            device = "cuda" if "GPU" in group.resources else "cpu"
            study = replace(study, precision=study_precision(settings, workspace, device))
            sweep = Sweep(study.scores_file, workspace.new_scratch())
            left = sweep.unfinished(trials)
            check_resources(study, left, group, workspace)
            run_trials(sweep, study, left, group, workspace)
        staged.publish()
        rows = study.examples.rows
        groups = pd.DataFrame({name: groups_of(rows[name]) for name in labels.subgroups})
        results, output = Results(grid, sweep.results(trials), rows, groups), workspace.output("outcome")
        write_outputs(study, results, flow, sweep.failure_table(), leaks, output.draft)
        facts = {
            **planned,
            "trials_run": len(left),
            "trials_failed": len(sweep.failures),
            "means": as_records(results.means),
            "test_patients_seen": leaks,
            "model_revisions": {model.name: model.revision for model in study.checkpoints.values()},
        }
        summary = workspace.publish("outcome", settings, staged.counts | facts)
    sweep.log_ending(output.folder)
    return summary


def _prepare_study(
    staged: StagedCorpus, labels: Labels, settings: OutcomeSettings, workspace: Workspace
) -> tuple[OutcomeStudy, list[dict[str, Any]]]:
    with open_database(workspace.scratch, settings.memory_gb) as database:
        examples, flow = select_examples(
            database, staged.draft, labels.table, settings.category, workspace.new_scratch()
        )
        holdout = load_holdout(database, settings, settings)
    log.info(
        f"Predicting {', '.join(labels.outcomes)} for {flow[-1]['examples']:,} examples of {flow[-1]['patients']:,} "
        f"patients. {flow[0]['examples'] - flow[-1]['examples']:,} examples have no notes to use, and are left out."
    )
    log.info(
        f"Subgroups: {list_labels(labels.subgroups) or 'none'}. Each example uses {_limits(examples.rows)}."
    )
    if not all(method_named(name).classifier for name in settings.method) and (
        undated := examples.undated_notes()
    ):
        log.warning(f"{undated:,} notes have no time, so they come last, in the order of their ids as text.")
    splits = {
        (name, seed): draw_split(examples.rows, name, holdout, seed)
        for name in labels.outcomes
        for seed in range(settings.seeds)
    }
    checkpoints = resolve_models(settings, workspace.output("pretrain").folder)
    precision = study_precision(settings, workspace, likely_device(settings))
    return OutcomeStudy(settings, examples, splits, checkpoints, precision, workspace.cache), flow


def _limits(rows: pd.DataFrame) -> str:
    whose = "its encounter's notes" if rows["encounter_id"].notna().any() else "its patient's notes"
    return whose + (
        ", up to its prediction time" if rows["prediction_time"].notna().any() else ", of any time"
    )


def _plan(study: OutcomeStudy, labels: Labels, flow: list[dict[str, Any]]) -> Summary:
    return {
        **example_counts(flow),
        "repeated_rows": labels.repeated_rows,
        "unlabelled": {name: int(study.examples.rows[name].isna().sum()) for name in labels.outcomes},
        "subgroups": labels.subgroups,
        "flow": flow,
        "splits": split_sizes(study),
    }


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    if summary.get("dry_run"):
        left = f"Trials  {summary['trials']:,}, of which {summary['trials_left']:,} are left to run"
        flow = [{name: step[name] for name in ("rule", "examples", "patients")} for step in summary["flow"]]
        return "\n\n".join([text_records(flow), text_records(summary["splits"]), left])
    rows = [["Outcome", "Method", "AUROC", "95% interval"]]
    for row in summary["means"]:
        figures = [
            joined_figures(row, " ± ", "auroc", "auroc_std"),
            joined_figures(row, " to ", "auroc_low", "auroc_high"),
        ]
        rows.append([row["outcome"], row["method"], figures[0] or "failed", figures[1]])
    return text_table(rows)
