"""`longnote identify`: the patient-note identification study, from a notes table to its report."""

import logging
import time
from collections.abc import Mapping

import pandas as pd

from longnote.corpus.staging import stage_corpus
from longnote.engine.encoding.placement import encoding_workers
from longnote.engine.encoding.precision import likely_device, study_precision
from longnote.errors import InputError
from longnote.io.database import open_database
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.io.workspace import Workspace
from longnote.reports.tables import as_records
from longnote.reports.terminal import joined_figures, text_pairs, text_table
from longnote.studies.study import Study, describe_trials
from longnote.studies.trial import Grid
from longnote.tasks.identify.cohort import select_cohort
from longnote.tasks.identify.design import IdentificationDesign, resolve_recipes
from longnote.tasks.identify.distributed import Boosting
from longnote.tasks.identify.grid import plan_grid
from longnote.tasks.identify.outputs import write_files
from longnote.tasks.identify.pairs import TRAINING, Pairs
from longnote.tasks.identify.paper import PUBLISHED
from longnote.tasks.identify.results import Results
from longnote.tasks.identify.settings import IdentifySettings
from longnote.tasks.identify.sources import Source
from longnote.tasks.identify.trial import System, Trial
from longnote.tasks.identify.vectors import VectorMaker
from longnote.tasks.identify.worker import TrialRunner, forget_vectors

log = logging.getLogger(__name__)


def identify(settings: IdentifySettings) -> Summary:
    """Sweep encoders, poolings, features and classifiers on matching notes to charts.

    Trials that fail are counted in the summary's `trials_failed`.
    """
    with IdentificationStudy.open_workspace(settings) as workspace:
        return IdentificationStudy(settings, workspace).run()


class IdentificationStudy(Study[Trial, Results]):
    """The cohort is encoded once for each system, and each trial fits a classifier on those vectors."""

    command = "identify"
    design: IdentificationDesign

    def __init__(self, settings: IdentifySettings, workspace: Workspace) -> None:
        staged = stage_corpus(settings, workspace)
        with open_database(workspace.scratch, settings.memory_gb) as database:
            cohort, flow = select_cohort(
                database, staged.draft, settings, settings.language, workspace.new_scratch()
            )
        log.info(f"The cohort has {len(cohort.note_ids):,} notes of {len(cohort.patient_ids):,} patients.")
        pairs = [Pairs.draw(cohort, settings, seed) for seed in range(settings.seeds)]
        precision = study_precision(settings, workspace, likely_device(settings))
        design = IdentificationDesign(settings, precision, workspace.cache, pairs, resolve_recipes(settings))
        super().__init__(workspace, staged, design, plan_grid(design.systems, settings), flow)
        self.settings = settings
        self.sources: dict[System, Source] = {}
        self.encodings: list[Summary] = []
        self.sweep_seconds = 0.0

    def describe_plan(self) -> Summary:
        published = PUBLISHED.get(self.settings.published or "")
        return {
            **self._sizes(),
            "published": published and {"notes": published.notes, "patients": published.patients},
            "flow": self.flow,
            "systems": [vars(system) for system in self.design.systems],
            "grid": self.settings.model_dump(mode="json", include={"features", "classifier", "seeds"}),
        }

    def choose_device(self) -> str:
        if not self.design.recipes:
            return "cpu"
        return encoding_workers(self.settings, self.runtime.capacity()).device

    def start_workers(self, trials: list[Trial]) -> None:
        settings = self.settings
        if not any(settings.distributes(trial.classifier) for trial in trials):
            return
        self._boosting(distributed=True).check()
        capacity = self.runtime.capacity()
        most = capacity.at_most("CPU", settings.trial_cpus)
        if settings.xgboost_workers > most and capacity.autoscaled is not None:
            raise InputError(
                f"--xgboost-workers {settings.xgboost_workers} can never be scheduled: the cluster has room "
                f"for {most}. Lower it or --trial-cpus."
            )
        self.runtime.start()

    def prepare(self, trials: list[Trial]) -> None:
        systems = list(dict.fromkeys(trial.system for trial in trials))
        maker = VectorMaker(self.design, self.workspace, self.runtime)
        maker.check(systems)
        self.publish_corpus()
        self.sources = maker.sources(systems)
        self.encodings = maker.encodings

    def run_trials(self, trials: list[Trial]) -> None:
        settings = self.settings
        started = time.perf_counter()
        room = self.runtime.capacity().at_most("CPU", settings.trial_cpus)
        for distributed in (False, True):  # the two ask for different resources
            batch = [trial for trial in trials if settings.distributes(trial.classifier) == distributed]
            boosting = self._boosting(distributed)
            files = {trial: self.design.result_file(trial) for trial in batch}
            runner = TrialRunner(self.design.pairs, self.sources, files, settings.rank, boosting)
            try:
                self.sweep.run(runner, batch, boosting.bundles, boosting.trials_at_once(room))
            finally:
                forget_vectors()
        self.sweep_seconds += time.perf_counter() - started

    def results(self, grid: Grid[Trial], scored: Mapping[Trial, pd.DataFrame]) -> Results:
        sizes = self.design.split_sizes
        test_to_train = sizes["test"] / sum(sizes[name] for name in TRAINING)
        return Results(grid, scored, self.settings.select_on, test_to_train)

    def write_outputs(self, results: Results, tables: dict[str, pd.DataFrame], folder: Location) -> Summary:
        write_files(self.design, results, tables, self.test_patients_seen, folder)
        return {
            **self._sizes(),
            "best": as_records(results.best),
            "encodings": self.encodings,
            "seconds": {"sweep": self.sweep_seconds},
        }

    def _sizes(self) -> Summary:
        cohort = self.flow[-1]
        return {"notes": cohort["notes"], "patients": cohort["patients"], "splits": self.design.split_sizes}

    def _boosting(self, distributed: bool) -> Boosting:
        settings = self.settings
        engine = settings.xgboost_engine if distributed else "trial"
        return Boosting(engine, settings.xgboost_workers, settings.trial_cpus, self.sweep.scratch)


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    if summary.get("dry_run"):
        return _planned_study(summary)
    rows = [["Encoder", "Pooling", "Features", "Best classifier", "AUC"]]
    for row in summary["best"]:
        auc = joined_figures(row, " ± ", "auc", "auc_std")
        rows.append([row["encoder"], row["pooling"], row["features"], row["classifier"], auc])
    return text_table(rows)


def _planned_study(summary: Summary) -> str:
    flow = [
        [step["rule"], f"{step['notes']:,}", f"{step['patients']:,}", step["status"]]
        for step in summary["flow"]
    ]
    if published := summary["published"]:
        flow.append(["(Published cohort)", f"{published['notes']:,}", f"{published['patients']:,}", ""])
    systems = [list(system.values()) for system in summary["systems"]]
    grid = summary["grid"]
    plan = {
        "Patients": ", ".join(f"{size:,} {name}" for name, size in summary["splits"].items()),
        "Features": ", ".join(grid["features"]),
        "Classifiers": ", ".join(grid["classifier"]),
        "Seeds": str(grid["seeds"]),
        "Trials": describe_trials(summary),
    }
    tables = [[["Rule", "Notes", "Patients", ""], *flow], [["Encoder", "Model", "Pooling"], *systems]]
    return "\n\n".join([*map(text_table, tables), text_pairs(plan)])
