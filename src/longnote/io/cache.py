"""The `cache/` folder: finished trials and checkpoints, each named by a hash of all that decides it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from longnote.commands import FOLDERS
from longnote.io.storage import Location
from longnote.io.store import FINGERPRINT, fingerprint
from longnote.version import library_version

# A result is reused only under the versions that computed it, since an upgrade may change it.
NETWORK_LIBRARIES = ("torch", "transformers")
TRIAL_LIBRARIES = (*NETWORK_LIBRARIES, "numpy", "scikit-learn", "scipy", "xgboost")
_ENTRY = re.compile(rf"(?:{'|'.join(FOLDERS)})(?:/[a-z]+)?/{FINGERPRINT}(?:\.parquet$|\.json$|(?=/))")


@dataclass(frozen=True)
class Cache:
    """The folder of reusable work. A user's own files may lie in it; they are never read or deleted."""

    folder: Location

    def entry(
        self, kind: str, description: dict[str, Any], libraries: Sequence[str] = (), suffix: str = ""
    ) -> Location:
        """The file or folder for one piece of work. `kind` is the command, and at most one word more."""
        versions = {name: library_version(name) for name in libraries}
        return self.folder / kind / f"{fingerprint(description | versions)}{suffix}"

    def holds(self, file: Location) -> bool:
        """Whether a file is a cache entry, or lies in one."""
        return file.is_in(self.folder) and bool(_ENTRY.match(file.path, len(self.folder.path) + 1))

    def entries(self) -> list[Location]:
        names = {found[0] for name in self.folder.files() if (found := _ENTRY.match(name))}
        return [self.folder / name for name in sorted(names)]

    def clear(self) -> None:
        """Delete every entry, and the folders that this leaves empty."""
        self.folder.delete_drafts()
        for entry in self.entries():
            entry.delete()
            while (entry := entry.parent) != self.folder.parent:
                entry.delete_if_empty()
