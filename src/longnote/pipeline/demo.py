"""`longnote demo`: every command, on generated notes."""

import logging
from typing import Any

from longnote.corpus.synthetic import write_noteevents
from longnote.errors import InputError
from longnote.outputs import SUMMARY, Summary, read_summary
from longnote.pipeline.embed import embed
from longnote.pipeline.identify import identify
from longnote.pipeline.runtime import ray_runtime
from longnote.pipeline.settings import DemoSettings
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


def demo(*, config: PathLike | None = None, **options: Any) -> Summary:
    """Generate MIMIC-shaped notes and run each command on them. Takes the settings of `DemoSettings`."""
    settings = DemoSettings.load(config, **options)
    root = Location.parse(settings.out)
    notes = root / "demo" / "NOTEEVENTS.csv.gz"
    if not root.is_local:
        raise InputError("The demo writes to a folder on this machine. Give one as --out.")
    if (corpus := read_summary(root / FOLDERS["ingest"])) and corpus["settings"]["notes"] != str(notes):
        raise InputError(f"The demo would replace the corpus in {root}. Give it another --out.")
    (notes.parent / SUMMARY).delete()
    write_noteevents(notes, settings.patients)
    log.info("Generated synthetic notes of %d made-up patients in %s.", settings.patients, notes)
    shared = settings.model_dump(exclude={"patients"})
    with ray_runtime(settings.cpus):
        summary = {"out": str(root), "synthetic": True, "embed": embed(str(notes), **shared)}
        summary["identify"] = identify(str(notes), **shared, **_SWEEP)
    (notes.parent / SUMMARY).write_json(summary)
    return summary
