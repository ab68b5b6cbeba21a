"""What an output folder remembers in `.runs/`: its unfinished runs, its stores, and whom it has erased."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from longnote.io.outputs import read_summary
from longnote.io.storage import Location, is_remote
from longnote.io.store import FINGERPRINT


@dataclass(frozen=True)
class Records:
    """Reads and writes the `.runs/` records of one output folder."""

    root: Location

    def last_run(self, command: str) -> dict[str, Any] | None:
        """The record of a run that has not finished: one that is going, failed or was killed."""
        file = self._file(command)
        return file.read_json() if file.exists() else None

    def begin(self, command: str) -> None:
        """Record that a run of the command has started."""
        self._file(command).write_json({})

    def add(self, command: str, **facts: Any) -> None:
        """Add to what `status` knows of the command's run."""
        self._file(command).write_json((self.last_run(command) or {}) | facts)

    def finish(self, command: str) -> None:
        """Remove the record of a run that has succeeded."""
        self._file(command).delete()

    def forget_error(self, command: str) -> None:
        """Remove the message of a failed run, which may name a patient or a note."""
        if "error" in (self.last_run(command) or {}):
            self.add(command, error="The message was erased.")

    @property
    def erased(self) -> Location:
        """The file of `ErasedPatients`."""
        return self._file("erased")

    @property
    def former_patients(self) -> Location:
        """The file of `FormerPatients`."""
        return self.root / ".runs" / "former-patients.parquet"

    def kept_settings(self, command: str) -> Location:
        """The file for what a command's next run takes over from results that `erase` has deleted."""
        return self._file(f"{command}-settings")

    @property
    def lists_stores(self) -> bool:
        """Whether the folder has a list of its stores. One that only longnote 0.1.0 has written does not."""
        return self._file("stores").exists()

    def stores(self) -> list[str]:
        """The stores that hold vectors of this folder's notes, apart from its own. Keys are not recorded."""
        return self._file("stores").read_json() if self.lists_stores else self._stores_in_summaries()

    def remember_stores(self, *folders: Location) -> None:
        """Add these stores to the folder's list, so that `erase` can find them."""
        others = {*self.stores(), *map(str, folders)} - {str(self.root / "store")}
        self._file("stores").write_json(sorted(others))

    def forget_stores(self, names: Collection[str]) -> None:
        """Take stores that no longer exist off the folder's list."""
        self._file("stores").write_json([name for name in self.stores() if name not in names])

    def _stores_in_summaries(self) -> list[str]:
        """longnote 0.1.0 recorded only the store of each command's last run."""
        summaries = [read_summary(folder) or {} for folder in self.root.folders()]
        named = [summary for summary in summaries if summary.get("settings", {}).get("store")]
        found = set()
        for facts in [*named, self.last_run("embed") or {}]:
            if "shelf" in facts:  # better than the setting, which may be a relative path
                found.add(re.sub(f"/notes/{FINGERPRINT}", "", facts["shelf"]))
            elif "settings" in facts:
                given = facts["settings"]["store"]
                found.add(given if is_remote(given) else str(Location.parse(given)))
        return sorted(found - {str(self.root / "store")})

    def _file(self, name: str) -> Location:
        return self.root / ".runs" / f"{name}.json"
