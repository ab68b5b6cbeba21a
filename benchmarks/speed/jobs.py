"""The whole `longnote embed` process: against its bare encoder, on a rerun, and on one and two nodes."""

import json
import multiprocessing
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import longnote
from benchmarks.speed.bench import Bench
from benchmarks.watching import watch, watch_longnote
from longnote.encoders.calibration import Calibration
from longnote.encoders.catalog import ENCODERS
from longnote.encoders.fidelity import cosines
from longnote.encoders.inputs.sentences import split_sentences
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.notes import NoteEncoder
from longnote.encoders.recipe import Recipe
from longnote.encoders.settings import EncodingSettings
from longnote.engine.runtime import ray_runtime
from tests.support.cluster import local_cluster

_SHORT_RUN_PATIENTS, _BARE_PATIENTS, _PEER_PATIENTS = 80, 16, 20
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


def long_run(bench: Bench) -> dict:
    """In int8, where the model is fastest and all else weighs most. The process includes its calibration."""
    charts, out = bench.charts("cases_en"), bench.work / "long"
    shutil.rmtree(out, ignore_errors=True)
    notes, flags = (
        bench.write("long", charts[: bench.patients]),
        ["--model", bench.model, "--precision", "int8"],
    )
    estimate = longnote.embed(notes, out=out, model=bench.model, precision="int8", dry_run=True)
    first = embed(notes, out, *flags)
    estimated = estimate_beside(first, estimate, out)
    bare = _bare_rates(bench, charts, next(out.glob("store/notes/*/calibration.safetensors")))
    peer = _peer_rates(bench, charts)
    again = embed(bench.write("longer", charts[: bench.patients * 101 // 100]), out, *flags)
    beyond_start = again["wall seconds"] - again["seconds"]["ray_start"] - again["seconds"]["export"]
    return {
        "first": first,
        **estimated,
        "bare tokens a second": bare,
        "process over bare encoder": first["wall seconds"] / (first["tokens_encoded"] / np.median(bare)),
        "peer's tokens a second": peer,
        "process against the peer": {
            name: first["tokens"] / first["wall seconds"] / rate for name, rate in peer.items()
        },
        "rerun": again,
        "rerun over first, without Ray's start and the export": beyond_start / first["wall seconds"],
    }


def _peer_rates(bench: Bench, charts: list[pd.DataFrame]) -> dict[str, float]:
    """sentence-transformers on all cores, on a sample of the same sentences. Its start is not counted."""
    from sentence_transformers import SentenceTransformer

    model, rates = SentenceTransformer(bench.model, device="cpu"), {}
    sentences = [s for text in pd.concat(charts[:_PEER_PATIENTS])["text"] for s in split_sentences(text)]
    tokens = sum(map(len, model.tokenizer(sentences, add_special_tokens=False)["input_ids"]))
    model.encode(sentences[:8])
    for name, options in {"defaults": {}, "batch size 8": {"batch_size": 8}}.items():
        started = time.perf_counter()
        model.encode(sentences, **options)
        rates[name] = tokens / (time.perf_counter() - started)
    return rates


def _bare_rates(bench: Bench, charts: list[pd.DataFrame], calibration: Path) -> list[float]:
    """A process a core, as in the job, with the model loaded and the text in memory."""
    cores = len(os.sched_getaffinity(0))
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(cores) as pool:
        start = manager.Barrier(cores)
        shares = [
            pd.concat(charts[i : cores * _BARE_PATIENTS : cores])["text"].tolist() for i in range(cores)
        ]
        work = [(bench, texts, calibration, start) for texts in shares]
        return np.sum(pool.starmap(_bare, work, chunksize=1), axis=0).tolist()


def _bare(bench: Bench, texts: list[str], calibration: Path, start) -> list[float]:
    torch.set_num_threads(1)
    recipe = Recipe.of(ENCODERS["bert_te_sliding"], Checkpoint.resolve(bench.model), EncodingSettings())
    stored = Calibration.from_bytes(calibration.read_bytes())
    encoder, rates = NoteEncoder(recipe, precision="int8", calibration=stored), []
    encoder(texts[:2])
    for _ in range(bench.rounds):
        start.wait()
        started = time.perf_counter()
        rates.append(encoder(texts).tokens_encoded / (time.perf_counter() - started))
    return rates


def int8_accuracy(bench: Bench) -> dict:
    """On the long run's notes. The int8 vectors are that run's; the fp32 ones are kept in `fp32-store`."""
    notes = bench.write("long", bench.charts("cases_en")[: bench.patients])
    vectors, aucs = {}, {}
    with ray_runtime():
        for precision, store in [("fp32", bench.work / "fp32-store"), ("int8", bench.work / "long/store")]:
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
