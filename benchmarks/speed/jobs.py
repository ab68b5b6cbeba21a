"""The whole `longnote embed` process: on a rerun, in int8 against fp32, and on one and two nodes."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import longnote
from benchmarks.speed.bench import Bench
from benchmarks.watching import watch, watch_longnote
from longnote.encoders.fidelity import cosines
from longnote.engine.runtime import ray_runtime
from tests.support.cluster import local_cluster

_SHORT_RUN_PATIENTS = 80
_STUDIES = [
    {"pooling": ["avg", "mean_max"], "features": "interaction", "classifier": ["lr", "cosine"]},
    {"pooling": "avg", "features": "concat", "classifier": "xgboost"},
]


def embed(notes: Path, out: Path, *flags: object, **options: object) -> dict:
    """The process as seen from outside, and the timings of its own summary."""
    seen = watch_longnote("embed", notes, "--out", out, *flags, **options)
    summary = json.loads((out / "embed/summary.json").read_text())
    kept = ("notes_encoded", "tokens", "tokens_encoded", "seconds", "int8")
    return seen | {name: summary[name] for name in kept}


def estimate_beside(run: dict, estimate: dict, out: Path) -> dict:
    disk = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
    return {
        "estimated seconds": estimate["estimated_seconds"],
        "time, estimated over taken": estimate["estimated_seconds"]["total"] / run["wall seconds"],
        "disk, estimated over taken": estimate["disk_bytes"]["total"] / disk,
    }


def rerun(bench: Bench) -> dict:
    """A dry run, the run in int8, and the run again with 1% more patients."""
    charts, out = bench.charts("cases_en"), bench.work / "rerun"
    shutil.rmtree(out, ignore_errors=True)
    notes = bench.write("first", charts[: bench.patients])
    flags = ["--model", bench.model, "--precision", "int8"]
    estimate = longnote.embed(notes, out=out, model=bench.model, precision="int8", dry_run=True)
    first = embed(notes, out, *flags)
    estimated = estimate_beside(first, estimate, out)
    again = embed(bench.write("more", charts[: bench.patients * 101 // 100]), out, *flags)
    beyond_start = again["wall seconds"] - again["seconds"]["ray_start"] - again["seconds"]["export"]
    return {
        "first": first,
        **estimated,
        "rerun": again,
        "rerun over first, without Ray's start and the export": beyond_start / first["wall seconds"],
    }


def int8_accuracy(bench: Bench) -> dict:
    """On the notes of `rerun`. The int8 vectors are that run's; the fp32 ones are kept in `fp32-store`."""
    notes = bench.write("first", bench.charts("cases_en")[: bench.patients])
    vectors, aucs = {}, {}
    with ray_runtime():
        for precision, store in [("fp32", bench.work / "fp32-store"), ("int8", bench.work / "rerun/store")]:
            out = bench.work / f"accuracy-{precision}"
            options = {"out": out, "store": store, "model": bench.model, "precision": precision}
            longnote.embed(notes, replace=True, **options)
            vectors[precision] = np.stack(pd.read_parquet(out / "embed/notes")["vector"])
            tables = []
            for study in _STUDIES:
                longnote.identify(notes, rank=False, **options, **study)
                tables.append(pd.read_csv(out / "identify/metrics.csv"))
            aucs[precision] = pd.concat(tables).groupby(["pooling", "classifier"])["auc"].mean()
    least, centred = cosines(vectors["int8"], vectors["fp32"])
    by_system = pd.DataFrame(aucs).reset_index().to_dict("records")
    return {"notes": len(vectors["fp32"]), "least cosine": least, "centred cosine": centred, "AUC": by_system}


def nodes(bench: Bench) -> dict:
    """In fp32. Each cluster has as many cores as nodes, for its driver and Ray's services too."""
    notes, out = bench.write("short", bench.charts("cases_en")[:_SHORT_RUN_PATIENTS]), bench.work / "short"
    shutil.rmtree(out, ignore_errors=True)
    runs = {}
    for count in (1, 2):
        with _on_cores(count), local_cluster(*[1] * count) as cluster:
            joined = {"env": cluster.environment | {"RAY_ADDRESS": cluster.address}}
            flags = ["--model", bench.model, "--precision", "fp32", "--pooling", "avg"]
            runs[count] = embed(notes, out / str(count), *flags, **joined)
            if count == 2:
                script = Path(__file__).with_name("plain_job.py")
                plain = watch(sys.executable, "-P", script, notes, out / "plain", bench.model, **joined)
    ours, theirs = (
        np.stack(pd.read_parquet(out / name).sort_values("note_id")["vector"])
        for name in ("2/embed/notes", "plain")
    )
    return {
        "one node": runs[1],
        "two nodes": runs[2],
        "two nodes against one": runs[1]["wall seconds"] / runs[2]["wall seconds"],
        "plain job": plain,
        "against the plain job": plain["wall seconds"] / runs[2]["wall seconds"],
        "least cosine to the plain job": cosines(ours, theirs)[0],
    }


@contextmanager
def _on_cores(count: int) -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(before)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
