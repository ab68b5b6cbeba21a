"""Run the study's trials: first the candidates of any hyperparameter search, then those that are tested."""

from dataclasses import replace

import pandas as pd

from longnote.engine.on_demand import Runtime
from longnote.engine.sweep import Sweep, prepare_for_trials
from longnote.errors import InputError
from longnote.io.storage import Location
from longnote.io.workspace import Workspace
from longnote.tasks.identify.distributed import Boosting
from longnote.tasks.identify.grid import final_trial
from longnote.tasks.identify.results import validation_auc
from longnote.tasks.identify.settings import IdentifySettings
from longnote.tasks.identify.sources import Source
from longnote.tasks.identify.study import IdentificationStudy
from longnote.tasks.identify.trial import System, Trial
from longnote.tasks.identify.worker import TrialRunner, forget_vectors

Grid = list[list[Trial]]


def unfinished_cells(sweep: Sweep[Trial], grid: Grid) -> Grid:
    """The cells of the grid that have a trial left to run."""
    pairs = zip(grid, _final_trials(sweep, grid), strict=True)
    return [cell for cell, final in pairs if final is None or sweep.unfinished([*cell, final])]


def check_resources(study: IdentificationStudy, left: Grid, workspace: Workspace, runtime: Runtime) -> None:
    """Start Ray if these trials need it, and refuse what could never be scheduled before any encoding."""
    settings = study.settings
    if any(settings.distributes(cell[0].classifier) for cell in left):
        _boosting(settings, workspace.scratch, distributed=True).check()
        capacity = runtime.capacity()
        most = capacity.at_most("CPU", settings.trial_cpus)
        if settings.xgboost_workers > most and capacity.autoscaled is not None:
            raise InputError(
                f"--xgboost-workers {settings.xgboost_workers} can never be scheduled: the cluster has room "
                f"for {most}. Lower it or --trial-cpus."
            )
        runtime.start()
    trials = sum(map(len, left))
    prepare_for_trials(
        runtime, workspace, trials, study.cohort.corpus, settings.trial_cpus, settings.wait_seconds
    )


def run_grid(
    sweep: Sweep[Trial], study: IdentificationStudy, grid: Grid, sources: dict[System, Source]
) -> dict[Trial, pd.DataFrame | None]:
    """Run what is left, and return the pairs that each cell's final trial scored, or None where it failed."""
    _run(sweep, study, _candidates(grid), sources)
    finals = _final_trials(sweep, grid)
    _run(sweep, study, [trial for trial in finals if trial is not None], sources)
    shown = [final or replace(cell[0], parameters={}) for cell, final in zip(grid, finals, strict=True)]
    return {**dict.fromkeys(shown), **sweep.results(shown)}


def search_table(sweep: Sweep[Trial], grid: Grid) -> pd.DataFrame:
    """Each candidate of each search, with its validation AUC."""
    aucs = _validation_aucs(sweep, grid)
    return pd.DataFrame(trial.row | {"validation_auc": aucs.get(trial)} for trial in _candidates(grid))


def _run(
    sweep: Sweep[Trial], study: IdentificationStudy, trials: list[Trial], sources: dict[System, Source]
) -> None:
    settings = study.settings
    for distributed in (False, True):  # the two kinds ask for different resources
        batch = [trial for trial in trials if settings.distributes(trial.classifier) == distributed]
        boosting = _boosting(settings, sweep.scratch, distributed)
        files = {trial: study.predictions_file(trial) for trial in batch}
        runner = TrialRunner(study.pairs, sources, files, settings.rank, boosting)
        at_once = boosting.trials_at_once(sweep.runtime.capacity().at_most("CPU", settings.trial_cpus))
        try:
            sweep.run(runner, batch, boosting.bundles, at_once)
        finally:
            forget_vectors()


def _boosting(settings: IdentifySettings, scratch: Location, distributed: bool) -> Boosting:
    engine = settings.xgboost_engine if distributed else "trial"
    return Boosting(engine, settings.xgboost_workers, settings.trial_cpus, scratch)


def _candidates(grid: Grid) -> list[Trial]:
    return [trial for cell in grid for trial in cell if trial.is_search]


def _validation_aucs(sweep: Sweep[Trial], grid: Grid) -> dict[Trial, float]:
    scored = sweep.results(_candidates(grid)).items()
    return {trial: auc for trial, rows in scored if (auc := validation_auc(rows)) is not None}


def _final_trials(sweep: Sweep[Trial], grid: Grid) -> list[Trial | None]:
    aucs = _validation_aucs(sweep, grid)
    return [final_trial(cell, aucs) for cell in grid]
