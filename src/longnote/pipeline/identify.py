"""`longnote identify`: the patient-note identification study, from a notes table to its report."""

import logging
import time
from dataclasses import replace
from typing import Any

from longnote.database import open_database
from longnote.models.provenance import check_unseen
from longnote.outputs import Summary
from longnote.pipeline.encoding import encoding_workers
from longnote.pipeline.hardware import Capacity, check_shared
from longnote.pipeline.identification.outputs import write_outputs
from longnote.pipeline.identification.study import Study, resolve_recipes
from longnote.pipeline.identification.trials import Sweep, unfinished
from longnote.pipeline.identification.vectors import VectorMaker
from longnote.pipeline.ingest import StagedCorpus, stage_corpus
from longnote.pipeline.precision import likely_device, study_precision
from longnote.pipeline.runtime import ray_runtime
from longnote.pipeline.settings import IdentifySettings
from longnote.pipeline.sweep import log_ending
from longnote.pipeline.workspace import Workspace, rehearsing, writing
from longnote.settings import PathLike
from longnote.tasks.identification.cohort import select_cohort
from longnote.tasks.identification.grid import plan_grid
from longnote.tasks.identification.pairs import TRAINING, Pairs
from longnote.tasks.identification.paper import PUBLISHED
from longnote.tasks.identification.results import Results
from longnote.tasks.identification.trial import Trial

log = logging.getLogger(__name__)


def identify(notes: PathLike | None = None, *, config: PathLike | None = None, **options: Any) -> Summary:
    """Sweep encoders, poolings, features and classifiers on matching notes to charts.

    Takes the settings of `IdentifySettings`. Trials that fail are counted in the summary's `trials_failed`.
    """
    started = time.perf_counter()
    settings = IdentifySettings.load(config, notes=notes, **options)
    with rehearsing(settings.out) if settings.dry_run else writing(settings.out, "identify") as workspace:
        staged = stage_corpus(settings, workspace)
        study, flow = _design(staged, settings, workspace)
        grid = plan_grid(study.systems, settings)
        tested = {
            study.cohort.patient_ids[patient] for pairs in study.pairs for patient in pairs.splits["test"]
        }
        models = {recipe.checkpoint for recipe in study.recipes.values()}
        leaks = check_unseen(models, tested, settings.allow_seen_patients)
        if settings.dry_run:
            return {"dry_run": True, **_describe(study, flow, grid)}
        with ray_runtime(settings.cpus):
            device = encoding_workers(settings, Capacity.of_cluster()).device
            study = replace(study, precision=study_precision(settings, workspace, device))
            planned = _describe(study, flow, grid)
            sweep, maker = Sweep(study, grid, workspace.new_scratch()), VectorMaker(study, workspace)
            needed = list(dict.fromkeys(cell[0].system for cell in unfinished(study, grid)))
            check_shared(workspace.scratch)
            sweep.check()
            maker.check(needed)
            staged.publish()
            sources = maker.sources(needed)
            sweep_started = time.perf_counter()
            scored = sweep.run(sources)
            seconds = {"sweep": time.perf_counter() - sweep_started}

        sizes = planned["splits"]
        results = Results(scored, settings.select_on, sizes["test"] / sum(sizes[name] for name in TRAINING))
        output = workspace.output("identify")
        write_outputs(study, sweep, results, flow, output.draft)
        summary = output.publish(
            {
                **{name: planned[name] for name in ("notes", "patients", "splits", "trials")},
                "trials_run": sweep.trials_run,
                "trials_failed": len(sweep.failures),
                "best": results.best.astype(object).where(results.best.notna(), None).to_dict("records"),
                "model_revisions": {r.checkpoint.name: r.checkpoint.revision for r in study.recipes.values()},
                "test_patients_seen": leaks,
                "encodings": maker.encodings,
                "corpus_digest": staged.corpus_digest,
                "settings": settings.model_dump(mode="json"),
                "seconds": seconds | {"total": time.perf_counter() - started},
            }
        )
    log_ending(len(sweep.failures), output.folder)
    return summary


def _design(
    staged: StagedCorpus, settings: IdentifySettings, workspace: Workspace
) -> tuple[Study, list[dict[str, Any]]]:
    with open_database(workspace.scratch, settings.memory_gb) as database:
        cohort, flow = select_cohort(
            database, staged.draft, settings, settings.language, workspace.new_scratch()
        )
    log.info(f"The cohort has {len(cohort.note_ids):,} notes of {len(cohort.patient_ids):,} patients.")
    pairs = [Pairs.draw(cohort, settings, seed) for seed in range(settings.seeds)]
    precision = study_precision(settings, workspace, likely_device(settings))
    return Study(settings, pairs, resolve_recipes(settings), precision, workspace.cache), flow


def _describe(study: Study, flow: list[dict[str, Any]], grid: list[list[Trial]]) -> Summary:
    def count(cells: list[list[Trial]]) -> int:
        return sum(len(cell) + cell[0].is_search for cell in cells)  # a search ends with its winner's test

    published = PUBLISHED.get(study.settings.published or "")
    return {
        "notes": flow[-1]["notes"],
        "patients": flow[-1]["patients"],
        "published": published and {"notes": published.notes, "patients": published.patients},
        "flow": flow,
        "splits": {name: len(patients) for name, patients in study.pairs[0].splits.items()},
        "systems": [vars(system) for system in study.systems],
        "grid": study.settings.model_dump(mode="json", include={"features", "classifier", "seeds"}),
        "trials": count(grid),
        "trials_left": count(unfinished(study, grid)),
    }
