"""Find the note that crashes its worker.

A worker that dies can report nothing, so each attempt at a shard first leaves a file that says where it runs
and what it is about to encode. The next attempt reads those that were never removed. Only deaths on nodes that
are still alive count: a lost node says nothing about a note.
"""

import logging
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pyarrow as pa

from longnote.corpus.parts import Corpus
from longnote.errors import InputError, list_labels
from longnote.io.storage import Location
from longnote.schema import SKIPPED

log = logging.getLogger(__name__)

_CRASHES_TO_BLAME = 2  # of a note alone, since a worker may be killed for other reasons
_MOST_UNEXPLAINED, _MOST_BLAMED = 5, 5  # in one shard
_MOST_BLAMED_IN_ALL = 100


@dataclass(frozen=True)
class Attempts:
    """The record of attempts at one shard, from which the notes that crash a worker are found."""

    folder: Location  # of one shard
    node: str
    living_nodes: Callable[[], set[str]]

    @contextmanager
    def without_crashing_notes(
        self, count: int, prepare: Callable[[], object], try_alone: Callable[[int], object]
    ) -> Iterator[set[int]]:
        """Yields which of the shard's notes to leave out. After a crash, each note is first tried alone."""
        crashes = self._crashes()
        unexplained = crashes.pop(None, 0)
        blamed = {note for note, times in crashes.items() if note is not None and times >= _CRASHES_TO_BLAME}
        if unexplained >= _MOST_UNEXPLAINED or len(blamed) > _MOST_BLAMED:
            raise InputError(
                "Workers keep dying on one shard, and no few notes explain it. They may lack memory: "
                "lower --token-budget or --workers, and run the command again."
            )
        own = self.folder / f"{uuid.uuid4().hex}.json"
        try:
            own.write_json({"node": self.node, "note": None})
            prepare()
            if unexplained:
                # The notes before the last one that crashed have passed.
                for note in range(max((note or 0 for note in crashes), default=0), count):
                    if note not in blamed:
                        own.write_json({"node": self.node, "note": note})
                        try_alone(note)
                own.write_json({"node": self.node, "note": None})
            yield blamed
        finally:
            with suppress(OSError):
                own.delete()

    def _crashes(self) -> Counter[int | None]:
        """By the note that was being tried alone, or None."""
        left = [(self.folder / name).read_json() for name in self.folder.files(".json")]
        living = self.living_nodes() if left else set()
        return Counter(attempt["note"] for attempt in left if attempt["node"] in living)


def check_crashes_are_few(texts: int) -> None:
    """Stop the run if so many texts crash their workers that the fault must lie elsewhere."""
    if texts > _MOST_BLAMED_IN_ALL:
        raise InputError(
            f"Over {_MOST_BLAMED_IN_ALL} notes crash their workers, so the fault is unlikely to be theirs. "
            "Check the workers' memory and the model."
        )


def list_crashing(corpus: Corpus, hashes: list[str], skipped: Location | None, may_skip: bool) -> int:
    """Refuse the notes of these texts unless `may_skip`. Else list them in `skipped`, and count them."""
    batches = corpus.scan(["note_id", "text_hash"]) if hashes else []
    ids = [row["note_id"] for batch in batches for row in batch.to_pylist() if row["text_hash"] in hashes]
    fault = f"{len(ids):,} notes crash their worker every time: {list_labels(ids)}."
    if ids and not may_skip:
        flag = "" if skipped is None else ", or give --skip-crashing-notes"
        raise InputError(f"{fault} The others are in the store. Correct or remove these notes{flag}.")
    if ids:
        log.warning("%s They are left out, as you asked.", fault)
    if skipped is not None:
        skipped.write_table(pa.table([ids, ["crashes its worker"] * len(ids)], SKIPPED))
    return len(ids)
