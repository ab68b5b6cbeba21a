"""Measure outcome studies: a finished survival study within groups, and the memory of a large one.

python -m benchmarks.outcome within run survival.csv cancer_type
python -m benchmarks.outcome scale 50000 scratch
"""

import json
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
from sksurv.metrics import concordance_index_censored

from benchmarks.generated import PATIENTS_A_DISEASE, generate_notes, write_tiny_model
from benchmarks.watching import watch_longnote

NOTES_A_PATIENT = 10


def within(run, labels, column):
    """The C-index over the pairs of patients who share this column, by scikit-survival."""
    predictions = pd.read_parquet(Path(run, "outcome/predictions.parquet"))
    predictions = predictions.merge(pd.read_csv(labels, dtype=str)[["patient_id", column]])
    for method, rows in predictions.groupby("method"):
        groups = (group for _, group in rows.groupby(["seed", column]) if group["label"].sum() > 1)
        right, wrong, tied = np.sum(
            [concordance_index_censored(g["label"] == 1, g["time"], g["risk"])[1:4] for g in groups], axis=0
        )
        print(f"{method}: {(right + tied / 2) / (right + wrong + tied):.3f}")


def scale(patients, out):
    """Generated notes, whose outcome follows their disease. The tiny random encoder is as wide as MiniLM."""
    (out := Path(out)).mkdir(exist_ok=True)
    write_tiny_model(out / "model", width=384, layers=0)
    ids, rng = np.arange(int(patients)), np.random.default_rng(0)
    notes = generate_notes(len(ids) * NOTES_A_PATIENT, NOTES_A_PATIENT)
    notes.to_parquet(out / "notes.parquet", row_group_size=10_000)
    del notes
    risk = rng.normal(size=len(ids))[ids // PATIENTS_A_DISEASE]
    pd.DataFrame({"patient_id": ids, "died": risk > rng.logistic(size=len(ids))}).to_parquet(
        out / "labels.parquet"
    )
    study = ["outcome", out / "notes.parquet", "--labels", out / "labels.parquet", "--out", out / "run"]
    study += ["--method", "tfidf", "--method", "stack", "--seeds", 1, "--model", out / "model"]
    print(json.dumps(watch_longnote(*study, "--precision", "fp32"), indent=2))


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (within, scale)}
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measure", choices=measures)
    parser.add_argument("inputs", nargs="+")
    arguments = parser.parse_args()
    measures[arguments.measure](*arguments.inputs)
