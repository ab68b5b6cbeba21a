"""Write notes as a user would, and read results as a user would."""

import csv
import gzip
import hashlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.models import sentence_of


def write_csv(path, rows, **options):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def letter_notes(count, patients, start=0):
    """Distinct notes of two sentences, the first of which all share."""
    return [
        {
            "note_id": f"{i:03d}",
            "patient_id": f"{i % patients:03d}",
            "text": f"{sentence_of(5)}\n\n{sentence_of(3 + i % 40, i)} {i}",
        }
        for i in range(start, start + count)
    ]


def read_rows(path):
    return pq.read_table(path).to_pylist()


def read_vectors(out, level="notes"):
    key = "note_id" if level == "notes" else "patient_id"
    rows = read_rows(Path(out, "embed", level))
    assert len({row[key] for row in rows}) == len(rows)
    return {row[key]: np.array(row["vector"]) for row in rows}


def assert_same_vectors(found, expected, tolerance=1e-4):
    assert found.keys() == expected.keys()
    for key, vector in expected.items():
        np.testing.assert_allclose(found[key], vector, atol=tolerance, rtol=0, err_msg=key)


def snapshot(*folders):
    """The content of every file, to show that nothing changed."""
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def write(folder, files):
    """Write a folder of files from text, bytes, or a list of rows for Parquet."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            pq.write_table(pa.Table.from_pylist(content), path)
        else:
            content = content if isinstance(content, bytes) else content.encode()
            path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return folder
