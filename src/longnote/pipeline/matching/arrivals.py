"""Which notes a command was given, apart from those that the corpus already had."""

from pathlib import Path

from longnote.corpus.rows import load_rows
from longnote.corpus.sources import find_files
from longnote.database import column, open_database
from longnote.pipeline.settings import IngestSettings
from longnote.pipeline.workspace import FOLDERS, Workspace


def arrived_notes(settings: IngestSettings, workspace: Workspace) -> list[str]:
    """Their ids. A note that is sent again is among them, so a night that is run twice gives its list twice."""
    own = [Path((workspace.root / name).path) for name in [*FOLDERS.values(), "store", "cache"]]
    with open_database(workspace.scratch, settings.memory_gb) as database:
        load_rows(
            database, find_files(settings.notes, outside=own), settings.model_copy(update={"category": ()})
        )
        return column(database, "SELECT note_id FROM incoming")
