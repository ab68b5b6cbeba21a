"""The study's sweep: first any hyperparameter searches, then the trials that are tested."""

import logging
from dataclasses import dataclass, field, replace

import pandas as pd

from longnote.errors import InputError
from longnote.pipeline.boosting import Boosting
from longnote.pipeline.hardware import Capacity, wait_for
from longnote.pipeline.identification.sources import Source
from longnote.pipeline.identification.study import Study
from longnote.pipeline.identification.worker import TrialRunner
from longnote.pipeline.sweep import LOST_RESULT, run_sweep
from longnote.storage import Location
from longnote.tasks.identification.grid import final_trial
from longnote.tasks.identification.results import validation_auc
from longnote.tasks.identification.trial import System, Trial

log = logging.getLogger(__name__)


def unfinished(study: Study, grid: list[list[Trial]]) -> list[list[Trial]]:
    """The cells that have a trial left to run."""
    aucs = _searched(study, grid)
    finals = [final_trial(cell, aucs) for cell in grid]
    return [
        cell
        for cell, final in zip(grid, finals, strict=True)
        if final is None or not all(study.predictions_file(trial).holds_table() for trial in [*cell, final])
    ]


@dataclass
class Sweep:
    study: Study
    grid: list[list[Trial]]
    scratch: Location
    failures: dict[Trial, str] = field(default_factory=dict)
    trials_run: int = 0

    def check(self) -> None:
        """Refuse what could never be scheduled, before any time is spent on encoding."""
        settings = self.study.settings
        wait_for({"CPU": settings.trial_cpus}, settings.wait_seconds)
        if any(map(settings.distributes, settings.classifier)):
            self._boosting(distributed=True).check()
            if settings.xgboost_workers > (most := Capacity.of_cluster().at_most("CPU", settings.trial_cpus)):
                raise InputError(
                    f"--xgboost-workers {settings.xgboost_workers} can never be scheduled: the cluster has room "
                    f"for {most}. Lower it or --trial-cpus."
                )

    def run(self, sources: dict[System, Source]) -> dict[Trial, pd.DataFrame | None]:
        """The pairs that each cell's final trial scored, or None where it failed."""
        self._run([trial for cell in self.grid for trial in cell if trial.is_search], sources)
        aucs = _searched(self.study, self.grid)
        finals = [final_trial(cell, aucs) for cell in self.grid]
        self._run([trial for trial in finals if trial is not None], sources)
        finals_or_stand_ins = [
            final or replace(cell[0], parameters={}) for cell, final in zip(self.grid, finals, strict=True)
        ]
        scored = {trial: _read(self.study, trial) for trial in finals_or_stand_ins}
        self.failures = {
            trial: LOST_RESULT for trial in finals if trial and scored[trial] is None
        } | self.failures
        return scored

    def search_table(self) -> pd.DataFrame:
        aucs = _searched(self.study, self.grid)
        return pd.DataFrame(
            trial.labels | {"parameters": trial.parameters_text, "validation_auc": aucs.get(trial)}
            for cell in self.grid
            for trial in cell
            if trial.is_search
        )

    def _run(self, trials: list[Trial], sources: dict[System, Source]) -> None:
        study, settings = self.study, self.study.settings
        left = [
            (trial, file) for trial in trials if not (file := study.predictions_file(trial)).holds_table()
        ]
        if trials:
            log.info("%d trials were done before; %d are left to run.", len(trials) - len(left), len(left))
        for distributed in (False, True):  # the two kinds ask for different resources
            batch = [item for item in left if settings.distributes(item[0].classifier) == distributed]
            boosting = self._boosting(distributed)
            runner = TrialRunner(study.pairs, sources, settings.rank, boosting)
            at_once = boosting.trials_at_once(Capacity.of_cluster().at_most("CPU", settings.trial_cpus))
            failures = run_sweep(runner, batch, boosting.bundles, at_once, self.scratch)
            self.failures |= {
                batch[i][0]: why for i, why in failures.items() if not batch[i][1].holds_table()
            }
            self.trials_run += len(batch)

    def _boosting(self, distributed: bool) -> Boosting:
        settings = self.study.settings
        engine = settings.xgboost_engine if distributed else "trial"
        return Boosting(engine, settings.xgboost_workers, settings.trial_cpus, self.scratch)


def _read(study: Study, trial: Trial) -> pd.DataFrame | None:
    file = study.predictions_file(trial)
    return file.read_table().to_pandas() if file.holds_table() else None


def _searched(study: Study, grid: list[list[Trial]]) -> dict[Trial, float]:
    """The validation AUC of each finished candidate."""
    scored = ((trial, _read(study, trial)) for cell in grid for trial in cell if trial.is_search)
    return {
        trial: auc for trial, rows in scored if rows is not None and (auc := validation_auc(rows)) is not None
    }
