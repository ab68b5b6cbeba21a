"""Decisions that were made on the review page and that no audit has read yet.

Each is a file of its own, so writing one needs no lock, and neither an audit nor another reviewer can overwrite it.
"""

import json
import re
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import pandas as pd

from longnote.io.storage import Location
from longnote.io.workspace import JOURNAL, JOURNAL_ENTRY
from longnote.matcher.decisions import DECISIONS, now, superseded


def record(root: Location, decision: Mapping[str, str | None]) -> None:
    """Write a whole row of decisions.parquet, apart from its time. It is on disk when this returns."""
    _new_entry(root / JOURNAL).write_json({**decision, "decided_at": now().isoformat()})


def _new_entry(folder: Location) -> Location:
    return folder / f"{time.time_ns()}-{uuid.uuid4().hex}.json"


@dataclass(frozen=True)
class Journal:
    """The entries that there were at one moment, the oldest first."""

    entries: dict[str, dict[str, str | None]]
    folder: Location

    @classmethod
    def read(cls, root: Location) -> Self:
        entries, folder = {}, root / JOURNAL
        for name in folder.files():
            with suppress(FileNotFoundError):  # an audit has just taken it over
                if re.fullmatch(JOURNAL_ENTRY, name):
                    entries[name] = (folder / name).read_json()
        return cls(entries, folder)

    def applied_to(self, decisions: pd.DataFrame) -> pd.DataFrame:
        rows = pd.DataFrame(list(self.entries.values()), columns=DECISIONS.names)
        return superseded(decisions, rows.astype(DECISIONS.empty_table().to_pandas().dtypes))

    def add(self, decisions: pd.DataFrame) -> None:
        """Write decisions as later entries, with their own times."""
        for row in json.loads(decisions.to_json(orient="records", date_format="iso")):
            _new_entry(self.folder).write_json(row)

    def delete(self) -> None:
        """Call it once they are in decisions.parquet. Later entries stay."""
        for name in self.entries:
            (self.folder / name).delete()
