"""Where a command writes, and how much memory DuckDB may use."""

from pydantic import Field

from longnote.settings import DEFAULT_MEMORY_GB, PathOrUri, Settings

DEMO_FOLDER = "longnote-demo"
DEMO_RESULTS = "run"  # in that folder


class FolderSettings(Settings):
    out: PathOrUri = "longnote-out"
    """The folder for the corpus and all results."""


class MemorySettings(Settings):
    panel = "Machines and storage"

    memory_gb: float = Field(default=DEFAULT_MEMORY_GB, ge=0.25)
    """The memory that reading and sorting may use before they spill to disk."""
