"""A cheap run of each command, and the shape of what it writes. Shared by the tests and write_fixtures.py."""

import csv
import json
import re
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

import longnote

FIXTURES = Path(__file__).parent / "fixtures"
COMMANDS = ["ingest", "embed", "audit", "similar", "predict", "outcome", "identify", "cohort"]
METHODS = ["tfidf", "xgboost", "lstm", "bert"]
ONE_CPU_WORKER = {"device": "cpu", "workers": 1}

# Keyed by the data or the machine, so their keys are no part of the format.
_OPEN_MAPPINGS = {"texts_encoded_by_node"}


def run_cheaply(command, given, out):
    """Run on the inputs, store and models in `given`, and return the folder that was written."""
    notes, encoding = given / "notes.csv", {"store": given / "run/store", "device": "cpu"}
    labels = given / "labels.csv"
    if command in ("outcome", "predict"):
        notes, labels = _with_whole_ids(notes), _with_whole_ids(labels)
    model = {"model": given / "encoder", **encoding}
    lexical = {
        "encoder": "tfidf",
        "pooling": "avg",
        "features": "interaction",
        "classifier": ["lr", "cosine"],
    }
    tfidf = given / "run/outcome/models/died-tfidf-seed0"
    arguments, options = {
        "ingest": ([notes], {}),
        "embed": ([notes], model),
        "audit": ([notes], {"budget": 5, "excerpts": True, **model}),
        "similar": ([notes], {"all": True, "fitted": given / "run/audit/model", **model}),
        "predict": ([notes], {"fitted": tfidf, "examples": labels}),
        "outcome": (
            [notes],
            {"labels": labels, "method": "tfidf", "seeds": 1, "test_share": 0.3},
        ),
        "identify": ([notes], {"seeds": 1, **lexical}),
        "cohort": (["ventilation", given / "mimic"], {}),
    }[command]
    getattr(longnote, command)(*arguments, out=out, **options)
    return out / ("corpus" if command == "ingest" else command)


def _with_whole_ids(table):
    """MEDS files are written only for ids such as 7, not 007."""
    rows = pd.read_csv(table, dtype=str).astype({"patient_id": int})
    rows.to_csv(copy := table.with_stem(f"{table.stem}_whole"), index=False)
    return copy


def shape_of(folder):
    """Each file, with its columns if it is a table and its keys if it is the summary."""
    shape = {}
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        # How many parts a table has, and their names, may change.
        name = re.sub(r"^(notes|patients)/.*\.parquet$", r"\1/*.parquet", path.relative_to(folder).as_posix())
        if path.suffix == ".parquet":
            shape[name] = [f"{field.name}: {field.type}" for field in pq.read_schema(path)]
        elif path.suffix == ".csv":
            shape[name] = next(csv.reader(path.read_text("utf-8-sig").splitlines()), [])
        else:
            shape[name] = sorted(_keys(json.loads(path.read_text()))) if name == "summary.json" else []
    return shape


def _keys(mapping, prefix=""):
    for key, value in mapping.items():
        yield prefix + key
        if isinstance(value, dict) and key not in _OPEN_MAPPINGS:
            yield from _keys(value, f"{prefix}{key}.")
