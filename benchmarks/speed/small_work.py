"""The whole `longnote embed` process on a few notes, beside the script that a user would write for them."""

import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd

from benchmarks.speed.bench import Bench

_MODEL, _NOTES = "sentence-transformers/all-MiniLM-L6-v2", 20
_SCRIPT = """
import sys, pandas, sentence_transformers
model = sentence_transformers.SentenceTransformer(sys.argv[1])
model.encode(pandas.read_parquet(sys.argv[2])["text"].tolist())
"""


def small_work(bench: Bench) -> dict:
    notes, out = bench.write("few", [pd.concat(bench.charts("cases_en"))[:_NOTES]]), bench.work / "few"
    embed = ["-m", "longnote", "embed", notes, "--out", out, "--model", _MODEL]
    commands = {"script": ["-c", _SCRIPT, _MODEL, notes], "first run": embed, "rerun": embed}
    rounds = []
    for _ in range(1 + bench.rounds):
        shutil.rmtree(out, ignore_errors=True)
        rounds.append({name: _seconds(command) for name, command in commands.items()})
    seconds = pd.DataFrame(rounds[1:])  # the first round fills the disk's cache
    return {
        "seconds": seconds.to_dict("list"),
        "over the script": {name: np.median(seconds[name] / seconds["script"]) for name in commands},
    }


def _seconds(arguments: list) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - started
