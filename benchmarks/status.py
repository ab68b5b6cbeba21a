"""Measure how often a mention's status is right, and what it costs.

python -m benchmarks.status conditions xray/notes.parquet xray/queries.csv xray/labels.csv
python -m benchmarks.status negation assertion/e3c.csv
python -m benchmarks.status speed
"""

import re
import time
from argparse import ArgumentParser

import pandas as pd
from sklearn.metrics import f1_score

from benchmarks.audit import halves
from longnote.text.query import Finder, parse, wanted_terms
from longnote.text.status import Status, load_cues, statuses

COUNTED = {
    "the word alone": set(Status),
    "affirmed or uncertain": {Status.AFFIRMED, Status.UNCERTAIN},
    "affirmed": {Status.AFFIRMED},
}
MEGABYTE = 1_000_000
UNITS = {
    "sentences": "No focal consolidation or effusion. Small effusion on the left. ",
    "lines of a form": "Findings\nEffusion: none\n- small left effusion, as before\n",
    "no punctuation": "no sign of a large effusion or of ",
}


def conditions(notes, queries, labels):
    """F1 for patients. Each query is a word, or words joined by OR; the labels have `patient_id` and `condition`."""
    notes = pd.read_parquet(notes)
    labels = pd.read_csv(labels, dtype=str)
    scores = []
    for condition, query in pd.read_csv(queries)[["condition", "query"]].to_numpy():
        finders = [Finder(term) for term in wanted_terms(parse(query))]
        found = {patient: set() for patient in notes["patient_id"]}
        for patient, text in zip(notes["patient_id"], notes["text"], strict=True):
            spans = [(each.start, each.end) for finder in finders for each in finder.mentions(text)]
            found[patient].update(statuses(text, spans, "en"))
        patients = pd.Series(list(found))
        truth = patients.isin(labels.loc[labels["condition"] == condition, "patient_id"])
        for name, counted in COUNTED.items():
            given = pd.Series([bool(each & counted) for each in found.values()])
            for half, rows in halves(patients).items():
                scores.append((condition, name, half, f1_score(truth[rows], given[rows])))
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
