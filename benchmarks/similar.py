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


def read_label(labels, column):
    return pd.read_csv(labels, dtype=str).set_index("patient_id")[column].dropna()


def by_longnote(notes, label, out, **options):
    """For each patient, the share of their neighbours who have their label."""
    longnote.similar(notes, out=out, replace=True, all=True, duplicates=False, **options)
    found = pd.read_parquet(out / "similar/neighbours.parquet")
    agree = found["patient_id"].map(label) == found["neighbour_id"].map(label)
    return agree.groupby(found["patient_id"]).mean()


def by_tfidf(notes, label):
    charts = notes.groupby("patient_id")["text"].agg(" ".join)
    own = label[charts.index].to_numpy()
    vectors = TfidfVectorizer(sublinear_tf=True).fit_transform(charts)
    nearest = NearestNeighbors(n_neighbors=10, metric="cosine").fit(vectors).kneighbors(return_distance=False)
    return pd.Series((own[nearest] == own[:, None]).mean(axis=1), charts.index)


def main(notes, labels, column, out, max_patients, **options):
    label = read_label(labels, column)
    notes = pd.read_parquet(notes)
    patients = set(notes["patient_id"]) & set(label.index)
    patients = sorted(patients, key=lambda name: hashlib.sha256(name.encode()).hexdigest())[:max_patients]
    notes = notes[notes["patient_id"].isin(patients)]
    own = label[patients].to_numpy()
    shares = {"longnote similar": by_longnote(notes, label, out, **options), "TF-IDF": by_tfidf(notes, label)}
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
