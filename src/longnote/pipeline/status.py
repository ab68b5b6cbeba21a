"""`longnote status`: what is done, what is left and what failed. It starts no Ray and writes nothing."""

import tempfile
from contextlib import suppress
from typing import Any

from longnote.corpus.parts import Corpus
from longnote.errors import InputError
from longnote.locks import is_being_written
from longnote.outputs import Summary, read_summary
from longnote.pipeline.plan import Plan
from longnote.pipeline.settings import FolderSettings
from longnote.pipeline.workspace import FOLDERS
from longnote.records import Records
from longnote.settings import PathLike, read_yaml
from longnote.storage import Location
from longnote.store import Shelf

_FIGURES = ("notes", "patients", "notes_skipped", "model", "trials", "trials_failed", "finished")


def status(*, out: PathLike | None = None, config: PathLike | None = None) -> dict[str, Summary]:
    """Each command's `state`, with its counts. `config` may be any command's: only `out` is read from it."""
    settings = FolderSettings.load(out=out or (read_yaml(config).get("out") if config else None))
    root = Location.parse(settings.out)
    if not root.exists():
        raise InputError(f"There is no folder {root}. Give the --out of an earlier command.")
    return {command: _command_status(root, command) for command in FOLDERS}


def _command_status(root: Location, command: str) -> Summary:
    summary, run = read_summary(root / FOLDERS[command]), Records(root).last_run(command)
    digest = (read_summary(root / FOLDERS["ingest"]) or {}).get("digest")
    result = (
        None if summary is None else "done" if summary.get("corpus_digest", digest) == digest else "stale"
    )
    facts: dict[str, Any] = {"state": result or "not run"}
    if summary is not None:
        facts |= {name: summary[name] for name in _FIGURES if name in summary}
    if run is not None:
        state = (
            "failed"
            if "error" in run
            else "running"
            if "is_over" not in run and is_being_written(root)
            else "interrupted"
        )
        facts |= {"state": state, "earlier_result": result} | (
            {"error": run["error"]} if "error" in run else {}
        )
    shelf = (run or {}).get("shelf") or (summary or {}).get("shelf")
    if shelf and facts["state"] != "done" and (corpus := Corpus.open(root / FOLDERS["ingest"])):
        # The store may be out of reach, since the keys in its URI are not recorded.
        with suppress(InputError), tempfile.TemporaryDirectory() as scratch:
            plan = Plan.make(corpus, Shelf(root.parse_nearby(shelf)), Location.parse(scratch))
            facts |= {"notes_stored": plan.notes_reused, "notes_left": plan.notes_left}
    return facts
