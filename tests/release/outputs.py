"""A cheap run of each command, and the names in what it writes. Shared by the tests and write_surface.py."""

import csv
import json
import re

import pandas as pd
import pyarrow.parquet as pq

import longnote

WRITERS = ["ingest", "embed", "audit", "similar", "index", "search", "predict", "cohort"]
WRITERS += ["outcome", "identify"]


def run_cheaply(command, given):
    """Run a command in a copy of the fixtures of 545b3a3, and return the folder that it wrote."""
    run = given / "run"
    out = run if command in ("similar", "search") else given / "out"
    notes = _with_whole_ids(given / "notes.csv")
    labels = _with_whole_ids(given / "labels.csv")
    model = {"model": given / "encoder", "device": "cpu"}
    stored = {"store": run / "store", **model}
    study = {
        "labels": labels,
        "outcome": "died",
        "event_column": "relapsed",
        "time_column": "months",
        "horizon": 15,
        "method": "tfidf",
        "seeds": 1,
        "test_share": 0.3,
        "explain": True,
    }
    lexical = {
        "encoder": "tfidf",
        "pooling": "avg",
        "features": "interaction",
        "classifier": ["lr", "cosine"],
    }
    fitted = run / "outcome/models/relapsed-tfidf-seed0"
    queries = pd.DataFrame({"query_id": ["q"], "text": ["wheeze"]})
    arguments, options = {
        "ingest": ([notes], {}),
        "embed": ([notes], {"encoder": "bert_te_sliding", **stored}),
        "audit": ([notes], {"budget": 5, "excerpts": True, **stored}),
        "similar": ([], {"all": True, "fitted": run / "audit/model", **model}),
        "index": ([notes], {"window": 64, **stored}),
        "search": ([], {"queries": queries, "excerpts": True, "model": given / "encoder"}),
        "predict": ([notes], {"fitted": fitted, "examples": labels, "explain": True}),
        "cohort": (["ventilation", given / "mimic"], {}),
        "outcome": ([notes], study),
        "identify": ([notes], {"seeds": 1, **lexical}),
    }[command]
    getattr(longnote, command)(*arguments, out=out, **options)
    return out / ("corpus" if command == "ingest" else command)


def _with_whole_ids(table):
    """MEDS files are written only for ids such as 7, not 007."""
    copy = table.with_stem(f"{table.stem}_whole")
    pd.read_csv(table, dtype=str).astype({"patient_id": int}).to_csv(copy, index=False)
    return copy


def names_in(folder):
    """Each file and folder, with its columns if it is a table and its keys if it is the summary."""
    found = {}
    for path in sorted(folder.rglob("*")):
        # How many parts a table has, and their names, may change.
        name = re.sub(r"^(notes|patients)/.*\.parquet$", r"\1/*.parquet", path.relative_to(folder).as_posix())
        if path.suffix == ".parquet":
            found[name] = pq.read_schema(path).names
        elif path.suffix == ".csv":
            found[name] = next(csv.reader(path.read_text("utf-8-sig").splitlines()), [])
        elif name == "summary.json":
            found[name] = _keys(json.loads(path.read_text()))
        else:
            found[name] = []
    return found


def _keys(summary):
    """Those of its mappings too, except for the settings, which are pinned as keywords."""
    mappings = [key for key, value in summary.items() if isinstance(value, dict) and key != "settings"]
    return [*summary, *(f"{key}.{inner}" for key in mappings for inner in summary[key])]
