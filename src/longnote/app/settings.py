"""The settings of `serve`."""

from pydantic import Field

from longnote.corpus.memory import TableInput
from longnote.io.settings import FolderSettings
from longnote.settings import InputPath, Several
from longnote.tasks.find.settings import LanguageSettings


class ServeSettings(LanguageSettings, FolderSettings):
    """Review alerts and search notes in a browser."""

    common = ("port", "patients")

    port: int = Field(0, ge=0, le=65535)
    """The port on 127.0.0.1. 0 takes a free one."""
    patients: TableInput | None = None
    """The registration table, whose details are shown beside each chart. By default, that of the last audit."""
    date_format: Several[str] = ()
    """A strptime pattern for the birth dates of --patients. Repeatable."""
    encoding: str = "utf-8"
    """The encoding of --patients, such as cp1252."""
    model: InputPath | None = None
    """Where the index's model now lies, if it has moved."""
