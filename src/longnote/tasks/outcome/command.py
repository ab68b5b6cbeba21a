"""`longnote outcome`: from notes and labels to fitted models and their report."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, product
from typing import Any

import numpy as np
import pandas as pd

from longnote.corpus.labels import read_examples
from longnote.corpus.splits import load_holdout
from longnote.corpus.staging import StagedCorpus, stage_corpus
from longnote.engine.encoding.precision import likely_device, study_precision
from longnote.engine.on_demand import Runtime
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
from longnote.tasks.outcome.grid import check_methods, plan_grid
from longnote.tasks.outcome.kinds import Binary, kind_from
from longnote.tasks.outcome.labels import Labels
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.outputs import split_sizes, write_outputs
from longnote.tasks.outcome.results import Results
from longnote.tasks.outcome.settings import OutcomeSettings
from longnote.tasks.outcome.splits import LabelledSplit, draw_folds, draw_split
from longnote.tasks.outcome.study import OutcomeStudy, resolve_models
from longnote.tasks.outcome.sweep import check_resources, run_trials
from longnote.training.provenance import check_unseen

log = logging.getLogger(__name__)

_FEWEST_TO_TELL = 50  # with 50 positives, an AUROC's interval is still about 0.15 wide


def outcome(settings: OutcomeSettings) -> Summary:
    """Sweep outcomes, methods and seeds on a fixed test set, or in folds.

    Trials that fail are counted in the summary's `trials_failed`.
    """
    if settings.labels is None:
        raise InputError("The setting 'labels' is required: give --labels FILE.")
    with dry_running(settings.out) if settings.dry_run else writing(settings.out, "outcome") as workspace:
        with open_database(workspace.scratch, settings.memory_gb) as database:
            labels = Labels.of(
                read_examples(database, settings.labels, settings), settings, settings.date_format
            )
        check_methods(labels.outcomes, settings)
        staged = stage_corpus(settings, workspace)
        study, flow = _prepare_study(staged, labels, settings, workspace)
        grid = plan_grid(
            list(labels.kinds), {name: model.name for name, model in study.checkpoints.items()}, settings
        )
        trials = [trial for cell in grid for trial in cell]
        tested = study.patients(*(split.test for split in study.splits.values()))
        leaks = check_unseen(study.checkpoints.values(), tested, settings.allow_seen_patients)
        planned: Summary = _plan(study, labels, flow) | {"trials": len(trials)}
        for warning in planned["warnings"]:
            log.warning(warning)
        if settings.dry_run:
            return {
                "dry_run": True,
                **planned,
                "trials_left": len(Sweep(study.scores_file, workspace.scratch).unfinished(trials)),
            }
        with Runtime(settings.cpus) as runtime:
            group = WorkerGroup.choose(
                settings, runtime.capacity(), settings.train_workers, threads=settings.trial_cpus
            )
            device = "cuda" if "GPU" in group.resources else "cpu"
            study = replace(study, precision=study_precision(settings, workspace, device))
            sweep = Sweep(study.scores_file, workspace.new_scratch(), runtime)
            left = sweep.unfinished(trials)
            check_resources(study, left, group, workspace, runtime)
            run_trials(sweep, study, left, group, workspace)
        staged.publish()
        rows = study.examples.rows
        groups = pd.DataFrame({name: groups_of(rows[name]) for name in labels.subgroups})
        results = Results(grid, sweep.results(trials), rows, groups, labels.kinds)
        output = workspace.output("outcome")
        write_outputs(study, results, planned, sweep.failure_table(), leaks, output.draft)
        facts = {
            **planned,
            "trials_run": len(left),
            "trials_failed": len(sweep.failures),
            "means": as_records(results.means),
            "added_by_notes": as_records(results.added_by_notes),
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
    named = (
        name if isinstance(kind, Binary) else f"{name} ({kind.name})" for name, kind in labels.kinds.items()
    )
    log.info(
        f"Predicting {', '.join(named)} for {flow[-1]['examples']:,} examples of {flow[-1]['patients']:,} "
        f"patients. {flow[0]['examples'] - flow[-1]['examples']:,} examples have no notes to use, and are left out."
    )
    log.info(
        f"Subgroups: {list_labels(labels.subgroups) or 'none'}. Each example uses {_limits(examples.rows)}."
    )
    reads_in_order = any(
        method_named(name).is_network or method_named(name).ablation_of for name in settings.method
    )
    if reads_in_order and (undated := examples.undated_notes()):
        log.warning(f"{undated:,} notes have no time, so they come last, in the order of their ids as text.")
    splits: dict[tuple[str, int, int | None], LabelledSplit] = {}
    for each, seed in product(labels.outcomes, range(settings.seeds)):
        if settings.folds:
            folds = draw_folds(examples.rows, each, settings.folds, seed)
            splits |= {(each.name, seed, fold): split for fold, split in folds.items()}
        else:
            splits[each.name, seed, None] = draw_split(examples.rows, each, holdout, seed)
    checkpoints = resolve_models(settings, workspace.output("pretrain").folder)
    precision = study_precision(settings, workspace, likely_device(settings))
    covariates = examples.rows[labels.covariates]
    return OutcomeStudy(settings, examples, covariates, splits, checkpoints, precision, workspace.cache), flow


def _limits(rows: pd.DataFrame) -> str:
    whose = "its encounter's notes" if rows["encounter_id"].notna().any() else "its patient's notes"
    return whose + (
        ", up to its prediction time" if rows["prediction_time"].notna().any() else ", of any time"
    )


def _plan(study: OutcomeStudy, labels: Labels, flow: list[dict[str, Any]]) -> Summary:
    return {
        **example_counts(flow),
        "repeated_rows": labels.repeated_rows,
        "unlabelled": {name: int(study.examples.rows[name].isna().sum()) for name in labels.kinds},
        "kinds": {name: kind.describe() for name, kind in labels.kinds.items()},
        "covariates": labels.covariates,
        "warnings": [*labels.warnings, *_small_test_sets(study, labels)],
        "subgroups": labels.subgroups,
        "flow": flow,
        "splits": split_sizes(study),
    }


def _small_test_sets(study: OutcomeStudy, labels: Labels) -> Iterator[str]:
    for name, kind in labels.kinds.items():
        splits = [split for (own, seed, _), split in study.splits.items() if (own, seed) == (name, 0)]
        tested = np.concatenate([split.labels[split.test] for split in splits])
        if (count := kind.count(tested)) < _FEWEST_TO_TELL:
            advice = "Add patients." if study.settings.folds else "Give --folds 5 to test on every patient."
            yield (
                f"For '{name}', only {len(tested):,} examples are tested, with {count:,} {kind.evidence}. That is too "
                f"small a test set to tell methods apart. {advice}"
            )


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    if summary.get("dry_run"):
        left = f"Trials  {summary['trials']:,}, of which {summary['trials_left']:,} are left to run"
        flow = [{name: step[name] for name in ("rule", "examples", "patients")} for step in summary["flow"]]
        splits = [text_records(list(rows)) for _, rows in groupby(summary["splits"], list)]
        return "\n\n".join([text_records(flow), *splits, left])
    tables: dict[str, list[list[str]]] = {}
    added = {(row["outcome"], row["method_a"]): row for row in summary["added_by_notes"]}
    for row in summary["means"]:
        metric, title = next(iter(kind_from(**summary["kinds"][row["outcome"]]).metrics.items()))
        header = ["Outcome", "Method", title, "95% interval", "Added to the covariates" if added else ""]
        gain = added.get((row["outcome"], row["method"]))
        tables.setdefault(title, [header]).append(
            [
                row["outcome"],
                row["method"],
                joined_figures(row, " ± ", metric, f"{metric}_std") or "failed",
                joined_figures(row, " to ", f"{metric}_low", f"{metric}_high"),
                "{difference:+.3f} ({ci_low:+.3f} to {ci_high:+.3f})".format(**gain) if gain else "",
            ]
        )
    return "\n\n".join(map(text_table, tables.values()))
