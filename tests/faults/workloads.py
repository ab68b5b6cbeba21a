"""What is disturbed: a small embedding, sweep and training, each with a way to see its progress and its result."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from tests.support.files import letter_notes, read_rows, write_csv
from tests.support.models import save_tiny_model
from tests.support.studies import themed_notes


@dataclass(frozen=True)
class Workload:
    command: str
    options: dict
    worker: str  # how Ray titles the processes that do the work
    parts: str  # a pattern for the files that it stores as it goes
    result: Callable[[Path], tuple[list, np.ndarray]]  # what must be equal, and what must be close


def workloads(folder):
    long_notes = [
        row | {"text": row["text"] + f" {i} x" * 200} for i, row in enumerate(letter_notes(151, 50))
    ]
    embed = {"notes": write_csv(folder / "long.csv", long_notes), "model": save_tiny_model(folder / "bert")}
    themed = {"notes": write_csv(folder / "themed.csv", themed_notes(100))}
    sweep = {"encoder": "tfidf", "pooling": "avg", "classifier": ["rf", "lr"], "seeds": 4}
    training = {"model": save_tiny_model(folder / "xlnet", "xlnet"), "length": 16, "batch_size": 4}
    training |= {"steps": 140, "checkpoint_steps": 20, "learning_rate": 1e-3, "train_workers": 2}
    return {
        "embed": Workload(
            "embed",
            embed | {"window": 64, "stride": 2},
            "ray::MapWorker",
            "store/notes/*/*.parquet",
            _vectors,
        ),
        "sweep": Workload(
            "identify", themed | sweep, "ray::ImplicitFunc", "cache/identify/trials/*.parquet", _scores
        ),
        "training": Workload(
            "pretrain",
            themed | training,
            "ray::RayTrainWorker",
            "cache/pretrain/*/checkpoints/*/state.pt",
            _weights,
        ),
    }


def _vectors(out):
    summary = json.loads((out / "embed/summary.json").read_text())
    rows = [*read_rows(out / "embed/notes"), *read_rows(out / "embed/patients")]
    exact = [(row.get("note_id"), row["patient_id"], row.get("note_count")) for row in rows]
    counted = summary["notes_encoded"] + summary["notes_reused"]
    return [*exact, counted, summary["notes_skipped"]], np.concatenate([row["vector"] for row in rows])


def _scores(out):
    predictions = pd.read_parquet(out / "identify/predictions.parquet")
    return predictions.drop(columns="score").astype(str).to_numpy().tolist(), predictions["score"].to_numpy()


def _weights(out):
    weights = dict(sorted(load_file(out / "pretrain/model/model.safetensors").items()))
    steps = pd.read_csv(out / "pretrain/training.csv")["step"].tolist()
    return [*weights, *steps], np.concatenate([array.ravel() for array in weights.values()])
