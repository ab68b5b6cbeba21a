"""How fast `find` and the search page answer, and how well `find` tells which patients have something.

    python -m benchmarks.find scale 2000000 --out scratch
    python -m benchmarks.find nodes /data/tcga --out scratch

`scale` looks for a word that is in 1% of the notes. Memory is the peak of the proportional set sizes of all processes.
"""

import hashlib
import json
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import longnote
from benchmarks.watching import watch_longnote
from longnote.app.folder import Folder
from longnote.app.settings import ServeSettings
from longnote.app.site import create_site

SENTENCES_A_NOTE, WORDS_A_SENTENCE = 25, 12
NOTES_A_PATIENT = 4
NOTES_AT_ONCE = 10_000
MENTIONS = ["There is a small pneumothorax.", "No pneumothorax is seen."]  # each in one note of 200

NODES_QUERY = """
    pN1* OR pN2* OR pN3* OR N1a OR N1b OR N2a OR N2b OR N2c
    OR *T1*N1* OR *T2*N1* OR *T3*N1* OR *T2*N2* OR *T3*N2* OR *T4*N2*
    OR (
        "metastatic adenocarcinoma" OR "metastatic carcinoma" OR "metastatic papillary" OR "metastatic squamous"
        OR "with metastatic" OR "metastasis in" OR "lymph node metastasis" OR "node 1/1"
    ) NOT (pN0 OR N0 OR *T*N0*)
"""


def random_sentences(rng, count=200_000, vocabulary=30_000):
    """Made-up words by Zipf's law. The sentences are too many to help the compression of a page of notes."""
    letters = np.array(list("etaoinsrhldcumfpgwyb"))
    words = pa.array(["".join(rng.choice(letters, rng.integers(2, 11))) for _ in range(vocabulary)])
    zipf = 1 / np.arange(3, vocabulary + 3)
    drawn = words.take(rng.choice(vocabulary, count * WORDS_A_SENTENCE, p=zipf / zipf.sum()))
    return pc.binary_join_element_wise(pc.utf8_capitalize(joined(drawn, WORDS_A_SENTENCE)), ".", "")


def joined(strings, count):
    return pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(strings) + 1, count), strings), " ")


def write_notes(count, path):
    """Returns how many patients have the first of the mentions."""
    rng = np.random.default_rng(0)
    sentences = pa.concat_arrays([pa.array(MENTIONS), random_sentences(rng)])
    schema = pa.schema([("note_id", pa.int64()), ("patient_id", pa.int64()), ("text", pa.string())])
    affirmed = set()
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, count, NOTES_AT_ONCE):
            notes = np.arange(start, min(start + NOTES_AT_ONCE, count))
            drawn = rng.integers(len(MENTIONS), len(sentences), (len(notes), SENTENCES_A_NOTE))
            mention = rng.integers(200, size=len(notes))
            has_one = mention < len(MENTIONS)
            drawn[has_one, SENTENCES_A_NOTE // 2] = mention[has_one]
            affirmed.update(notes[mention == 0] // NOTES_A_PATIENT)
            texts = joined(sentences.take(drawn.ravel()), SENTENCES_A_NOTE)
            writer.write_table(pa.table([notes, notes // NOTES_A_PATIENT, texts], schema=schema))
    return len(affirmed)


def scale(count, out):
    run, expected = out / f"run-{count}", out / f"expected-{count}.json"
    if not expected.exists():  # a later run keeps the corpus
        out.mkdir(exist_ok=True)
        patients = write_notes(count, out / "notes.parquet")
        watch_longnote("ingest", out / "notes.parquet", "--out", run)
        (out / "notes.parquet").unlink()
        expected.write_text(str(patients))
    figures = watch_longnote("find", "pneumothorax", "--out", run)
    found = int(pd.read_csv(run / "find/patients.csv")["match"].sum())
    assert found == int(expected.read_text())

    client = create_site(Folder.open(ServeSettings.load(out=run)), "token").test_client()
    client.get("/search?token=token")
    started = time.perf_counter()
    page = client.get("/search?token=token&q=pneumothorax")
    assert f"{found:,} patients" in page.text
    return figures | {"patients": found, "seconds for the page": time.perf_counter() - started}


def nodes(data, out):
    """The query was tuned on the first half of the patients, sorted by the SHA-256 of their ids."""
    longnote.ingest(data / "notes.parquet", out=out / "tcga")
    longnote.find(NODES_QUERY, out=out / "tcga")
    rows = pd.read_csv(data / "nodes.csv").merge(pd.read_csv(out / "tcga/find/patients.csv"))
    rows = rows.sort_values(
        "patient_id", key=lambda ids: ids.map(lambda id: hashlib.sha256(id.encode()).digest())
    )
    halves = {"tuning": rows[: len(rows) // 2], "held out": rows[len(rows) // 2 :]}
    return {
        name: {
            "patients": len(half),
            "accuracy": (half["match"] == half["node_positive"]).mean(),
            "precision": half.loc[half["match"] == 1, "node_positive"].mean(),
            "recall": half.loc[half["node_positive"] == 1, "match"].mean(),
        }
        for name, half in halves.items()
    }


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("benchmark", choices=["scale", "nodes"])
    parser.add_argument("input", help="the number of notes, or the folder of notes.parquet and nodes.csv")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    if arguments.benchmark == "scale":
        print(json.dumps(scale(int(arguments.input), arguments.out), indent=2))
    else:
        print(json.dumps(nodes(Path(arguments.input), arguments.out), indent=2))
