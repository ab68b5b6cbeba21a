"""The log of decisions. Each append is a new file, so it needs no lock and works in an object store."""

import json
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain
from typing import Self

from pydantic import TypeAdapter

from longnote.errors import check_format
from longnote.io.storage import UNIQUE_NAME, Location

FORMAT = 1

OPEN = "open"
CONFIRMED = "confirmed"
DISMISSED = "dismissed"

# Where an entry came from.
PAGE = "page"
UNDO = "undo"

KEY = ["note_id", "patient_id"]
SAID = ["decision", "right_patient_id", "comment", "reviewer"]

Key = tuple[str, str]

_FILE_NAME = re.compile(rf"log-(\d+)-{UNIQUE_NAME}\.json")
_FILES_AT_ONCE = 16


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)


@dataclass(frozen=True)
class Entry:
    """The whole state of one note under one patient, from this entry until the next."""

    note_id: str
    patient_id: str
    decision: str = OPEN
    right_patient_id: str | None = None
    comment: str | None = None
    reviewer: str | None = None
    decided_at: datetime | None = field(default_factory=now)
    text_hash: str | None = None  # of the text that was judged
    source: str = PAGE
    seen_entry: str | None = None  # the id of the entry that the reviewer saw
    seen_run: str | None = None  # the audit in whose list it was written
    entry_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def key(self) -> Key:
        return self.note_id, self.patient_id

    @property
    def said(self) -> dict[str, str | None]:
        return {name: getattr(self, name) for name in SAID}

    @property
    def is_blank(self) -> bool:
        return self.decision == OPEN and self.right_patient_id is None and self.comment is None

    def has_lapsed(self, text_hash: str | None) -> bool:
        """A dismissal is of one text. A confirmation stands whatever the text, until the note is moved."""
        is_another_text = None not in (text_hash, self.text_hash) and text_hash != self.text_hash
        return self.decision == DISMISSED and is_another_text

    def for_text(self, text_hash: str | None) -> Self:
        """What is left of the entry now that the note has this text."""
        if not self.has_lapsed(text_hash):
            return self
        return replace(
            self, decision=OPEN, right_patient_id=None, comment=None, reviewer=None, decided_at=None
        )

    def overrules_unseen(self, previous: "Entry") -> bool:
        """Whether it changes a decision of which its reviewer did not know."""
        differs = (self.decision, self.right_patient_id) != (previous.decision, previous.right_patient_id)
        return differs and previous.decision != OPEN and self.seen_entry != previous.entry_id


_ENTRIES = TypeAdapter(list[Entry])


@dataclass(frozen=True)
class DecisionLog:
    """The log of an output folder as it was when it was read, and any entries that are about to be appended."""

    folder: Location
    files: dict[str, list[Entry]]  # the oldest first
    unsaved: tuple[Entry, ...] = ()

    @classmethod
    def read(cls, root: Location, cache: dict[str, list[Entry]] | None = None) -> Self:
        """A caller that reads the log often gives a `cache`, and drops it when `erase` has run."""
        folder = root / "decisions"
        cache = {} if cache is None else cache
        names = [name for name in folder.files() if _FILE_NAME.fullmatch(name)]
        unread = [name for name in names if name not in cache]
        with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
            entries = list(pool.map(_read_file, [folder / name for name in unread]))
        cache.update(zip(unread, entries, strict=True))
        return cls(folder, {name: cache[name] for name in names})

    @cached_property
    def histories(self) -> dict[Key, list[Entry]]:
        """The entries on each note under each patient, the oldest first."""
        histories: dict[Key, list[Entry]] = {}
        ids: set[str] = set()
        for entry in chain(*self.files.values(), self.unsaved):
            if entry.entry_id not in ids:  # an audit and the pages may read the same table at once
                ids.add(entry.entry_id)
                histories.setdefault(entry.key, []).append(entry)
        return histories

    def __iter__(self) -> Iterator[Entry]:
        return chain.from_iterable(self.histories.values())

    def history(self, key: Key) -> list[Entry]:
        return self.histories.get(key, [])

    def latest(self, key: Key) -> Entry | None:
        history = self.history(key)
        return history[-1] if history else None

    def latest_id(self, key: Key) -> str | None:
        latest = self.latest(key)
        return latest.entry_id if latest else None

    def standing(self) -> list[Entry]:
        """The last entry on each note under each patient."""
        return [history[-1] for history in self.histories.values()]

    def clashes(self, after: str = "") -> list[Entry]:
        """The standing entries, in files after this one, that changed a decision unknown to their reviewer."""
        recent = {entry.entry_id for name, entries in self.files.items() if name > after for entry in entries}
        revised = [history for history in self.histories.values() if len(history) > 1]
        return [
            last
            for *_, previous, last in revised
            if last.entry_id in recent and last.overrules_unseen(previous)
        ]

    def undoing(self, key: Key) -> Entry:
        """The entry that restores the state before this note's last one."""
        *earlier, last = self.history(key)
        before = earlier[-1] if earlier else Entry(*key, text_hash=last.text_hash)
        return replace(before, source=UNDO, seen_entry=last.entry_id, entry_id=uuid.uuid4().hex)

    def adding(self, entries: Iterable[Entry]) -> Self:
        """The log with these entries at its end. They are not written until `save`."""
        return replace(self, unsaved=(*self.unsaved, *entries))

    def save(self) -> Self:
        """Append the added entries as one file. It is on disk when this returns."""
        if not self.unsaved:
            return self
        # It sorts after every file that was read, even if another machine's clock is ahead.
        last_time = max((int(name.split("-")[1]) for name in self.files), default=0)
        name = f"log-{max(time.time_ns(), last_time + 1):020d}-{uuid.uuid4().hex}.json"
        entries = list(self.unsaved)
        _write_file(self.folder / name, entries)
        return replace(self, files=self.files | {name: entries}, unsaved=())

    def rewrite(self, edit: Callable[[Entry], Entry | None]) -> Self:
        """Change or drop entries where they lie. Only `erase` may do this."""
        files = {}
        # The newest first: how an entry is edited may depend on earlier ones, which a second attempt must still find.
        for name, entries in reversed(self.files.items()):
            remaining = [edited for edited in map(edit, entries) if edited is not None]
            if not remaining:
                (self.folder / name).delete()
                continue
            if remaining != entries:
                _write_file(self.folder / name, remaining)
            files[name] = remaining
        self.folder.delete_drafts()
        return replace(self, files=dict(sorted(files.items())))


def derived_id(*parts: str | None) -> str:
    """The id of an entry that two processes may make from the same table. It counts once."""
    return uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(parts)).hex


def _read_file(file: Location) -> list[Entry]:
    stored = file.read_json()
    check_format(f"The decision log {file}", stored["format"], FORMAT)
    return _ENTRIES.validate_python(stored["entries"])


def _write_file(file: Location, entries: list[Entry]) -> None:
    file.write_json({"format": FORMAT, "entries": _ENTRIES.dump_python(entries, mode="json")})
