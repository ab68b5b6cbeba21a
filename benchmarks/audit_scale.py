"""Time a full audit and a night's, on generated notes. A tiny random encoder lets the matcher's cost show.

    python -m benchmarks.audit_scale 20000 --out scratch

One note in 100 is moved. Memory is the peak of the proportional set sizes of all processes, Ray's included.
"""

import json
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score

from benchmarks.generated import generate_notes, write_tiny_model
from benchmarks.watching import watch_longnote

NIGHT, MOVED_NOTES_SEARCHED = 0.003, 1000


def write_notes(count, folder):
    """The corpus, and a night's notes for patients who are in it."""
    notes, rng = generate_notes(count), np.random.default_rng(0)
    true, patients = notes["patient_id"].to_numpy(), notes["patient_id"].max() + 1
    shift = np.where(rng.random(count) < 0.01, rng.integers(1, patients, count), 0)
    notes = notes.assign(patient_id=(true + shift) % patients, true=true).astype("str")
    is_tonight = rng.random(count) < NIGHT
    notes[~is_tonight].drop(columns="true").to_parquet(folder / "notes.parquet", row_group_size=10_000)
    notes[is_tonight].drop(columns="true").to_parquet(folder / "night.parquet")
    return notes[~is_tonight]


def exhaustive(notes, moved):
    """The share of these notes whose true chart, of all, has the highest mean TF-IDF cosine with them."""
    others, vectorizer = notes.drop(moved.index), TfidfVectorizer(sublinear_tf=True, dtype=np.float32)
    chart, patients = pd.factorize(others["patient_id"])
    means = sparse.csr_array((1 / np.bincount(chart)[chart], (chart, np.arange(len(chart)))))
    scores = (
        means @ vectorizer.fit_transform(others["text"]) @ vectorizer.transform(moved["text"]).T.toarray()
    )
    return np.mean(patients[scores.argmax(axis=0)] == moved["true"])


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.partition("\n")[0], epilog="Other flags go to the command.")
    parser.add_argument("notes", type=int)
    parser.add_argument("--out", type=Path, required=True)
    arguments, flags = parser.parse_known_args()
    out, run = arguments.out, arguments.out / "run"
    out.mkdir(exist_ok=True)
    write_tiny_model(out / "model")
    notes = write_notes(arguments.notes, out)

    first = ["--replace", "--model", out / "model", "--out", run]
    full = watch_longnote("audit", out / "notes.parquet", *first, *flags)
    full |= json.loads((run / "audit/summary.json").read_text())["seconds"]
    scores = pd.read_parquet(run / "audit/scores.parquet").set_index("note_id").loc[notes["note_id"]]
    nightly = ["--append", "--fitted", run / "audit/model", "--out", run]
    night = watch_longnote("audit", out / "night.parquet", *nightly, *flags)
    night |= json.loads((run / "audit/summary.json").read_text())["seconds"]

    notes = notes.assign(suggested=scores["suggested_patient_id"].array, suspicion=scores["suspicion"].array)
    is_moved = notes["true"] != notes["patient_id"]
    moved = notes[is_moved].head(MOVED_NOTES_SEARCHED)
    accuracy = {
        "average precision": average_precision_score(is_moved, notes["suspicion"].fillna(0)),
        "true patient first": np.mean(moved["suggested"] == moved["true"]),
        "the same, by exhaustive TF-IDF": exhaustive(notes, moved),
    }
    print(json.dumps({"full": full, "night": night, **accuracy}, indent=2))
