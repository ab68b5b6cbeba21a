"""The small runs that are disturbed, each with a way to see its progress and its result."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from tests.support.files import letter_notes, read_rows, write_csv
from tests.support.models import save_tiny_model
from tests.support.outcomes import cohort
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
    patients = cohort(80)
    patients[["patient_id", "text"]].to_csv(folder / "charts.csv", index=False)
    patients[["patient_id", "dead", "days", "age"]].to_csv(folder / "labels.csv", index=False)
    study = {"notes": folder / "charts.csv", "labels": folder / "labels.csv", "model": training["model"]}
    study |= {
        "event_column": "dead",
        "time_column": "days",
        "covariate": "age",
        "method": "xlnet",
        "seeds": 1,
    }
    study |= {"test_share": 0.3, "snippet_tokens": 32, "max_snippets": 2, "snippet_epochs": 4, "epochs": 4}
    study |= {"batch_size": 16, "learning_rate": 1e-2, "snippet_learning_rate": 1e-3, "checkpoint_seconds": 0}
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
        "outcome": Workload(
            "outcome", study, "ray::RayTrainWorker", "cache/outcome/*/*/checkpoints/*/state.pt", _risks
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


def _risks(out):
    predictions, curves = (
        pd.read_parquet(out / "outcome/predictions.parquet"),
        pd.read_csv(out / "outcome/training.csv"),
    )
    exact = [*predictions["method"], *predictions["patient_id"], *curves["epoch"]]
    return exact, np.append(predictions["risk"], curves["validation_c_index"])


def _weights(out):
    weights = dict(sorted(load_file(out / "pretrain/model/model.safetensors").items()))
    steps = pd.read_csv(out / "pretrain/training.csv")["step"].tolist()
    return [*weights, *steps], np.concatenate([array.ravel() for array in weights.values()])
