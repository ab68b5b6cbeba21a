"""`longnote demo`: every command, on generated notes."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from longnote.commands import FOLDERS, run_command
from longnote.engine.on_demand import Runtime
from longnote.errors import InputError
from longnote.io.outputs import Summary, read_summary
from longnote.io.settings import DEMO_RESULTS
from longnote.io.storage import Location
from longnote.recipes.demo.files import write_demo_files
from longnote.recipes.demo.settings import DemoSettings

log = logging.getLogger(__name__)

_IDENTIFICATION = {
    "encoder": ["native", "tfidf"],
    "pooling": "avg",
    "classifier": ["lr", "cosine"],
    "seeds": 2,
    "remove_marks": False,  # so that the vectors of `embed` serve
}
_TINY_XLNET = {
    "from_scratch": "xlnet",
    "layers": 1,
    "width": 32,
    "vocabulary": 400,
    "length": 32,
    "steps": 150,
    "learning_rate": 1e-2,
    "test_share": 0.4,
}


def demo(settings: DemoSettings) -> Summary:
    """Generate the files that the manual uses, and run each command on them."""
    root = Location.parse(settings.out)
    if not root.is_local:
        raise InputError("The demo writes to a folder on this machine. Give one as --out.")
    run = root / DEMO_RESULTS
    corpus = read_summary(run / FOLDERS["ingest"])
    if corpus and (corpus["settings"]["notes"] != str(root / "notes.csv") or corpus["settings"]["append"]):
        raise InputError(f"The demo would replace the corpus in {run}. Give it another --out.")
    planted = write_demo_files(root, settings.patients)
    log.info("Generated synthetic notes of %d made-up patients in %s.", settings.patients, root)
    steps = _steps(settings, root, run)
    summary: Summary = {"out": str(root), "synthetic": True}
    with Runtime(settings.cpus):  # a cluster is joined once for all steps
        for number, (name, options) in enumerate(steps.items(), 1):
            log.info("[%d/%d] longnote %s", number, len(steps), name)
            with _only_warnings():
                summary[name] = run_command(name, **options)
    summary["misfiles"] = _found(planted, run)
    return summary


def _steps(settings: DemoSettings, root: Location, run: Location) -> dict[str, dict[str, Any]]:
    """Each command with its settings, in the order in which they run."""
    cluster = settings.model_dump(exclude={"patients", "pretrain", "model"}) | {"out": run.path}
    encoding = cluster | {"model": settings.model}
    new_notes = (root / "new_notes.csv").path
    steps: dict[str, dict[str, Any]] = {
        "embed": encoding | {"notes": (root / "notes.csv").path, "encoder": "native", "replace": True},
        "audit": encoding,
        "index": encoding,
        "similar": encoding | {"all": True},
        "identify": encoding | _IDENTIFICATION,
        "cohort": {"name": "ventilation", "mimic_dir": (root / "mimic").path, "out": run.path},
        "outcome": cluster | {"labels": (root / "labels.csv").path, "method": "tfidf"},
        "predict": cluster
        | {"notes": new_notes, "fitted": (run / "outcome/models/readmitted-tfidf-seed0").path},
    }
    if settings.pretrain:
        steps["pretrain"] = cluster | _TINY_XLNET
    return steps


def _found(planted: dict[str, str], run: Location) -> dict[str, int]:
    """How many of the planted misfiles are on the audit's list."""
    listed = pd.read_csv((run / "audit/review.csv").path, dtype=str)["note_id"]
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
    out = summary["out"]
    found = "{alerts} alerts, with {found} of the {planted} misfiles that were planted".format(
        **summary["misfiles"]
    )
    return f"""
The notes were generated, so no figure here says anything about real ones.

Open these in a browser:
  {out}/run/audit/report.html     {found}
  {out}/run/outcome/report.html   who is readmitted
  {out}/run/identify/report.html  which systems can tell whose note this is

The manual's examples run in that folder. To review the alerts, search the notes and see a map of the patients:
  cd {shlex.quote(out)}
  longnote serve --out run"""
