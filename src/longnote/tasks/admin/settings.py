"""The settings of `ingest`, `erase` and `status`."""

from typing import Any, Self

from pydantic import model_validator

from longnote.corpus.settings import CorpusSettings
from longnote.io.settings import FolderSettings, MemorySettings
from longnote.settings import PathLike, PathOrUri, Several, read_yaml


class IngestSettings(CorpusSettings):
    """Read a notes table into a corpus."""

    common = ("append", "replace", "category")

    @model_validator(mode="after")
    def _has_notes(self) -> Self:
        if self.notes is None:
            raise ValueError("The setting 'notes' is required: give it on the command line or in --config")
        return self


class EraseSettings(FolderSettings, MemorySettings):
    """Remove patients, and all that was made from their notes."""

    common = ("patient", "store", "confirm")

    patient: Several[str] = ()
    """A patient to erase. Repeatable. Without one, what is left of notes that the corpus no longer has is erased."""
    note: Several[str] = ()
    """The id of a note that is the --patient's, although it is filed under another. Repeatable."""
    store: Several[PathOrUri] | None = None
    """A store outside --out that this folder has used. Repeatable. It keeps only this corpus's vectors."""
    store_is_deleted: bool = False
    """Go on although a store that this folder has used is not there, because you have deleted it."""
    undo: bool = False
    """Let later runs read the notes of a --patient who was erased. Nothing that was deleted comes back."""
    confirm: bool = False
    """Delete. Without this, the command only says what it would delete."""

    @model_validator(mode="after")
    def _names_its_patient(self) -> Self:
        if self.undo and not self.patient:
            raise ValueError("--undo needs the --patient whose notes may be read again")
        if self.note and (self.undo or len(self.patient) != 1):
            raise ValueError("--note needs the one --patient whose note it is, and does not go with --undo")
        return self


class StatusSettings(FolderSettings):
    """Show what is done, what is left and what failed."""

    @classmethod
    def load(cls, config: PathLike | None = None, **overrides: Any) -> Self:
        """The config file may be any command's, so only `out` is read from it."""
        out = overrides.pop("out", None) or (read_yaml(config).get("out") if config else None)
        return super().load(out=out, **overrides)
