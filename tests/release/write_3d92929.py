"""Write the shared inputs, and the fixtures of commit 3d92929. Never run it to make a failing test pass.

It imports that version's modules, so copy this folder into a checkout of that commit, and there run
`python -m tests.release.write_3d92929`. All notes and tables are generated.
"""

import json
import random
import re
import shutil
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
from longnote.pipeline.runtime import ray_runtime

import longnote
from tests.support.files import write_csv
from tests.support.models import save_tiny_model

FIXTURES = Path(__file__).parent / "fixtures"
METHODS = ["tfidf", "xgboost", "lstm", "bert"]
ONE_CPU_WORKER = {"device": "cpu", "workers": 1}
PATIENTS = 40
WORDS = (  # noqa: SIM905
    "cough fever rash edema wheeze tremor ascites nausea anemia sepsis stroke asthma ulcer angina gout "
    "insulin heparin aspirin statin saline oxygen drain splint biopsy COPD CHF DKA AKI UTI NPO"
).split()
STUDY = {"seeds": 1, "test_share": 0.3, "epochs": 3, "word_width": 8, "word_learning_rate": 1e-2}
STUDY |= {
    "snippet_tokens": 32,
    "max_snippets": 3,
    "snippet_epochs": 1,
    "learning_rate": 1e-2,
    "batch_size": 8,
}
STUDY |= {"search": {"xgboost": {"n_estimators": 20, "min_child_weight": 0}}}


def note(rng, patient, day):
    own = random.Random(patient).sample(WORDS, 4)
    course = ("Up and about.", "Worse by night.")[patient % 2 if rng.random() < 0.8 else rng.randrange(2)]
    findings = [" ".join(rng.choices(own, k=2) + rng.choices(WORDS, k=2)) for _ in range(2)]
    if (patient, day) == (1, 1):  # longer than the encoder's window
        findings[1] = ", ".join(rng.choices(own, k=40))
    return {
        "note_id": f"{patient:03d}-{day}",
        "patient_id": f"{patient:03d}",
        "encounter_id": 100 + patient,
        "charttime": f"2020-01-0{day} 08:00",
        "storetime": f"2020-01-0{day} 09:30",
        "category": ("Physician", "Nursing")[day % 2],
        "text": f"A {30 + patient} year old {('man', 'woman')[patient % 3 > 0]} with {findings[0]}. {course}"
        f"\n\nPlan: {findings[1]}, {rng.randint(1, 9)} mg/day.",
    }


def write_inputs(root):
    rng, patients = random.Random(0), range(1, PATIENTS + 1)
    notes = [note(rng, patient, day) for patient in patients for day in range(1, 3 + (patient % 4 < 2))]
    for misfiled, under in ((notes[10], 20), (notes[30], 33)):
        misfiled |= {"patient_id": f"{under:03d}", "encounter_id": 100 + under}
    write_csv(root / "notes.csv", notes)
    write_csv(root / "more_notes.csv", [note(rng, patient, 4) for patient in (1, 2, PATIENTS + 1)])
    # The third day's notes come too late to be used.
    labels = [
        {"patient_id": f"{p:03d}", "prediction_time": "2020-01-03 00:00", "died": p % 2, "ward": "AB"[p > 20]}
        for p in patients
    ]
    write_csv(root / "labels.csv", labels)
    save_tiny_model(root / "encoder", positions=128)


def write_mimic(folder):
    start, tables = (
        datetime(2100, 1, 1, 8),
        {"D_ICD_DIAGNOSES": [{"ICD9_CODE": "51881", "LONG_TITLE": "Lung"}]},
    )

    def add(table, **row):
        tables.setdefault(table, []).append(row)

    for patient in range(1, 5):
        ids = {"SUBJECT_ID": patient, "HADM_ID": 100 + patient}
        stay, hours = ids | {"ICUSTAY_ID": 200 + patient}, (60, 200)[patient % 2]
        death = "2100-02-01" if patient > 2 else ""
        add("PATIENTS", SUBJECT_ID=patient, GENDER="FM"[patient % 2], DOB=f"204{patient}-01-01", DOD=death)
        add("ADMISSIONS", **ids, ADMISSION_LOCATION="EMERGENCY ROOM ADMIT", ETHNICITY="WHITE")
        add("ICUSTAYS", **stay, INTIME=start)
        add("DIAGNOSES_ICD", **ids, ICD9_CODE="51881")
        for time in (start + timedelta(hours=hour) for hour in range(0, hours, 6)):
            add("CHARTEVENTS", **stay, ITEMID=224685, CHARTTIME=time, VALUE=500, ERROR=0)
        add("PROCEDUREEVENTS_MV", **stay, ITEMID=227194, STARTTIME=start + timedelta(hours=hours))
        times = {"CHARTDATE": start.date(), "CHARTTIME": start, "STORETIME": start + timedelta(hours=1)}
        add("NOTEEVENTS", ROW_ID=patient, **ids, **times, CATEGORY="Nursing", ISERROR="", TEXT=WORDS[patient])
    folder.mkdir()
    for table, rows in tables.items():
        write_csv(folder / f"{table}.csv", rows)


def write_run(root, scratch):
    notes, labels, run = root / "notes.csv", root / "labels.csv", root / "run"
    options = {"out": run, "model": root / "encoder", **ONE_CPU_WORKER}
    longnote.embed(notes, **options)
    longnote.audit(notes, budget=5, **options)
    listed = pd.read_csv(run / "audit/review.csv", dtype=str)["note_id"]
    decided = [
        {"note_id": listed[0], "decision": "dismissed"},
        {"note_id": listed[1], "decision": "confirmed"},
    ]
    decisions = write_csv(scratch / "decisions.csv", decided)
    longnote.audit(notes, budget=5, fitted=run / "audit/model", decisions=decisions, **options)
    assert not longnote.outcome(notes, labels=labels, method=METHODS, **STUDY, **options)["trials_failed"]
    shutil.rmtree(run / "cache")

    (root / "predictions").mkdir()
    for method in METHODS:
        fitted, out = run / f"outcome/models/died-{method}-seed0", scratch / method
        longnote.predict(
            notes, fitted=fitted, examples=labels, out=out, store=run / "store", **ONE_CPU_WORKER
        )
        shutil.copy(out / "predict/predictions.parquet", root / f"predictions/{method}.parquet")

    copy = shutil.copytree(run, scratch / "copy")
    results = {"status": longnote.status(out=copy), "erase": longnote.erase(patient="001", out=copy)}
    results["erase"]["folders"] = [Path(folder).name for folder in results["erase"]["folders"]]
    results["digest_after_append"] = longnote.ingest(root / "more_notes.csv", out=copy, append=True)["digest"]
    write_json(root / "results.json", results)


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def make_neutral(root):
    """Leave nothing of the machine that wrote them. Reports go too: they are large, and nothing reads them."""
    for path in [root / "run/.lock", *root.rglob("*.html"), *root.rglob("*.tex")]:
        path.unlink()
    for path in (path for path in root.rglob("*") if path.is_file()):
        if path.suffix in (".json", ".csv"):
            content = path.read_bytes().replace(bytes(root), b"/data")
            content = content.replace(bytes(root.parent), b"/data")
            path.write_bytes(re.sub(rb'("texts_encoded_by_node": \{\s*)"[^"]+"', rb'\1"node"', content))
        elif path == root / "run/outcome/predictions.parquet":
            table = pq.read_table(path)
            at, models = (
                table.column_names.index("model"),
                pc.replace_substring(table["model"], str(root), "/data"),
            )
            pq.write_table(table.set_column(at, table.field(at), models), path)
        content = str(pq.read_table(path).to_pydict()).encode() if path.suffix == ".parquet" else b""
        assert root.parent.name.encode() not in path.read_bytes() + content, path


def main():
    scratch = Path(tempfile.mkdtemp()).resolve()  # left for a look if anything fails
    (root := scratch / "given").mkdir()
    write_inputs(root)
    write_mimic(root / "mimic")
    with ray_runtime(cpus=2):
        write_run(root, scratch)
    make_neutral(root)
    (root / "3d92929").mkdir()
    for name in ("run", "predictions", "results.json"):
        (root / name).rename(root / "3d92929" / name)
    shutil.rmtree(FIXTURES / "3d92929", ignore_errors=True)
    shutil.copytree(root, FIXTURES, dirs_exist_ok=True)
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
