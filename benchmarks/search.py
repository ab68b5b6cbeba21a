"""Measure search: how high it ranks the true patient, and what it costs at scale.

python -m benchmarks.search accuracy notes.parquet queries.csv --out scratch
python -m benchmarks.search scale 125000 --out scratch
"""

import json
import resource
import subprocess
import sys
import time
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

import longnote
from benchmarks.audit import tuning_half
from benchmarks.generated import generate_notes, write_tiny_model
from benchmarks.watching import watch_longnote
from longnote.tasks.search import ranking

HITS, NIGHT, QUERIES = 10, 0.003, 100


def bm25(charts, queries, k1=1.2, b=0.75):
    """The baseline: each query's best patients, by BM25 over their whole charts."""
    counts = (vectorizer := CountVectorizer()).fit_transform(charts).astype(float).tocoo()
    lengths, held = np.bincount(counts.row, counts.data), np.bincount(counts.col)
    saturation = counts.data + k1 * (1 - b + b * lengths[counts.row] / lengths.mean())
    counts.data *= np.log1p((len(charts) - held + 0.5) / (held + 0.5))[counts.col] / saturation
    scores = (vectorizer.transform(queries).sign() @ counts.T).toarray()
    return charts.index.to_numpy()[np.argsort(-scores)[:, :HITS]].tolist()


def accuracy(notes, queries, out):
    """The queries have `text` and `true_patient_id`."""
    longnote.index(notes, out=out, replace=True, precision="int8")
    index, queries = longnote.Index.open(out), pd.read_csv(queries, dtype=str)
    charts = pd.read_parquet(notes).groupby("patient_id")["text"].agg(" ".join)
    rankings = {"BM25 over whole charts": bm25(charts, queries["text"])}
    for name, weights in {"search": {}, "search, without meaning": {"meaning": 0}}.items():
        with patch.dict(ranking.WEIGHTS, weights):
            rankings[name] = [index.search(text, HITS)["patient_id"].tolist() for text in queries["text"]]
    reciprocal_ranks = {
        name: [
            1 / (found.index(true) + 1) if true in found else 0
            for found, true in zip(lists, queries["true_patient_id"], strict=True)
        ]
        for name, lists in rankings.items()
    }
    table = pd.DataFrame(reciprocal_ranks)
    table["difference"] = table["search"] - table["BM25 over whole charts"]
    half = np.where(queries["true_patient_id"].isin(tuning_half(charts.index)), "tuning", "held out")
    print(table.groupby(half).agg(["mean", "sem", "size"]).T.round(3).to_string())


def scale(count, out):
    """Index generated notes with a random model of the default's width, add a night's notes, and search them."""
    from sentence_transformers import SentenceTransformer  # here, to keep it out of the memory of `querying`

    write_tiny_model(out / "model", width=384, layers=0)
    # Without layers it would be taken for a decoder, and pooled by its last token, which is always the same.
    SentenceTransformer(str(out / "model")).save(str(out / "model"))
    notes, rng = generate_notes(int(count)), np.random.default_rng(0)
    is_tonight = rng.random(len(notes)) < NIGHT
    notes[~is_tonight].to_parquet(out / "notes.parquet", row_group_size=10_000)
    notes[is_tonight].to_parquet(out / "night.parquet")
    queries = [" ".join(text.split()[:10]) for text in notes["text"].sample(QUERIES, random_state=0)]
    (out / "queries.json").write_text(json.dumps(queries))
    options = ["--model", out / "model", "--precision", "fp32", "--out", out / "run"]
    full = watch_longnote("index", out / "notes.parquet", "--replace", *options)
    night = watch_longnote("index", out / "night.parquet", "--append", *options)
    print(json.dumps({"full": full, "night": night}, indent=2), flush=True)
    # In a new process, so that its memory is that of searching alone.
    subprocess.run([sys.executable, "-m", "benchmarks.search", "querying", "--out", out], check=True)


def querying(out):
    index, seconds, hits = longnote.Index.open(out / "run"), [], []
    queries = json.loads((out / "queries.json").read_text())
    for query in queries:
        started = time.perf_counter()
        hits.append(set(index.search(query, HITS)["patient_id"]))
        seconds.append(time.perf_counter() - started)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    exhaustive = replace(index, retriever=replace(index.retriever, is_exhaustive=True))
    found = [
        exhaustive.search(query, HITS)["patient_id"].isin(own).mean()
        for query, own in zip(queries[-30:], hits[-30:], strict=True)
    ]
    figures = {
        "passages": index.retriever.passages.count_rows(),
        "seconds for the first query": seconds[0],
        "the median and 95th percentile of the last half": list(
            np.quantile(seconds[QUERIES // 2 :], [0.5, 0.95])
        ),
        "GB": peak,
        "share of an exhaustive search's hits": np.mean(found),
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (accuracy, scale, querying)}
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measure", choices=measures)
    parser.add_argument("inputs", nargs="*")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    measures[arguments.measure](*arguments.inputs, arguments.out)
