"""The encoder beside its peers and the matrix-multiply limit, in turns, on the same sentences."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

from benchmarks.speed.bench import Bench
from longnote.encoders.fidelity import SAMPLE_NOTES, cosines
from longnote.encoders.inputs.sentences import split_sentences

OURS, DEFAULTS = "longnote fp32", "sentence-transformers, defaults"

_PRODUCT = (4096, 768, 3072)
_BOTH = {OURS: ("longnote", {"precision": "fp32"}), DEFAULTS: ("peer", {})}
_ON_FRESH_TEXT = _BOTH | {
    "longnote int8": ("longnote", {"precision": "int8"}),
    "sentence-transformers, best batch size": ("peer", {"tuned": True}),
    "sentence-transformers, ONNX int8": ("peer", {"tuned": True, "backend": "onnx"}),
    "sentence-transformers, OpenVINO int8": ("peer", {"tuned": True, "backend": "openvino"}),
}
_ON_REPEATED_TEXT = _BOTH | {
    "sentence-transformers, distinct sentences": ("peer", {"tuned": True, "distinct": True})
}


def fresh_text(bench: Bench) -> dict:
    """On one thread, as longnote's workers run. That is also the peers' best rate for a core."""
    return _compare(bench, bench.charts("cases_en"), 12_000, 1, _ON_FRESH_TEXT)


def synthea(bench: Bench) -> dict:
    """All of it, since most of what repeats does so across patients."""
    return _compare(bench, bench.charts("synthea"), np.inf, 2, _ON_REPEATED_TEXT)


def tcga(bench: Bench) -> dict:
    return _compare(bench, bench.charts("tcga"), 10_000, 2, _ON_REPEATED_TEXT)


def half_copied(bench: Bench) -> dict:
    """Case reports in which each note also holds the one before it, and the first the last."""
    charts = [
        c.assign(text=np.roll(c["text"].to_numpy(), 1) + "\n\n" + c["text"]) for c in bench.charts("cases_en")
    ]
    return _compare(bench, charts, 16_000, 2, _ON_REPEATED_TEXT)


def _compare(bench: Bench, charts: list[pd.DataFrame], tokens: float, threads: int, contenders: dict) -> dict:
    job, lengths, distinct = _sample(bench, charts, tokens)
    (job_file := bench.work / "job.json").write_text(json.dumps(job | {"threads": threads}))
    torch.set_num_threads(threads)
    seconds, limits = {name: [] for name in contenders}, {name: [] for name in contenders}
    files = {name: bench.work / f"vectors-{number}.npy" for number, name in enumerate(contenders)}
    with ExitStack() as running:
        processes, details = {}, {}
        for name, (kind, options) in contenders.items():
            python = bench.peers_python if "backend" in options else sys.executable
            command = [python, "-P", Path(__file__).with_name("contender.py"), job_file, files[name], kind]
            processes[name] = running.enter_context(_start([*command, json.dumps(options)], threads))
            details[name] = json.loads(processes[name].stdout.readline())
        limit = matmul_limit()
        for _ in range(bench.rounds):
            for name, process in processes.items():
                print(file=process.stdin, flush=True)
                seconds[name].append(float(process.stdout.readline()))
                before, limit = limit, matmul_limit()
                limits[name].append((before + limit) / 2)
    flops, rows = _model_flops(bench.model, distinct), {}
    exact = np.load(files[DEFAULTS])
    for name, taken in seconds.items():
        found = np.load(files[name])[: len(exact)]
        least, centred = cosines(found, exact[: len(found)])
        rows[name] = details[name] | {
            "tokens a second": lengths.sum() / np.median(taken),
            "against the defaults": (np.array(seconds[DEFAULTS]) / taken).tolist(),
            "share of the limit": (flops / np.array(taken) / limits[name]).tolist(),
            "least cosine": least,
            "centred cosine": centred,
        }
    return {
        "notes": len(job["texts"]),
        "tokens": int(lengths.sum()),
        "share repeated": 1 - distinct.sum() / lengths.sum(),
        "limit, GFLOP/s": np.median(list(limits.values())) / 1e9,
        "contenders": rows,
    }


def _start(command: list, threads: int) -> subprocess.Popen:
    quiet = {"OMP_NUM_THREADS": str(threads), "RAYON_NUM_THREADS": str(threads)}
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | quiet
    )


def _sample(bench: Bench, charts: list[pd.DataFrame], tokens: float) -> tuple[dict, np.ndarray, np.ndarray]:
    """Whole charts up to this many tokens, and the lengths of their sentences: of all, and of the distinct.

    The peers cannot slide a window, so a note that needs one is left out.
    """
    tokenizer = transformers.AutoTokenizer.from_pretrained(bench.model)
    job, length = {"texts": [], "sentences": [], "patients": []}, {}
    for chart in charts:
        for patient, text in zip(chart["patient_id"], chart["text"], strict=True):
            sentences = split_sentences(text)
            found = [len(ids) for ids in tokenizer(sentences, verbose=False)["input_ids"]]
            if max(found) <= 512:
                length.update(zip(sentences, found, strict=True))
                for name, value in [("texts", text), ("sentences", sentences), ("patients", patient)]:
                    job[name].append(value)
        if (lengths := np.array([length[s] for note in job["sentences"] for s in note])).sum() >= tokens:
            break
    others = [
        chart["text"].iloc[len(chart) // 2] for chart in charts[-SAMPLE_NOTES:]
    ]  # for the peer to calibrate on
    job |= {"others": others, "other_sentences": [s for text in others for s in split_sentences(text)]}
    return job | {"model": bench.model, "work": str(bench.work)}, lengths, np.array(list(length.values()))


def matmul_limit(repeats: int = 5) -> float:
    """Floating-point operations a second, of a large product into memory that is already mapped."""
    rows, inner, columns = _PRODUCT
    left, right, result = torch.randn(rows, inner), torch.randn(inner, columns), torch.empty(rows, columns)
    torch.mm(left, right, out=result)
    started = time.perf_counter()
    for _ in range(repeats):
        torch.mm(left, right, out=result)
    return 2 * rows * inner * columns * repeats / (time.perf_counter() - started)


def _model_flops(model: str, lengths: np.ndarray) -> float:
    """The products of the linear layers and of attention, on real tokens only."""
    config = transformers.AutoConfig.from_pretrained(model)
    width, inner = config.hidden_size, config.intermediate_size
    linear = 2 * (4 * width * width + 2 * width * inner) * lengths.sum()
    return float(config.num_hidden_layers * (linear + 4 * width * (lengths**2).sum()))
