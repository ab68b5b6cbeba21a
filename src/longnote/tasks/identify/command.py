"""`longnote identify`: the patient-note identification study, from a notes table to its report."""

import logging
import time
from dataclasses import replace
from typing import Any

from longnote.corpus.staging import StagedCorpus, stage_corpus
from longnote.engine.encoding.placement import encoding_workers
from longnote.engine.encoding.precision import likely_device, study_precision
from longnote.engine.on_demand import Runtime
from longnote.engine.sweep import Sweep
from longnote.io.database import open_database
from longnote.io.outputs import Summary
from longnote.io.workspace import Workspace, dry_running, writing
from longnote.reports.tables import as_records
from longnote.reports.terminal import joined_figures, text_pairs, text_table
from longnote.tasks.identify.cohort import select_cohort
from longnote.tasks.identify.grid import plan_grid
from longnote.tasks.identify.outputs import write_outputs
from longnote.tasks.identify.pairs import TRAINING, Pairs
from longnote.tasks.identify.paper import PUBLISHED
from longnote.tasks.identify.results import Results
from longnote.tasks.identify.settings import IdentifySettings
from longnote.tasks.identify.study import IdentificationStudy, resolve_recipes
from longnote.tasks.identify.sweep import check_resources, run_grid, search_table, unfinished_cells
from longnote.tasks.identify.trial import Trial
from longnote.tasks.identify.vectors import VectorMaker
from longnote.training.provenance import check_unseen

log = logging.getLogger(__name__)


def identify(settings: IdentifySettings) -> Summary:
    """Sweep encoders, poolings, features and classifiers on matching notes to charts.

    Trials that fail are counted in the summary's `trials_failed`.
    """
    with dry_running(settings.out) if settings.dry_run else writing(settings.out, "identify") as workspace:
        staged = stage_corpus(settings, workspace)
        study, flow = _prepare_study(staged, settings, workspace)
        grid = plan_grid(study.systems, settings)
        tested = {
            study.cohort.patient_ids[patient] for pairs in study.pairs for patient in pairs.splits["test"]
        }
        models = {recipe.checkpoint for recipe in study.recipes.values()}
        leaks = check_unseen(models, tested, settings.allow_seen_patients)
        if settings.dry_run:
            left = unfinished_cells(Sweep(study.predictions_file, workspace.scratch), grid)
            return {"dry_run": True, **_plan(study, flow, grid), "trials_left": _count(left)}
        with Runtime(settings.cpus) as runtime:
            if study.recipes:
                device = encoding_workers(settings, runtime.capacity()).device
                study = replace(study, precision=study_precision(settings, workspace, device))
            sweep = Sweep(study.predictions_file, workspace.new_scratch(), runtime)
            maker = VectorMaker(study, workspace, runtime)
            left = unfinished_cells(sweep, grid)
            needed = list(dict.fromkeys(cell[0].system for cell in left))
            check_resources(study, left, workspace, runtime)
            maker.check(needed)
            staged.publish()
            sources = maker.sources(needed)
            sweep_started = time.perf_counter()
            scored = run_grid(sweep, study, grid, sources)
            seconds = {"sweep": time.perf_counter() - sweep_started}

        planned, sizes = _plan(study, flow, grid), study.split_sizes
        results = Results(scored, settings.select_on, sizes["test"] / sum(sizes[name] for name in TRAINING))
        output = workspace.output("identify")
        write_outputs(study, results, flow, search_table(sweep, grid), sweep.failure_table(), output.draft)
        facts = {
            **{name: planned[name] for name in ("notes", "patients", "splits", "trials")},
            "trials_run": sweep.trials_run,
            "trials_failed": len(sweep.failures),
            "best": as_records(results.best),
            "model_revisions": {r.checkpoint.name: r.checkpoint.revision for r in study.recipes.values()},
            "test_patients_seen": leaks,
            "encodings": maker.encodings,
            "seconds": seconds,
        }
        summary = workspace.publish("identify", settings, staged.counts | facts)
    sweep.log_ending(output.folder)
    return summary


def _prepare_study(
    staged: StagedCorpus, settings: IdentifySettings, workspace: Workspace
) -> tuple[IdentificationStudy, list[dict[str, Any]]]:
    with open_database(workspace.scratch, settings.memory_gb) as database:
        cohort, flow = select_cohort(
            database, staged.draft, settings, settings.language, workspace.new_scratch()
        )
    log.info(f"The cohort has {len(cohort.note_ids):,} notes of {len(cohort.patient_ids):,} patients.")
    pairs = [Pairs.draw(cohort, settings, seed) for seed in range(settings.seeds)]
    precision = study_precision(settings, workspace, likely_device(settings))
    return IdentificationStudy(settings, pairs, resolve_recipes(settings), precision, workspace.cache), flow


def _plan(study: IdentificationStudy, flow: list[dict[str, Any]], grid: list[list[Trial]]) -> Summary:
    published = PUBLISHED.get(study.settings.published or "")
    return {
        "notes": flow[-1]["notes"],
        "patients": flow[-1]["patients"],
        "published": published and {"notes": published.notes, "patients": published.patients},
        "flow": flow,
        "splits": study.split_sizes,
        "systems": [vars(system) for system in study.systems],
        "grid": study.settings.model_dump(mode="json", include={"features", "classifier", "seeds"}),
        "trials": _count(grid),
    }


def _count(cells: list[list[Trial]]) -> int:
    return sum(len(cell) + cell[0].is_search for cell in cells)  # a search ends with its winner's test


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
        "Trials": f"{summary['trials']:,}, of which {summary['trials_left']:,} are left to run",
    }
    tables = [[["Rule", "Notes", "Patients", ""], *flow], [["Encoder", "Model", "Pooling"], *systems]]
    return "\n\n".join([*map(text_table, tables), text_pairs(plan)])
