"""The whole `longnote embed` process in int8, beside its bare encoder and sentence-transformers."""

import multiprocessing
import os
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np
import pandas as pd
import torch

from benchmarks.speed.bench import Bench
from benchmarks.speed.jobs import embed
from benchmarks.speed.workload import Workload
from longnote.encoders.calibration import Calibration
from longnote.encoders.fidelity import calibrate, cosines, has_native_bf16
from longnote.encoders.inference.tensors import keep_freed_memory
from longnote.encoders.notes import NoteEncoder
from longnote.engine.encoding.shards import tokens_per_shard

_DEFAULT_BATCH, _OTHER_BATCHES = 32, (4, 16, 32)
_PEER_SHARE = 1 / 250  # of the job's tokens, for each of the peer's timings


def long_run(bench: Bench) -> dict:
    """int8 is where the model is fastest and all else weighs most. Rates count the text's own tokens."""
    workload, cores = Workload.of(bench.model), len(os.sched_getaffinity(0))
    recipe, out = workload.recipe, bench.work / "long"
    torch.set_num_threads(cores)
    calibration = calibrate(recipe, [], 0.99)
    shard = tokens_per_shard(recipe.checkpoint.flops_per_token, "cpu", 1, "int8") * min(
        bench.seconds / 300, 1
    )
    texts = np.array_split(workload.notes(bench, cores * shard)["text"].to_numpy(), cores)
    context = multiprocessing.get_context("spawn")
    with (
        context.Manager() as manager,
        ProcessPoolExecutor(cores, context, torch.set_num_threads, (1,)) as pool,
    ):
        together = manager.Barrier(cores)
        on_each_core = partial(_bare_rate, workload, calibration, together)
        bare = [sum(pool.map(on_each_core, texts))]
        notes = workload.notes(bench, bare[0] * bench.seconds / 1.1)
        shutil.rmtree(out, ignore_errors=True)
        flags = ["--model", bench.model, "--encoder", workload.encoder, "--precision", "int8"]
        job = embed(bench.write("long", [notes.drop(columns="tokens")]), out, *flags, every=10)
        bare.append(sum(pool.map(on_each_core, texts)))

        sample = _batches(workload, notes, job["tokens"] * _PEER_SHARE)
        peer = {"defaults": _peer_rate(bench.model, None, "float32", _DEFAULT_BATCH, sample)}

        def tuned(batches: list, dtype: str, size: int) -> float:
            return sum(pool.map(partial(_peer_rate, bench.model, together, dtype, size), [batches] * cores))

        few = sample[len(sample) // 3 :: max(len(sample) // 2, 1)]
        tried = {
            (dtype, 8): tuned(few, dtype, 8) for dtype in ["float32", "bfloat16"][: 1 + has_native_bf16()]
        }
        dtype, _ = max(tried, key=tried.get)
        tried |= {(dtype, size): tuned(few, dtype, size) for size in _OTHER_BATCHES}
        dtype, size = max(tried, key=tried.get)
        peer[f"a process a core, {dtype}, batch size {size}"] = tuned(sample, dtype, size)

    checked = notes.sample(max(round(len(notes) * _PEER_SHARE), 2), random_state=0)
    exact = [
        _peer(bench.model, "float32").encode(workload.units(text), batch_size=2).mean(0)
        for text in checked["text"]
    ]
    found = pd.read_parquet(out / "embed/notes").set_index("note_id")["vector"][checked["note_id"]]
    least, centred = cosines(np.stack(found)[:, : recipe.width], np.stack(exact))
    rate = job["tokens"] / job["wall seconds"]
    return {
        "model": bench.model,
        "encoder": workload.encoder,
        "job": job,
        "tokens a second": {
            "job": rate,
            "bare encoder, before and after": bare,
            "sentence-transformers": peer,
        },
        "job's time over the bare encoder's": np.mean(bare) / rate,
        "speed against sentence-transformers": {name: rate / theirs for name, theirs in peer.items()},
        "cosine to fp32": {"notes": len(checked), "least": least, "mean after centring": centred},
    }


def _bare_rate(workload: Workload, calibration: Calibration, together, texts: np.ndarray) -> float:
    """The model alone, on segments that are already tokenised."""
    encoder = NoteEncoder(workload.recipe, precision="int8", calibration=calibration)
    keep_freed_memory()  # as the job's workers do
    segments = encoder.segmenter(texts.tolist())
    encoder.encoder(segments.distinct[::8])
    together.wait()
    started = time.perf_counter()
    encoder.encoder(segments.distinct)
    return int(segments.counts["tokens"].sum()) / (time.perf_counter() - started)


def _batches(workload: Workload, notes: pd.DataFrame, tokens: float) -> list[list[str]]:
    """An even sample of the batches that the peer would make of all the notes, which it sorts by length."""
    units = sorted((unit for text in notes["text"] for unit in workload.units(text)), key=len)
    batches = [units[start : start + _DEFAULT_BATCH] for start in range(0, len(units), _DEFAULT_BATCH)]
    step = min(round(notes["tokens"].sum() / tokens), len(batches))
    return batches[step // 2 :: step]


@cache
def _peer(model: str, dtype: str):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(model, device="cpu", model_kwargs={"dtype": getattr(torch, dtype)})


def _peer_rate(model: str, together, dtype: str, size: int, batches: list[list[str]]) -> float:
    """Its start is not counted."""
    peer = _peer(model, dtype)
    tokens = sum(
        len(ids) for batch in batches for ids in peer.tokenizer(batch, add_special_tokens=False)["input_ids"]
    )
    peer.encode(batches[0][:2])
    if together:
        together.wait()
    started = time.perf_counter()
    for batch in batches:
        peer.encode(batch, batch_size=size)
    return tokens / (time.perf_counter() - started)
