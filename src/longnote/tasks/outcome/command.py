"""`longnote outcome`: from notes and labels to fitted models and their report."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from longnote.corpus.labels import read_examples, refuse_unused_dates
from longnote.corpus.parts import Corpus
from longnote.corpus.splits import Holdout, load_holdout
from longnote.corpus.staging import StagedCorpus, stage_corpus
from longnote.encoders.models.checkpoint import Checkpoint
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
from longnote.tasks.outcome.examples.selection import Examples, example_counts, select_examples
from longnote.tasks.outcome.kinds import kind_from
from longnote.tasks.outcome.labels.columns import groups_of
from longnote.tasks.outcome.labels.table import Labels
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.settings import OutcomeSettings
from longnote.tasks.outcome.splits import FEWEST_TO_TELL, draw_splits, folds_if_needed
from longnote.tasks.outcome.study.design import OutcomeStudy, resolve_models, with_cleaning_of
from longnote.tasks.outcome.study.earlier import keep_other_models, refuse_another_study
from longnote.tasks.outcome.study.grid import check_methods, plan_grid
from longnote.tasks.outcome.study.outputs import split_sizes, write_outputs
from longnote.tasks.outcome.study.results import Results
from longnote.tasks.outcome.study.stages import check_resources, run_trials
from longnote.training.provenance import check_unseen, hashed, patients_seen

log = logging.getLogger(__name__)


def outcome(settings: OutcomeSettings) -> Summary:
    """Sweep outcomes, methods and seeds on a fixed test set, or in folds.

    Trials that fail are counted in the summary's `trials_failed`.
    """
    if settings.labels is None:
        raise InputError("The setting 'labels' is required: give --labels FILE.")
    with dry_running(settings.out) if settings.dry_run else writing(settings.out, "outcome") as workspace:
        if settings.notes is not None:
            _read_labels(settings, workspace, None)  # so that a fault in them need not wait for the notes
        staged = stage_corpus(settings, workspace)
        labels = _read_labels(settings, workspace, staged.draft)
        output = workspace.output("outcome")
        study, flow = _prepare_study(staged, labels, settings, workspace)
        settings = study.settings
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
        write_outputs(study, results, planned, sweep.failure_table(), leaks, output.draft)
        if not settings.replace_study:
            keep_other_models(output)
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


def _read_labels(settings: OutcomeSettings, workspace: Workspace, corpus: Corpus | None) -> Labels:
    assert settings.labels is not None
    with open_database(workspace.scratch, settings.memory_gb) as database:
        table = read_examples(database, settings.labels, settings, corpus)
    is_local = corpus is not None and not corpus.is_utc
    labels = Labels.of(table, settings, settings.date_format, None if is_local else settings.time_zone)
    check_methods(labels.outcomes, settings)
    if corpus:
        refuse_unused_dates(table, labels.unused, corpus, settings)
        if not settings.replace_study:
            refuse_another_study(workspace.output("outcome"), labels)
    return labels


def _prepare_study(
    staged: StagedCorpus, labels: Labels, settings: OutcomeSettings, workspace: Workspace
) -> tuple[OutcomeStudy, list[dict[str, Any]]]:
    """The study, whose settings hold what was left to choose, and its flow table."""
    with open_database(workspace.scratch, settings.memory_gb) as database:
        examples, flow = select_examples(
            database,
            staged.draft,
            labels.table,
            settings.category,
            workspace.new_scratch(),
            list(labels.kinds),
        )
        holdout = load_holdout(database, settings, settings)
    _log_examples(examples, labels, example_counts(flow)["examples_without_notes"], settings)
    checkpoints = resolve_models(settings, workspace.output("pretrain").folder)
    settings = with_cleaning_of(checkpoints, settings)
    settings = _with_folds_if_needed(examples.rows, labels, holdout, checkpoints, settings)
    splits = draw_splits(examples.rows, labels.outcomes, holdout, settings.seeds, settings.folds)
    precision = study_precision(settings, workspace, likely_device(settings))
    covariates = examples.rows[labels.covariates]
    return OutcomeStudy(settings, examples, covariates, splits, checkpoints, precision, workspace.cache), flow


def _with_folds_if_needed(
    rows: pd.DataFrame,
    labels: Labels,
    holdout: Holdout,
    checkpoints: dict[str, Checkpoint],
    settings: OutcomeSettings,
) -> OutcomeSettings:
    folds = folds_if_needed(rows, labels.outcomes, holdout) if settings.leaves_the_test_set_open else None
    if folds is None:
        return settings
    # A model that was pretrained on these patients can be tested only on those whom it left out.
    patients = hashed(rows["patient_id"])
    if any(patients_seen(checkpoint) & patients for checkpoint in checkpoints.values()):
        return settings
    log.info(f"A fixed test set would be too small, so every patient is tested, in {folds} folds.")
    seeds = settings.seeds if "seeds" in settings.model_fields_set else 1
    return settings.model_copy(update={"folds": folds, "seeds": seeds})


def _log_examples(examples: Examples, labels: Labels, without_notes: int, settings: OutcomeSettings) -> None:
    for name, kind in labels.kinds.items():
        rows = examples.rows[examples.rows[name].notna()]
        sizes = kind.sizes(rows[name].to_numpy(float))
        log.info(
            f"Predicting {name} ({kind.name}) for {len(rows):,} examples of {rows['patient_id'].nunique():,} patients"
            + "".join(f", with {count:,} {what}" for what, count in sizes.items())
            + "."
        )
    left_out = f" {without_notes:,} have none, and are left out." if without_notes else ""
    log.info(f"Each example uses {_limits(examples.rows)}.{left_out}")
    log.info(
        f"Subgroups: {list_labels(labels.subgroups) or 'none'}. "
        f"Columns that are not used: {list_labels(labels.unused) or 'none'}."
    )
    methods = [method_named(name) for name in settings.method]
    reads_in_order = any(method.is_network or method.ablation_of for method in methods)
    undated = examples.undated_notes() if reads_in_order else 0
    if undated:
        log.info(f"{undated:,} notes have no time, so they come last, in the order of their ids as text.")


def _limits(rows: pd.DataFrame) -> str:
    whose = "its encounter's notes" if rows["encounter_id"].notna().any() else "its patient's notes"
    return whose + (
        ", up to its prediction time" if rows["prediction_time"].notna().any() else ", of any time"
    )


def _plan(study: OutcomeStudy, labels: Labels, flow: list[dict[str, Any]]) -> Summary:
    counts = example_counts(flow)
    with_notes = flow[0]["examples"] - counts["examples_without_notes"]
    return {
        **counts,
        "repeated_rows": labels.repeated_rows,
        "unlabelled": {name: with_notes - int(study.examples.rows[name].count()) for name in labels.kinds},
        "kinds": {name: kind.describe() for name, kind in labels.kinds.items()},
        "covariates": labels.covariates,
        "warnings": list(_small_test_sets(study, labels)),
        "subgroups": labels.subgroups,
        "flow": flow,
        "splits": split_sizes(study),
    }


def _small_test_sets(study: OutcomeStudy, labels: Labels) -> Iterator[str]:
    for name, kind in labels.kinds.items():
        splits = [split for (own, seed, _), split in study.splits.items() if (own, seed) == (name, 0)]
        tested = np.concatenate([split.labels[split.test] for split in splits])
        if (count := kind.count(tested)) < FEWEST_TO_TELL:
            advice = "Add patients." if study.settings.folds else "Give --folds 5, or a larger --test-share."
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
