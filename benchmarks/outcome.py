"""Measure outcome studies: more figures of a finished survival study, and the memory of a large one.

python -m benchmarks.outcome survival run survival.csv cancer_type 1095
python -m benchmarks.outcome scale 50000 scratch
"""

import json
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sksurv.metrics import concordance_index_censored

from benchmarks.generated import PATIENTS_A_DISEASE, generate_notes, write_tiny_model
from benchmarks.watching import watch_longnote

NOTES_A_PATIENT = 10


def survival(run, labels, column, horizon):
    """The C-index among patients who share this column, and the plain AUROC of those known at the horizon."""
    predictions = pd.read_parquet(Path(run, "outcome/predictions.parquet"))
    predictions = predictions.merge(pd.read_csv(labels, dtype=str)[["patient_id", column]])
    for method, rows in predictions.groupby("method"):
        groups = (group for _, group in rows.groupby(["seed", column]) if group["label"].sum() > 1)
        right, wrong, tied = np.sum(
            [concordance_index_censored(g["label"] == 1, g["time"], g["risk"])[1:4] for g in groups], axis=0
        )
        known = rows[(rows["label"] == 1) | (rows["time"] > float(horizon))]
        auroc = roc_auc_score(known["time"] <= float(horizon), known["risk"])
        print(f"{method}: C-index {(right + tied / 2) / (right + wrong + tied):.3f}, AUROC {auroc:.3f}")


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
    study += ["--method", "tfidf", "--method", "stack", "--seeds", 1, "--test-share", 0.1]
    study += ["--model", out / "model"]
    print(json.dumps(watch_longnote(*study, "--replace", "--precision", "fp32"), indent=2))


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (survival, scale)}
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measure", choices=measures)
    parser.add_argument("inputs", nargs="+")
    arguments = parser.parse_args()
    measures[arguments.measure](*arguments.inputs)
