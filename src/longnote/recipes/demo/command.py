"""`longnote demo`: every command, on generated notes."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from longnote.commands import FOLDERS, run_command
from longnote.engine.on_demand import Runtime
from longnote.errors import InputError
from longnote.io.outputs import SUMMARY, Summary, read_summary
from longnote.io.storage import Location
from longnote.recipes.demo.icu_tables import write_icu_tables
from longnote.recipes.demo.notes import is_generated, write_noteevents
from longnote.recipes.demo.settings import DemoSettings

log = logging.getLogger(__name__)

_SWEEP: dict[str, Any] = {
    "encoder": ["bert_te_sliding", "tfidf"],
    "pooling": ["avg", "mean_max"],
    "classifier": ["lr", "svm", "cosine"],
    "seeds": 2,
    "remove_marks": False,  # so that the vectors of `embed` serve
}
_PATIENTS_PER_MISFILE = 20
_OUTCOME: dict[str, Any] = {
    "outcome": "prolonged_ventilation",
    "method": ("tfidf", "xgboost"),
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


def demo(settings: DemoSettings) -> Summary:
    """Generate MIMIC-shaped notes and run each command on them."""
    root = Location.parse(settings.out)
    notes = root / "demo" / "NOTEEVENTS.csv.gz"
    if not root.is_local:
        raise InputError("The demo writes to a folder on this machine. Give one as --out.")
    corpus = read_summary(root / FOLDERS["ingest"])
    if corpus and (corpus["settings"]["notes"] != str(notes) or corpus["settings"]["append"]):
        raise InputError(f"The demo would replace the corpus in {root}. Give it another --out.")
    if notes.parent.files() and not is_generated(notes):
        raise InputError(f"{notes.parent} holds files that the demo did not write. Give it another --out.")
    (notes.parent / SUMMARY).delete()
    planted = write_noteevents(notes, settings.patients, misfiles=settings.patients // _PATIENTS_PER_MISFILE)
    write_icu_tables(Path(notes.path))
    log.info("Generated synthetic notes of %d made-up patients in %s.", settings.patients, notes)
    shared = settings.model_dump(exclude={"patients", "pretrain"})
    cluster, labels = (
        settings.model_dump(exclude={"patients", "pretrain", "model"}),
        root / "cohort/labels.parquet",
    )
    fitted = root / "outcome/models/prolonged_ventilation-tfidf-seed0"
    steps: dict[str, dict[str, Any]] = {
        "embed": shared | {"notes": notes.path, "replace": True},
        "identify": shared | _SWEEP,
        "audit": shared,
        "similar": shared | {"all": True},
        "index": shared,
        "cohort": {"name": "ventilation", "mimic_dir": notes.parent.path, "out": settings.out},
        "outcome": shared | _OUTCOME | {"labels": labels.path},
        "predict": cluster | {"fitted": fitted.path, "examples": labels.path},
    } | ({"pretrain": cluster | _PRETRAINING} if settings.pretrain else {})
    summary: Summary = {"out": str(root), "synthetic": True}
    with Runtime(settings.cpus):  # a cluster is joined once for all steps
        for number, (name, options) in enumerate(steps.items(), 1):
            log.info("[%d/%d] longnote %s", number, len(steps), name)
            with _only_warnings():
                summary[name] = run_command(name, **options)
    summary["misfiles"] = _found(planted, root)
    (notes.parent / SUMMARY).write_json(summary)
    return summary


def _found(planted: dict[str, str], root: Location) -> dict[str, int]:
    """How many of the planted misfiles are on the audit's list."""
    listed = pd.read_csv((root / "audit/review.csv").path, dtype=str)["note_id"]
    return {"planted": len(planted), "found": int(listed.isin(list(planted)).sum()), "alerts": len(listed)}


@contextmanager
def _only_warnings() -> Iterator[None]:
    package = logging.getLogger("longnote")
    level = package.level
    package.setLevel(max(package.getEffectiveLevel(), logging.WARNING))
    try:
        yield
    finally:
        package.setLevel(level)


def describe(summary: Summary) -> str:
    """Say what to open next."""
    out, misfiles = summary["out"], summary["misfiles"]
    found = "{alerts} alerts, with {found} of the {planted} misfiles that were planted".format(**misfiles)
    return f"""
The notes were generated, so no figure here says anything about real ones.

Open these in a browser:
  {out}/audit/report.html     {found}
  {out}/outcome/report.html   who stays on a ventilator
  {out}/identify/report.html  which systems can tell whose note this is

Each note and patient now has a vector. To load them:
  import longnote
  ids, vectors = longnote.read_vectors({out!r})

To review the alerts, search the notes and see a map of the patients:
  longnote serve --out {shlex.quote(out)}"""
