"""Write the fixtures of commit 545b3a3. Run it with that version, never to make a failing test pass.

Put that commit's `src` on PYTHONPATH, and run `python tests/release/write_545b3a3.py`. It reads the generated notes
and the tiny encoder that `write_3d92929.py` made.
"""

import json
import re
import shutil
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

import longnote
from longnote.app.folder import Folder
from longnote.app.settings import ServeSettings
from longnote.app.site import create_site
from longnote.engine.runtime import ray_runtime

FIXTURES = Path(__file__).parent / "fixtures"
# As long as the path that it replaces, since Lance's files record the length of each string.
NEUTRAL = "/data/longnote-release"
QUERIES = [
    {"query": "wheeze with AKI"},
    {"query": '"worse by night" sepsis', "since": "2020-01-02"},
    {"query": "insulin drain", "where": "ward=B", "category": "Nursing"},
]


def read_csv(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")


def with_ward(notes):
    return notes.assign(ward=["AB"[int(patient) > 20] for patient in notes["patient_id"]])


def write_labels(root):
    """An outcome of each kind."""
    labels = read_csv(root / "labels.csv")
    number = labels["patient_id"].astype(int)
    labels["relapsed"] = (number % 5 > 0).astype(int)
    labels["months"] = 30 - 20 * (number % 2) + number % 7
    labels["grade"] = [("low", "middle", "high")[each % 3] for each in number]
    labels["lactate"] = 1 + 2 * (number % 2) + number / 40
    labels.to_csv(root / "545b3a3/labels.csv", index=False)


def write_corpus(root, run):
    """Replacing a corpus that was appended to sets aside three notes, and the earlier versions of two more."""
    notes = with_ward(read_csv(root / "notes.csv"))
    earlier = notes.copy()
    earlier.loc[earlier["note_id"] == "002-1", "text"] = "An earlier draft with gout."
    earlier.loc[earlier["note_id"] == "005-1", ["patient_id", "encounter_id"]] = ["006", "106"]
    longnote.ingest(earlier, out=run, keep_column="ward")
    longnote.ingest(with_ward(read_csv(root / "more_notes.csv")), out=run, keep_column="ward", append=True)
    longnote.ingest(notes, out=run, keep_column="ward")
    assert len(list((run / "set-aside").iterdir())) == 2


def decide(run, alert, decision, **said):
    client = create_site(Folder.open(ServeSettings.load(out=run)), "token").test_client()
    form = {"patient_id": alert.patient_id, "decision": decision, "reviewer": "ab", **said}
    answer = client.post("/review/alert", query_string={"note": alert.note_id, "token": "token"}, data=form)
    assert answer.status_code == 303


def write_audit(run, options):
    """Leave decisions in each of their places: decisions.parquet, the pages' own files and review.csv."""
    options = {"budget": 8, "peer_column": "ward", **options}
    longnote.audit(out=run, **options)
    alerts = list(read_csv(run / "audit/review.csv").itertuples())
    decide(run, alerts[0], "confirmed", right_patient_id=alerts[0].suggested_patient_id, comment="=moved")
    decide(run, alerts[1], "dismissed")
    decide(run, alerts[2], "dismissed")
    longnote.audit(out=run, fitted=run / "audit/model", **options)

    decide(run, alerts[2], "open", seen="dismissed")
    decide(run, alerts[3], "confirmed", right_patient_id=alerts[3].suggested_patient_id)
    decide(run, alerts[4], "dismissed", comment="a twin")
    review = read_csv(run / "audit/review.csv")
    review.loc[review["note_id"] == alerts[5].note_id, ["decision", "reviewer"]] = ["confirmed", "cd"]
    review.to_csv(run / "audit/review.csv", index=False, encoding="utf-8-sig")
    return options


def record_next_audit(run, copy, options):
    shutil.copytree(run, copy)
    longnote.audit(out=copy, fitted=copy / "audit/model", **options)
    decisions = pd.read_parquet(copy / "audit/decisions.parquet").drop(columns="decided_at")
    return {
        "decisions": json.loads(decisions.to_json(orient="records")),
        "alerts": read_csv(copy / "audit/review.csv")["note_id"].tolist(),
    }


def record_hits(run):
    index = longnote.Index.open(run)
    found = [index.search(**query, hits=5)[["patient_id", "note_id", "passage"]] for query in QUERIES]
    return [
        {"asked": query, "hits": hits.to_dict("records")} for query, hits in zip(QUERIES, found, strict=True)
    ]


def write_models(root, run, options):
    labels = root / "545b3a3/labels.csv"
    longnote.pretrain(out=run, steps=2, length=32, batch_size=2, **options)
    study = longnote.outcome(
        out=run,
        labels=labels,
        outcome=["died", "grade", "lactate"],
        event_column="relapsed",
        time_column="months",
        horizon=15,
        covariate="ward",
        method=["stack", "tfidf"],
        seeds=1,
        test_share=0.3,
        **options,
    )
    assert not study["trials_failed"]
    (root / "545b3a3/predictions").mkdir()
    for fitted in (run / "outcome/models").iterdir():
        out = root.parent / fitted.name
        longnote.predict(root / "notes.csv", fitted=fitted, examples=labels, out=out, store=run / "store")
        shutil.copy(out / "predict/predictions.parquet", root / f"545b3a3/predictions/{fitted.name}.parquet")


def make_neutral(root):
    """Leave nothing of the machine that wrote them. Reports go too: they are large, and nothing reads them."""
    assert len(str(root)) == len(NEUTRAL)
    folder = root / "545b3a3"
    for path in [*folder.rglob(".lock"), *folder.rglob("*.html"), *folder.rglob("*.tex")]:
        path.unlink()
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        rows = b""
        if path == folder / "run/outcome/predictions.parquet":
            table = pq.read_table(path)
            at = table.column_names.index("model")
            models = pc.replace_substring(table["model"], str(root), NEUTRAL)
            pq.write_table(table.set_column(at, table.field(at), models), path)
        if path.suffix == ".parquet":
            rows = str(pq.read_table(path).to_pydict()).encode()
        else:
            content = path.read_bytes().replace(bytes(root), NEUTRAL.encode())
            path.write_bytes(re.sub(rb'("texts_encoded_by_node": \{\s*)"[^"]+"', rb'\1"node"', content))
        assert root.parent.name.encode() not in path.read_bytes() + rows, path


def main():
    scratch = Path(tempfile.mkdtemp(dir="/tmp"))  # left for a look if anything fails
    root = shutil.copytree(FIXTURES, scratch / "given", ignore=shutil.ignore_patterns("545b3a3"))
    run = root / "545b3a3/run"
    run.mkdir(parents=True)
    options = {"model": root / "encoder", "device": "cpu"}

    write_labels(root)
    write_corpus(root, run)
    longnote.embed(out=run, encoder="native", precision="int8", least_cosine=0.5, **options)
    shutil.copytree(run / "embed/notes", root / "545b3a3/int8/embed/notes")
    longnote.embed(out=run, encoder="bert_te_sliding", precision="fp32", **options)
    longnote.index(out=run, window=64, **options)
    results = {"searches": record_hits(run)}
    results |= record_next_audit(run, scratch / "copy", write_audit(run, options))
    with ray_runtime(cpus=2):
        write_models(root, run, options)
    shutil.rmtree(run / "cache", ignore_errors=True)
    results["status"] = longnote.status(out=run)
    (root / "545b3a3/results.json").write_text(json.dumps(results, indent=1) + "\n")

    make_neutral(root)
    shutil.rmtree(FIXTURES / "545b3a3", ignore_errors=True)
    shutil.copytree(root / "545b3a3", FIXTURES / "545b3a3")
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
