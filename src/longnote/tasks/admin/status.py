"""`longnote status`: what is done, what is left and what failed. It starts no Ray and writes nothing."""

import tempfile
from contextlib import suppress
from typing import Any

from longnote.commands import FOLDERS
from longnote.corpus.parts import Corpus
from longnote.engine.encoding.plan import Plan
from longnote.errors import InputError
from longnote.io.locks import is_being_written
from longnote.io.outputs import Summary, read_summary
from longnote.io.records import Records
from longnote.io.storage import Location
from longnote.io.store import Store, VectorSet
from longnote.reports.terminal import text_pairs
from longnote.tasks.admin.settings import StatusSettings

_ADVICE = {
    "stale": "It does not cover the corpus as it now is. Run it on all the notes; only what is new is computed.",
    "interrupted": "Run the same command again to resume.",
}
_OF_EVERY_NOTE = ("audit", "index")  # people take a missing alert or hit to mean that there is none
_FIGURES = ("notes", "patients", "notes_skipped", "model", "trials", "trials_failed", "finished")


def status(settings: StatusSettings) -> dict[str, Summary]:
    """Return each command's `state` in an output folder, with its counts."""
    root = Location.parse(settings.out)
    if not root.exists():
        raise InputError(f"There is no folder {root}. Give the --out of an earlier command.")
    return {command: _command_status(root, command) for command in FOLDERS}


def _command_status(root: Location, command: str) -> Summary:
    summary = read_summary(root / FOLDERS[command])
    run = Records(root).last_run(command)
    facts: Summary = {"state": "not run"}
    if summary is not None:
        facts["state"] = "done" if _is_current(root, command, summary) else "stale"
        facts |= {name: summary[name] for name in _FIGURES if name in summary}
    if run is not None:
        facts["earlier_result"] = None if summary is None else facts["state"]
        facts |= _unfinished_state(root, run)
    if facts["state"] != "done":
        # The store may be out of reach, since the keys in its URI are not recorded.
        with suppress(InputError):
            facts |= _encoding_left(root, _vector_set(root, command, run or {}, summary or {}))
    return facts


def _is_current(root: Location, command: str, summary: Summary) -> bool:
    corpus = read_summary(root / FOLDERS["ingest"]) or {}
    if command in _OF_EVERY_NOTE and summary["notes"] != corpus.get("notes"):
        return False
    digest = corpus.get("digest")
    return summary.get("corpus_digest", digest) == digest


def _unfinished_state(root: Location, run: dict[str, Any]) -> Summary:
    if "error" in run:
        return {"state": "failed", "error": run["error"]}
    is_running = "is_over" not in run and is_being_written(root)
    return {"state": "running" if is_running else "interrupted"}


def _vector_set(root: Location, command: str, run: dict[str, Any], summary: Summary) -> VectorSet | None:
    """Where the unfinished run stores its vectors, or else where the last finished one did."""
    recorded = run.get("vector_set") or run.get("shelf")  # its name in the records of 0.1.0
    if recorded:
        return VectorSet(root.parse_nearby(recorded))
    if "recipe" not in summary or "examples" in summary:  # examples need only some of the notes
        return None
    named = summary["settings"]["store"]
    store = Store(root.parse_nearby(named) if named else root / "store")
    if store.is_new:  # it is gone, or its path was relative to another working folder
        return None
    return store.vector_set("segments" if command == "index" else "notes", summary["recipe"])


def _encoding_left(root: Location, vector_set: VectorSet | None) -> Summary:
    corpus = Corpus.open(root / FOLDERS["ingest"]) if vector_set else None
    if corpus is None:
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        plan = Plan.make(corpus, vector_set, Location.parse(scratch))
    return {"notes_stored": plan.notes_reused, "notes_left": plan.notes_left}


def describe(commands: dict[str, Summary]) -> str:
    """The result in words, for the terminal."""
    return text_pairs({command: _state(facts) for command, facts in commands.items()})


def _state(facts: Summary) -> str:
    sentences = [facts["state"] + "."]
    if facts["state"] in ("done", "stale"):
        counts = [
            name
            for name in ("notes", "patients", "notes_skipped", "trials", "trials_failed")
            if name in facts
        ]
        figures = ", ".join(f"{facts[name]:,} {name.replace('_', ' ')}" for name in counts)
        sentences.append(f"{figures}; finished {facts['finished']}.")
    if "notes_left" in facts:
        sentences.append(
            f"{facts['notes_stored']:,} notes are encoded, and {facts['notes_left']:,} are left."
        )
    sentences += [facts.get("error", ""), _ADVICE.get(facts["state"], "")]
    if facts.get("earlier_result"):
        sentences.append(f"The earlier result is intact ({facts['earlier_result']}).")
    return " ".join(filter(None, sentences))
