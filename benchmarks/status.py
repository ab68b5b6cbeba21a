"""Measure how often a mention's status is right, and what it costs.

python -m benchmarks.status conditions xray/notes.parquet xray/queries.csv xray/labels.csv
python -m benchmarks.status negation assertion/e3c.csv
python -m benchmarks.status speed
"""

import re
import time
from argparse import ArgumentParser
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.metrics import f1_score

import longnote
from benchmarks.audit import halves
from longnote.text.status import Status, load_cues, statuses

COUNTED = {
    "the word alone": {"status": "all"},
    "by default": {},
    "affirmed": {"status": "affirmed"},
}
MEGABYTE = 1_000_000
UNITS = {
    "sentences": "No focal consolidation or effusion. Small effusion on the left. ",
    "lines of a form": "Findings\nEffusion: none\n- small left effusion, as before\n",
    "no punctuation": "no sign of a large effusion or of ",
}


def conditions(notes, queries, labels):
    """F1 of `find` for patients. The queries have `condition` and `query`, the labels `patient_id` and `condition`."""
    queries = pd.read_csv(queries).rename(columns={"condition": "query_id", "query": "text"})
    labels = pd.read_csv(labels, dtype=str)
    scores = []
    with TemporaryDirectory() as out:
        longnote.ingest(notes, out=out)
        for name, options in COUNTED.items():
            longnote.find(queries=queries, out=out, **options)
            found = pd.read_csv(f"{out}/find/patients.csv", dtype={"patient_id": str})
            for condition in queries["query_id"]:
                truth = found["patient_id"].isin(labels.loc[labels["condition"] == condition, "patient_id"])
                for half, rows in halves(found["patient_id"]).items():
                    scores.append((condition, name, half, f1_score(truth[rows], found[condition][rows])))
    table = pd.DataFrame(scores, columns=["condition", "counted", "half", "F1"])
    table = table.pivot(index="condition", columns=["half", "counted"], values="F1").sort_index(axis=1)
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


def negation(mentions):
    """F1 for negated mentions, in E3C's table or NegEx's. The halves are by document, or else by sentence."""
    table = pd.read_csv(mentions)
    if "negated" not in table:
        table = table.assign(
            negated=table["negation"].str.lower() == "negated", doc_id=table["sentence"], language="en"
        )
    table["given"] = [
        statuses(row.sentence, [(row.start, row.end)], row.language) == [Status.NEGATED]
        for row in table.itertuples()
    ]
    for half, rows in halves(table["doc_id"]).items():
        for language, part in [("all", table[rows]), *table[rows].groupby("language")]:
            score = f1_score(part["negated"].astype(bool), part["given"])
            print(f"{half:9} {language:4} F1 {score:.3f}, {part['negated'].sum()} negated of {len(part)}")


def speed():
    """CPU seconds for every mention in a note of a megabyte."""
    load_cues("en")
    for name, unit in UNITS.items():
        text = unit * (MEGABYTE // len(unit))
        spans = [found.span() for found in re.finditer("[Ee]ffusion", text)]
        started = time.process_time()
        statuses(text, spans, "en")
        print(f"{name}: {len(spans):,} mentions in {time.process_time() - started:.1f} s")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (conditions, negation, speed)}
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measure", choices=measures)
    parser.add_argument("inputs", nargs="*")
    arguments = parser.parse_args()
    measures[arguments.measure](*arguments.inputs)
