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
from longnote.io.store import VectorSet
from longnote.reports.terminal import text_pairs
from longnote.tasks.admin.settings import StatusSettings

_ADVICE = {
    "stale": "The corpus has changed since. Run it again; only what is new is computed.",
    "interrupted": "Run the same command again to resume.",
}
_FIGURES = ("notes", "patients", "notes_skipped", "model", "trials", "trials_failed", "finished")


def status(settings: StatusSettings) -> dict[str, Summary]:
    """Return each command's `state` in an output folder, with its counts."""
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
    vector_set = (run or {}).get("shelf") or (summary or {}).get("shelf")
    if vector_set and facts["state"] != "done" and (corpus := Corpus.open(root / FOLDERS["ingest"])):
        # The store may be out of reach, since the keys in its URI are not recorded.
        with suppress(InputError), tempfile.TemporaryDirectory() as scratch:
            plan = Plan.make(corpus, VectorSet(root.parse_nearby(vector_set)), Location.parse(scratch))
            facts |= {"notes_stored": plan.notes_reused, "notes_left": plan.notes_left}
    return facts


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
