"""`longnote demo`: every command, on generated notes."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd

from longnote.corpus.synthetic import is_generated, write_noteevents
from longnote.corpus.synthetic_icu import write_icu_tables
from longnote.errors import InputError
from longnote.outputs import SUMMARY, Summary, read_summary
from longnote.pipeline.audit import audit
from longnote.pipeline.cohort import cohort
from longnote.pipeline.embed import embed
from longnote.pipeline.identify import identify
from longnote.pipeline.outcome import outcome
from longnote.pipeline.predict import predict
from longnote.pipeline.pretrain import pretrain
from longnote.pipeline.runtime import ray_runtime
from longnote.pipeline.settings import DemoSettings
from longnote.pipeline.similar import similar
from longnote.pipeline.workspace import FOLDERS
from longnote.settings import PathLike
from longnote.storage import Location

log = logging.getLogger(__name__)

_SWEEP: dict[str, Any] = {
    "encoder": ["bert_te_sliding", "tfidf"],
    "pooling": ["avg", "mean_max"],
    "classifier": ["lr", "svm", "cosine"],
    "seeds": 2,
}
_PATIENTS_PER_MISFILE = 20
_OUTCOME: dict[str, Any] = {
    "outcome": "prolonged_ventilation",
    "test_share": 0.4,
    "seeds": 1,
    "pooling": "avg",
}
_PRETRAINING: dict[str, Any] = {
    "from_scratch": "xlnet",
    "layers": 1,
    "width": 32,
    "vocabulary": 400,
    "length": 32,
}
_PRETRAINING |= {"steps": 150, "learning_rate": 1e-2, "test_share": _OUTCOME["test_share"]}


def demo(*, config: PathLike | None = None, **options: Any) -> Summary:
    """Generate MIMIC-shaped notes and run each command on them. Takes the settings of `DemoSettings`."""
    settings = DemoSettings.load(config, **options)
    root = Location.parse(settings.out)
    notes = root / "demo" / "NOTEEVENTS.csv.gz"
    if not root.is_local:
        raise InputError("The demo writes to a folder on this machine. Give one as --out.")
    if (corpus := read_summary(root / FOLDERS["ingest"])) and corpus["settings"]["notes"] != str(notes):
        raise InputError(f"The demo would replace the corpus in {root}. Give it another --out.")
    if notes.parent.files() and not is_generated(notes):
        raise InputError(f"{notes.parent} holds files that the demo did not write. Give it another --out.")
    (notes.parent / SUMMARY).delete()
    planted = write_noteevents(notes, settings.patients, misfiles=settings.patients // _PATIENTS_PER_MISFILE)
    write_icu_tables(Path(notes.path))
    log.info("Generated synthetic notes of %d made-up patients in %s.", settings.patients, notes)
    shared = settings.model_dump(exclude={"patients", "pretrain"})
    with ray_runtime(settings.cpus):
        summary = {"out": str(root), "synthetic": True, "embed": embed(str(notes), **shared)}
        summary["identify"] = identify(str(notes), **shared, **_SWEEP)
        summary["audit"] = audit(str(notes), **shared)
        summary["misfiles"] = _found(planted, root)
        summary["similar"] = similar(str(notes), all=True, **shared)
        summary["cohort"] = cohort("ventilation", str(notes.parent), out=settings.out)
        summary["outcome"] = outcome(
            str(notes), labels=str(root / "cohort/labels.parquet"), **shared, **_OUTCOME
        )
        fitted = str(root / "outcome/models/prolonged_ventilation-tfidf-seed0")
        cluster = {name: value for name, value in shared.items() if name != "model"}
        summary["predict"] = predict(
            str(notes), fitted=fitted, examples=str(root / "cohort/labels.parquet"), **cluster
        )
        if settings.pretrain:
            summary["pretrain"] = pretrain(str(notes), **cluster, **_PRETRAINING)
    (notes.parent / SUMMARY).write_json(summary)
    return summary


def _found(planted: dict[str, str], root: Location) -> dict[str, int]:
    """How many of the planted misfiles are on the audit's list."""
    listed = pd.read_csv((root / "audit/review.csv").path, dtype=str)["note_id"]
    return {"planted": len(planted), "found": int(listed.isin(list(planted)).sum()), "alerts": len(listed)}
