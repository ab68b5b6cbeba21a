"""Run a study, from its planned trials to its published report."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, ClassVar, Generic, TypeVar

import pandas as pd

from longnote.corpus.staging import StagedCorpus
from longnote.engine.encoding.precision import study_precision
from longnote.engine.on_demand import Runtime
from longnote.engine.sweep import Sweep, prepare_for_trials
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.io.workspace import Workspace, dry_running, writing
from longnote.studies.design import Design
from longnote.studies.results import BaseResults
from longnote.studies.settings import StudyRunSettings
from longnote.studies.trial import Grid, T
from longnote.training.provenance import check_unseen

log = logging.getLogger(__name__)

R = TypeVar("R", bound=BaseResults[Any])


class Study(ABC, Generic[T, R]):
    """One run of a study. A feature supplies its trials, `T`, and its tables, `R`.

    `run` calls the abstract methods in the order in which they stand here.
    """

    command: ClassVar[str]

    def __init__(
        self,
        workspace: Workspace,
        staged: StagedCorpus,
        design: Design[T],
        grid: Grid[T],
        flow: list[dict[str, Any]],
    ) -> None:
        """`flow` counts what each rule of inclusion left out."""
        self.workspace = workspace
        self.staged = staged
        self.design = design
        self.grid = grid
        self.flow = flow
        self.runtime = Runtime(design.settings.cpus)
        self.sweep = Sweep(self._result_file, workspace.new_scratch(), self.runtime)
        self.trials_run = 0
        self.test_patients_seen = check_unseen(
            design.language_models, design.test_patients, design.settings.allow_seen_patients
        )

    @abstractmethod
    def describe_plan(self) -> Summary:
        """What a dry run reports, apart from the number of trials."""

    @abstractmethod
    def choose_device(self) -> str:
        """Where the language models will run, which settles their precision."""

    @abstractmethod
    def start_workers(self, trials: list[T]) -> None:
        """Start Ray if these trials train on workers of their own, and refuse a cluster that has too few."""

    @abstractmethod
    def prepare(self, trials: list[T]) -> None:
        """Check or make what these trials read. They are all that is left to run, and may be none."""

    @abstractmethod
    def run_trials(self, trials: list[T]) -> None:
        """Hand these unfinished trials to `self.sweep`."""

    @abstractmethod
    def results(self, grid: Grid[T], scored: Mapping[T, pd.DataFrame]) -> R:
        """The tables of these cells, given the scores of their finished trials."""

    @abstractmethod
    def write_outputs(self, results: R, tables: dict[str, pd.DataFrame], folder: Location) -> Summary:
        """Write the report, with `tables` beside the feature's own. Return the feature's part of the summary."""

    @classmethod
    def open_workspace(cls, settings: StudyRunSettings) -> AbstractContextManager[Workspace]:
        return dry_running(settings.out) if settings.dry_run else writing(settings.out, cls.command)

    def run(self) -> Summary:
        """Run the trials that have no result yet, publish the outputs, and return the summary."""
        settings = self.design.settings
        if settings.dry_run:
            counts = {"trials": self._count_trials(), "trials_left": len(self._trials_left())}
            return {"dry_run": True, **self.describe_plan(), **counts}
        with self.runtime:
            precision = study_precision(settings, self.workspace, self.choose_device())
            self.design = replace(self.design, precision=precision)
            left = self._trials_left()
            log.info(f"{self._count_trials() - len(left):,} trials were done before; {len(left):,} are left.")
            self.start_workers(left)
            prepare_for_trials(
                self.runtime,
                self.workspace,
                len(left),
                self.design.notes,
                settings.trial_cpus,
                settings.wait_seconds,
            )
            self.prepare(left)
            self._run_unfinished(self._planned_trials())
            self._run_unfinished(self._winners())
        self.publish_corpus()
        return self._publish()

    def publish_corpus(self) -> None:
        """Make the study's notes the folder's corpus. A feature may do so early, once nothing can be refused."""
        self.staged.publish()
        self.staged = replace(self.staged, output=None)

    def _result_file(self, trial: T) -> Location:
        return self.design.result_file(trial)  # the design is replaced once the precision is known

    def _planned_trials(self) -> list[T]:
        return [trial for cell in self.grid for trial in cell]

    def _searches(self) -> Grid[T]:
        """The cells whose winner has to run once more, to be tested."""
        return [cell for cell in self.grid if cell[0].final != cell[0]]

    def _count_trials(self) -> int:
        return len(self._planned_trials()) + len(self._searches())

    def _winners(self) -> list[T]:
        """For each of those cells, the final trial of its best candidate so far."""
        searches = self._searches()
        scored = self.sweep.results(trial for cell in searches for trial in cell)
        return self.results(searches, scored).finals

    def _trials_left(self) -> list[T]:
        left = self.sweep.unfinished(self._planned_trials())
        waiting = set(left)
        for cell, winner in zip(self._searches(), self._winners(), strict=True):
            may_change = not waiting.isdisjoint(cell)
            if may_change or self.sweep.unfinished([winner]):
                left.append(winner)
        return left

    def _run_unfinished(self, trials: list[T]) -> None:
        left = [trial for trial in self.sweep.unfinished(trials) if trial not in self.sweep.failures]
        if left:
            self.run_trials(left)
            self.trials_run += len(left)

    def _publish(self) -> Summary:
        scored = self.sweep.results([*self._planned_trials(), *self._winners()])
        results = self.results(self.grid, scored)
        failures = self.sweep.failures
        tables = {
            "flow": pd.DataFrame(self.flow),
            "search": results.search,
            "failures": pd.DataFrame(trial.row | {"reason": reason} for trial, reason in failures.items()),
        }
        output = self.workspace.output(self.command)
        summary = {
            **self.staged.counts,
            **self.write_outputs(results, tables, output.draft),
            "trials": self._count_trials(),
            "trials_run": self.trials_run,
            "trials_failed": len(failures),
            "model_revisions": {model.name: model.revision for model in self.design.language_models},
            "test_patients_seen": self.test_patients_seen,
        }
        summary = self.workspace.publish(self.command, self.design.settings, summary)
        if failures:
            table = output.folder / "failures.csv"
            log.warning("%d trials failed; see %s. A rerun tries them again.", len(failures), table)
        log.info("The report is %s.", output.folder / "report.html")
        return summary


def describe_trials(summary: Summary) -> str:
    """A dry run's count of trials, for the terminal."""
    return f"{summary['trials']:,}, of which {summary['trials_left']:,} are left to run"
