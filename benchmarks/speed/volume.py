"""Rehearsals at MIMIC-III's size, on generated tables."""

import json
import os
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from threadpoolctl import threadpool_limits

import longnote
from benchmarks.speed import hospital
from benchmarks.speed.bench import Bench
from benchmarks.speed.jobs import embed, estimate_beside
from benchmarks.watching import watch_longnote
from longnote.corpus.parts import Corpus
from longnote.io.database import open_database
from longnote.io.storage import Location
from longnote.recipes.demo import icu_tables as synthetic_icu
from longnote.recipes.demo import notes as synthetic
from longnote.tasks.identify.cohort import select_cohort
from longnote.tasks.identify.features import PairVectors
from longnote.tasks.identify.pairs import Pairs
from longnote.tasks.identify.settings import StudySettings
from longnote.tasks.identify.trial import System, Trial, run_trial

# One thread for the tokenizer too, so that a worker's seconds are a core's. DuckDB's default cap is 2 GB.
_LIMITS = {"TOKENIZERS_PARALLELISM": "false", "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(10**9)}

_STAYS, _CHART_EVENTS = 10_000, 30_000_000
_PAPER_NOTES, _PAPER_PATIENTS, _NOTE_WIDTH = 33_007, 6174, 4 * 768
_CLASSIFIERS = ("xgboost", "svm", "lr", "rf", "dt")


def tenth(bench: Bench) -> dict:
    return _rehearse(bench, "tenth", 10, estimate=True)


def full(bench: Bench) -> dict:
    return _rehearse(bench, "full", 1)


def _rehearse(bench: Bench, name: str, divisor: int, estimate: bool = False) -> dict:
    model, out = hospital.save_negligible_model(bench.work / "negligible"), bench.work / name / "out"
    notes = hospital.write_noteevents(
        bench.work / name / "NOTEEVENTS.csv.gz",
        hospital.MIMIC_NOTES // divisor,
        hospital.MIMIC_PATIENTS // divisor,
    )
    shutil.rmtree(out, ignore_errors=True)
    expected = longnote.embed(notes, out=out, model=model, dry_run=True) if estimate else None
    run = embed(notes, out, "--model", model, env=os.environ | _LIMITS)
    run["tokens a second a core"] = run["tokens_encoded"] / run["seconds"]["workers_busy"]
    run["text bytes"] = json.loads((out / "corpus/summary.json").read_text())["text_bytes"]
    return run | (estimate_beside(run, expected, out) if expected else {})


def cohort(bench: Bench) -> dict:
    folder = bench.work / "icu"
    if not (done := folder / "generated").exists():
        synthetic.write_noteevents(Location.parse(folder / "NOTEEVENTS.csv.gz"), _STAYS)
        synthetic_icu.write_icu_tables(folder / "NOTEEVENTS.csv.gz", _CHART_EVENTS // _STAYS)
        done.touch()
    return watch_longnote("cohort", "ventilation", folder, "--out", bench.work / "cohort")


def trials(bench: Bench) -> dict:
    """Seconds on one core for Table 2's widest trials: mean_max of BERT-base's token states, side by side."""
    folder, settings = bench.work / "trials", StudySettings(validation_share=0, select_on="test")
    notes = hospital.write_noteevents(
        folder / "notes.csv.gz", _PAPER_NOTES, _PAPER_PATIENTS, 20, least_a_patient=2
    )
    longnote.ingest(notes, out=folder)
    scratch = Location.parse(folder / "scratch")
    scratch.delete()
    with open_database(scratch) as database:
        study, _ = select_cohort(database, Corpus(Location.parse(folder / "corpus")), settings, "en", scratch)
    pairs = Pairs.draw(study, settings, 0)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        seconds = pool.map(_time_trial, _CLASSIFIERS, [pairs] * len(_CLASSIFIERS))
        return {"patients": len(study.patient_ids), **dict(zip(_CLASSIFIERS, seconds, strict=True))}


def _time_trial(classifier: str, pairs: Pairs) -> dict:
    with threadpool_limits(1):
        rng, chart_sizes = np.random.default_rng(0), np.diff(pairs.cohort.starts)
        # A chart's notes share a point in a space of few dimensions, as real vectors roughly do.
        hidden = rng.normal(size=(len(chart_sizes), 64)).repeat(chart_sizes, 0) / np.arange(1, 65) ** 0.5
        notes = (hidden * (1 + rng.normal(size=hidden.shape) / 2)) @ rng.normal(size=(64, _NOTE_WIDTH))
        notes = (notes + rng.normal(size=notes.shape)).astype(np.float32)
        started = time.perf_counter()
        vectors = PairVectors.pooled(notes, pairs, "mean_max")
        pooled = time.perf_counter()
        run_trial(
            Trial(System("bert_te_sliding", "", "mean_max"), "concat", classifier, 0), pairs, vectors, True
        )
        seconds = {"pooling": pooled - started, "trial": time.perf_counter() - pooled}
        print(classifier, seconds, file=sys.stderr)  # as the others may take minutes more
        return seconds
