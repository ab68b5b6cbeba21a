"""How often a patient's ten neighbours share a label, by `longnote similar` and by TF-IDF.

python benchmarks/similar.py notes.parquet survival.csv cancer_type --out scratch --max-patients 600
"""

import hashlib
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

import longnote


def main(notes, labels, column, out, max_patients, **options):
    label = pd.read_csv(labels, dtype=str).set_index("patient_id")[column].dropna()
    notes = pd.read_parquet(notes)
    patients = set(notes["patient_id"]) & set(label.index)
    patients = sorted(patients, key=lambda name: hashlib.sha256(name.encode()).hexdigest())[:max_patients]
    notes = notes[notes["patient_id"].isin(patients)]
    out.mkdir(parents=True, exist_ok=True)
    notes.to_parquet(out / "sample.parquet")
    longnote.similar(out / "sample.parquet", out=out, replace=True, all=True, duplicates=False, **options)
    found = pd.read_parquet(out / "similar/neighbours.parquet")
    agree = found["patient_id"].map(label) == found["neighbour_id"].map(label)

    charts = notes.groupby("patient_id")["text"].agg(" ".join)
    own, shares = (
        label[charts.index].to_numpy(),
        {"longnote similar": agree.groupby(found["patient_id"]).mean()},
    )
    vectors = TfidfVectorizer(sublinear_tf=True).fit_transform(charts)
    nearest = NearestNeighbors(n_neighbors=10, metric="cosine").fit(vectors).kneighbors(return_distance=False)
    shares["TF-IDF"] = pd.Series((own[nearest] == own[:, None]).mean(axis=1), charts.index)
    table = pd.DataFrame(shares)
    table["difference"] = table["longnote similar"] - table["TF-IDF"]
    print(table.agg(["mean", "sem"]).round(3).to_string())
    print(f"{len(own)} patients, {len(set(own))} labels; chance {np.mean(own == own[:, None]):.3f}")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    for name in ("notes", "labels", "column", "--model", "--precision", "--store", "--cpus"):
        parser.add_argument(name)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--max-patients", type=int)
    main(**vars(parser.parse_args()))
