"""Replace a command's output folder so that a kill at any moment loses neither the old nor the new."""

import platform
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from longnote.errors import InputError, without_credentials
from longnote.io.storage import Location
from longnote.version import VERSION, library_version

Summary = dict[str, Any]

SUMMARY = "summary.json"
_MANIFEST = "manifest.json"
_OWN = ".longnote-files.json"  # what was published here; nothing else is ever deleted
_LIBRARIES = ("duckdb", "pyarrow", "ray", "scikit-learn", "sentencex", "torch", "transformers", "xgboost")


def read_summary(folder: Location) -> Summary | None:
    """The folder's summary, or None if it is unfinished or not longnote's."""
    return (
        (folder / SUMMARY).read_json() if (folder / SUMMARY).exists() and (folder / _OWN).exists() else None
    )


def published_files(folder: Location) -> set[str]:
    """The names of the files that longnote published in this folder."""
    return {*(folder / _OWN).read_json(), SUMMARY} if (folder / _OWN).exists() else set()


def replaced_name(name: str) -> str:
    """Where an editable file lies once a new one has replaced it, until its command has read it."""
    return f"replaced-{name}"


@dataclass(frozen=True)
class Output:
    """A command's result folder. Files are written to `draft`, then published with the summary last."""

    folder: Location
    draft: Location
    lease: Location | None = None  # in an object store: gone once another run has taken over

    def claim(self) -> None:
        """Refuse a folder that holds files and was never longnote's."""
        if not (self.folder / _OWN).exists() and self.folder.files():
            raise InputError(
                f"{self.folder} holds files that longnote did not write. Move them, or give another --out."
            )

    def reserve(self) -> None:
        """Mark the folder as longnote's, for a command that writes into it before it publishes."""
        if not (self.folder / _OWN).exists():
            (self.folder / _OWN).write_json([])

    def publish(self, summary: Summary, editable: Collection[str] = ()) -> Summary:
        """Replace the earlier result with the draft, and return the summary as it was written.

        Users may write in the `editable` files at any time, so each is kept under its `replaced_name`.
        """
        if self.lease is not None and not self.lease.exists():
            raise InputError(
                f"Another run took over {self.folder.parent} while this one was cut off from it. Run it again."
            )
        new = set(self.draft.files()) - published_files(self.folder)
        if in_the_way := sorted(new.intersection(self.folder.files())):
            raise InputError(
                f"{self.folder / in_the_way[0]} would be replaced, and longnote did not write it. "
                "Move it, and run the command again."
            )
        summary = {
            **_safe_to_keep(summary),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {"longnote": VERSION, "python": platform.python_version()}
            | {name: library_version(name) for name in _LIBRARIES},
        }
        # Once the manifest exists the draft is committed, and `recover` can finish the move.
        (self.draft / _MANIFEST).write_json(
            {"files": self.draft.files(), "summary": summary, "editable": list(editable)}
        )
        self.recover()
        return summary

    def withdraw(self, keeping: Collection[str] = ()) -> None:
        """Delete what was published. The summary goes last, so that a killed run is finished by the next."""
        own = (self.folder / _OWN).read_json()
        for name in set(own) - set(keeping):
            (self.folder / name).delete()
        (self.folder / SUMMARY).delete()
        (self.folder / _OWN).write_json([name for name in own if name in keeping])

    def recover(self) -> None:
        """Finish publishing a committed draft, and discard any other."""
        if (self.draft / _MANIFEST).exists():
            manifest = (self.draft / _MANIFEST).read_json()
            (self.folder / SUMMARY).delete()
            own = self.folder / _OWN
            for name in set(own.read_json() if own.exists() else []) - set(manifest["files"]):
                (self.folder / name).delete()
            own.write_json(manifest["files"])
            for name in set(self.draft.files()) & set(manifest["files"]):
                if name in manifest.get("editable", []) and (self.folder / name).exists():
                    (self.folder / name).move_to(self.folder / replaced_name(name))
                (self.draft / name).move_to(self.folder / name)
            (self.folder / SUMMARY).write_json(manifest["summary"])
        self.draft.delete()


def _safe_to_keep(value: Any) -> Any:
    """The value, without the credentials of any URI in it."""
    if isinstance(value, dict):
        return {_safe_to_keep(key): _safe_to_keep(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_safe_to_keep(item) for item in value]
    return without_credentials(value) if isinstance(value, str) else value
