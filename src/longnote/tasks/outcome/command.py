"""`longnote outcome`: from notes and labels to fitted models and their report."""

import logging
from collections.abc import Mapping
from functools import cached_property
from itertools import groupby

import pandas as pd

from longnote.corpus.staging import stage_corpus
from longnote.engine.cluster import check_shared, wait_for
from longnote.engine.encoding.checks import ready_workers
from longnote.engine.trainer import WorkerGroup
from longnote.errors import InputError
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.io.workspace import Workspace
from longnote.reports.tables import as_records
from longnote.reports.terminal import joined_figures, text_records, text_table
from longnote.studies.study import Study, describe_trials
from longnote.studies.trial import Grid
from longnote.tasks.outcome.kinds import kind_from
from longnote.tasks.outcome.labels.columns import groups_of
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.settings import OutcomeSettings
from longnote.tasks.outcome.study.design import OutcomeDesign
from longnote.tasks.outcome.study.earlier import keep_other_models
from longnote.tasks.outcome.study.grid import Trial, plan_grid
from longnote.tasks.outcome.study.outputs import write_files
from longnote.tasks.outcome.study.planning import design_study, read_labels, summarise_design
from longnote.tasks.outcome.study.results import Results
from longnote.tasks.outcome.study.stages import run_stages

log = logging.getLogger(__name__)


def outcome(settings: OutcomeSettings) -> Summary:
    """Sweep outcomes, methods and seeds on a fixed test set, or in folds.

    Trials that fail are counted in the summary's `trials_failed`.
    """
    if settings.labels is None:
        raise InputError("The setting 'labels' is required: give --labels FILE.")
    with OutcomeStudy.open_workspace(settings) as workspace:
        return OutcomeStudy(settings, workspace).run()


class OutcomeStudy(Study[Trial, Results]):
    """Each trial fits one method for one outcome, and saves its model."""

    command = "outcome"
    design: OutcomeDesign

    def __init__(self, settings: OutcomeSettings, workspace: Workspace) -> None:
        if settings.notes is not None:
            read_labels(settings, workspace, None)  # so that a fault in them need not wait for the notes
        staged = stage_corpus(settings, workspace)
        self.labels = read_labels(settings, workspace, staged.draft)
        design, flow = design_study(staged, self.labels, settings, workspace)
        self.settings = design.settings
        models = {method: model.name for method, model in design.checkpoints.items()}
        grid = plan_grid(list(self.labels.kinds), models, self.settings)
        super().__init__(workspace, staged, design, grid, flow)
        self.plan = summarise_design(design, self.labels, flow)
        for warning in self.plan["warnings"]:
            log.warning(warning)

    @cached_property
    def group(self) -> WorkerGroup:
        """The workers that train one network."""
        settings = self.settings
        capacity = self.runtime.capacity()
        return WorkerGroup.choose(settings, capacity, settings.train_workers, threads=settings.trial_cpus)

    def describe_plan(self) -> Summary:
        return self.plan

    def choose_device(self) -> str:
        return "cuda" if "GPU" in self.group.resources else "cpu"

    def start_workers(self, trials: list[Trial]) -> None:
        methods = [method_named(trial.method) for trial in trials]
        if any(method.is_network or "snippets" in method.reads for method in methods):
            self.runtime.start()
            wait_for(self.group.resources, self.settings.wait_seconds, self.group.count)

    def prepare(self, trials: list[Trial]) -> None:
        """Refuse now, and not after pre-finetuning, what could not encode the snippets."""
        for name in dict.fromkeys(trial.method for trial in trials):
            if "snippets" in method_named(name).reads:
                ready_workers(self.design.checkpoints[name], self.design.precision, self.settings)
                check_shared(self.workspace.store(self.settings.store).folder)

    def run_trials(self, trials: list[Trial]) -> None:
        run_stages(self.sweep, self.design, trials, self.group, self.workspace)

    def results(self, grid: Grid[Trial], scored: Mapping[Trial, pd.DataFrame]) -> Results:
        rows = self.design.examples.rows
        groups = pd.DataFrame({name: groups_of(rows[name]) for name in self.labels.subgroups})
        return Results(grid, scored, rows, groups, self.labels.kinds)

    def write_outputs(self, results: Results, tables: dict[str, pd.DataFrame], folder: Location) -> Summary:
        outcomes = self.labels.outcomes
        write_files(
            self.design, results, outcomes, tables, self.test_patients_seen, self.plan["warnings"], folder
        )
        if not self.settings.replace_study:
            keep_other_models(self.workspace.output(self.command))
        return {
            **self.plan,
            "means": as_records(results.means),
            "added_by_notes": as_records(results.added_by_notes),
        }


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    if summary.get("dry_run"):
        left = f"Trials  {describe_trials(summary)}"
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
