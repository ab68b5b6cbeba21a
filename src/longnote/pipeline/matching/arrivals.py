"""Which notes a command was given, apart from those that the corpus already had."""

from functools import partial
from pathlib import Path

from longnote.copies import local_copy
from longnote.corpus.exports import find_notes
from longnote.corpus.rows import load_rows
from longnote.database import column, open_database
from longnote.pipeline.ingest import _is_input
from longnote.pipeline.settings import IngestSettings
from longnote.pipeline.workspace import FOLDERS, Workspace


def arrived_notes(settings: IngestSettings, workspace: Workspace) -> list[str]:
    """Their ids. A note that is sent again is among them, so a night that is run twice gives its list twice."""
    own = [workspace.root / name for name in [*FOLDERS.values(), "store", "cache"]]
    with (
        local_copy(settings.notes, workspace.scratch, partial(_is_input, settings.notes, own)) as notes,
        open_database(workspace.scratch, settings.memory_gb) as database,
    ):
        files = find_notes(
            database, notes, settings, [Path(folder.path) for folder in own if folder.is_local]
        )
        load_rows(database, files, settings.model_copy(update={"category": ()}))
        return column(database, "SELECT note_id FROM incoming")
