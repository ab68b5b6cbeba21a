"""Compare vectors: whether a note's own chart is the nearest, what they do for each job, and what they cost.

python -m benchmarks.adapt /data --out scratch --model tfidf --model static --model MODEL --model adapted:MODEL

The data folder holds cases_en, visits_ru, pathology and tcga. A model is adapted once to each but pathology. Every
figure is kept under --out, so the same command resumes, and the table shows all that has been measured there.
"""

import json
import re
import time
from argparse import ArgumentParser
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.metrics import average_precision_score
from tokenizers.pre_tokenizers import BertPreTokenizer

import longnote
from benchmarks import audit, search, similar
from longnote.corpus.splits import shuffled
from longnote.tasks.adapt.cleaning import Cleaner
from longnote.tasks.adapt.evaluation import OwnChart
from longnote.text.tfidf import Tfidf

ASKED = 400
MOST_HIDDEN = 1000  # those after the first 400 are the patients to tune on
TIMED_NOTES = 400
WORDS_OF_2M_NOTES = (
    2e6 * 450 / 1.35
)  # 450 of BERT's tokens a note, and a word or mark of cases_en is 1.35 of them


@dataclass(frozen=True)
class Run:
    data: Path
    out: Path
    name: str  # tfidf, static, a model, or adapted:MODEL

    @property
    def is_tfidf(self):
        return self.name == "tfidf"

    def notes(self, corpus, file="notes"):
        return pd.read_parquet(self.data / corpus / f"{file}.parquet")

    def to_adapt_to(self, corpus):
        notes = self.notes(corpus)
        if corpus != "tcga":
            return with_hidden_filing(notes)[0]
        # Without the reports that `pathology` was cut from: the audit would not use a model that knows its charts.
        pieces = self.notes("pathology").groupby("patient_id")["text"].agg(lambda texts: max(texts, key=len))
        pieces = ["".join(piece.split()) for piece in pieces]
        reports = notes["text"].str.replace(r"\s", "", regex=True)
        return notes[[not any(piece in report for piece in pieces) for report in reports]]

    def options(self, corpus, job):
        """A job's options, with the model adapted to this corpus if it is one that adapts."""
        model = self.name
        if self.name == "static" or self.name.startswith("adapted:"):
            how = {"static": True} if self.name == "static" else {"model": self.name.removeprefix("adapted:")}
            summary = longnote.adapt(self.to_adapt_to(corpus), out=self.out / corpus, replace=True, **how)
            model = f"{summary['folder']}/model"
        return {
            "model": model,
            "precision": "fp32",
            "store": self.out / corpus / "store",
            "out": self.out / job,
        }


def with_hidden_filing(notes):
    """The notes with those of some patients each under an id of its own, and the charts of the first 400 of those."""
    charts = notes.groupby("patient_id", sort=False)["text"].agg(list)
    # Without those whose later notes are mere copies, as their first would be cut in two.
    clean = Cleaner.fit(charts, drops_templates=False)
    several = [patient for patient, chart in charts.items() if clean(chart) != clean(chart[:1])]
    hidden = [
        several[i] for i in shuffled(several, "hidden")[: min(max(len(several) // 2, ASKED), MOST_HIDDEN)]
    ]
    owners = notes["patient_id"].mask(notes["patient_id"].isin(hidden), "note " + notes["note_id"])
    return notes.assign(patient_id=owners)[["note_id", "patient_id", "text"]], charts[hidden[:ASKED]]


def own_chart(corpus, run):
    asked = with_hidden_filing(run.notes(corpus))[1]
    # Nothing is copied forward in a case report, so its notes are asked as they are.
    question = OwnChart.of(asked) if corpus == "cases_en" else OwnChart.draw(asked.items())
    if run.is_tfidf:
        return (question.ranks_by_tfidf() == 1).mean()
    return (question.ranks_by_model(run.options(corpus, "own")["model"]) == 1).mean()


def audit_precision(run):
    notes = run.notes("pathology", "misfiled")
    moved = pd.read_csv(run.data / "pathology/misfiled_truth.csv", dtype=str)["note_id"]
    if run.is_tfidf:
        scores = audit.baseline(notes)
    else:
        scores = audit.audited(notes, run.options("tcga", "audit") | {"peer_column": "author"})[0]
    return average_precision_score(notes["note_id"].isin(moved), scores["suspicion"].fillna(-9))


def search_mrr(run):
    notes = run.notes("cases_en")
    queries = pd.read_csv(run.data / "cases_en/queries.csv", dtype=str)
    queries = queries[~queries["true_patient_id"].isin(audit.tuning_half(notes["patient_id"]))]
    if run.is_tfidf:
        hits = search.bm25(notes.groupby("patient_id")["text"].agg(" ".join), queries["text"])
    else:
        options = run.options("cases_en", "search")
        longnote.index(notes, replace=True, **options)
        index = longnote.Index.open(options["out"])
        hits = [index.search(text, search.HITS)["patient_id"].tolist() for text in queries["text"]]
    pairs = zip(hits, queries["true_patient_id"], strict=True)
    return sum(1 / (found.index(true) + 1) for found, true in pairs if true in found) / len(queries)


def neighbours(run):
    notes = run.notes("tcga")
    label = similar.read_label(run.data / "tcga/survival.csv", "cancer_type")
    known = notes[notes["patient_id"].isin(label.index)]
    if run.is_tfidf:
        return similar.by_tfidf(known, label).mean()
    return similar.by_longnote(known, label, **run.options("tcga", "similar")).mean()


def survival(run):
    """An adapted model has read the tested patients' reports, but no label."""
    notes = run.notes("tcga")
    method = "tfidf" if run.is_tfidf else "stack"
    options = {"out": run.out / "outcome"} if run.is_tfidf else run.options("tcga", "outcome")
    summary = longnote.outcome(
        notes,
        labels=run.data / "tcga/survival.csv",
        event_column="os_event",
        time_column="os_days",
        horizon=1095,
        covariate=["cancer_type", "stage", "age", "gender"],
        method=method,
        folds=5,
        seeds=1,
        allow_seen_patients=True,
        replace=True,
        **options,
    )
    return next(row["c_index"] for row in summary["means"] if row["method"] == method)


def core_hours(run):
    """Of tokenising and encoding alone, projected from the CPU time of some notes."""
    notes = run.notes("cases_en")
    texts = notes["text"].sample(2 * TIMED_NOTES, random_state=0).tolist()
    if run.is_tfidf:
        encode = Tfidf.fit(texts)[0].vectors
    else:
        model = run.options("cases_en", "cost")["model"]
        encode = longnote.Encoder(model, encoder="native", device="cpu", precision="fp32").encode
    encode(texts[-10:])  # loads the model
    started = time.process_time()
    encode(texts[:TIMED_NOTES])
    seconds = time.process_time() - started
    words = sum(len(BertPreTokenizer().pre_tokenize_str(text)) for text in texts[:TIMED_NOTES])
    return seconds / words * WORDS_OF_2M_NOTES / 3600


MEASURES = {
    "cases_en": partial(own_chart, "cases_en"),
    "core-hours": core_hours,
    "visits_ru": partial(own_chart, "visits_ru"),
    "audit": audit_precision,
    "search": search_mrr,
    "neighbours": neighbours,
    "survival": survival,
}


def main(data, out, model, measure):
    for name in model:
        run = Run(data, out / re.sub(r"\W+", "-", name), name)
        run.out.mkdir(parents=True, exist_ok=True)
        for column in measure or MEASURES:
            file = run.out / f"{column}.json"
            if not file.exists():
                started = time.process_time()
                row = {"model": name, "measure": column, "value": float(MEASURES[column](run))}
                file.write_text(json.dumps(row))
                print(row, f"{time.process_time() - started:.0f} CPU seconds in this process", flush=True)
    rows = pd.DataFrame(json.loads(file.read_text()) for file in out.glob("*/*.json"))
    table = rows.pivot_table("value", "model", "measure").reindex(columns=list(MEASURES))
    print(table.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", action="append", required=True)
    parser.add_argument("--measure", action="append", choices=MEASURES, help="by default, all")
    main(**vars(parser.parse_args()))
