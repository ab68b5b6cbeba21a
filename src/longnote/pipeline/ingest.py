"""`longnote ingest`, which is also the first step of every command that takes notes."""

import logging
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from longnote.copies import local_copy
from longnote.corpus.exports import find_notes
from longnote.corpus.ingest import write_corpus
from longnote.corpus.parts import Corpus
from longnote.database import column, open_database
from longnote.outputs import Output, Summary
from longnote.pipeline.settings import IngestSettings
from longnote.pipeline.workspace import FOLDERS, Workspace, writing
from longnote.settings import PathLike
from longnote.storage import Location

log = logging.getLogger(__name__)


def ingest(notes: PathLike | None = None, *, config: PathLike | None = None, **options: Any) -> Summary:
    """Read a notes table into the folder's corpus. Takes the settings of `IngestSettings`."""
    settings = IngestSettings.load(config, notes=notes, **options)
    with writing(settings.out, "ingest") as workspace:
        summary = stage_corpus(settings, workspace).publish()
    log.info("The corpus is in %s.", workspace.output("ingest").folder)
    return summary


@dataclass(frozen=True)
class StagedCorpus:
    """A corpus that is written but has not replaced the last one, so a command can still refuse."""

    output: Output
    summary: Summary
    arrived: list[str]  # with --append, the ids of the notes given, even those that were sent before

    @property
    def draft(self) -> Corpus:
        return Corpus(self.output.draft)

    @property
    def published(self) -> Corpus:
        return Corpus(self.output.folder)

    def publish(self) -> Summary:
        return self.output.publish(self.summary)


def stage_corpus(settings: IngestSettings, workspace: Workspace) -> StagedCorpus:
    started = time.perf_counter()
    output = workspace.output("ingest")
    output.claim()
    earlier = Corpus.open(output.folder)
    own = [workspace.root / name for name in [*FOLDERS.values(), "store", "cache"]]
    with (
        local_copy(settings.notes, workspace.scratch, partial(_is_input, settings.notes, own)) as notes,
        open_database(workspace.scratch, settings.memory_gb) as database,
    ):
        files = find_notes(
            database, notes, settings, [Path(folder.path) for folder in own if folder.is_local]
        )
        found = write_corpus(database, files, settings, earlier if settings.append else None, output.draft)
        arrived = column(database, "SELECT id FROM ids") if settings.append else []
    skipped = ", ".join(f"{count:,} with {reason}" for reason, count in found["skipped_by_reason"].items())
    log.info(f"Read {found['notes']:,} notes of {found['patients']:,} patients; skipped {skipped or 'none'}.")
    used = settings.model_dump(mode="json", include=set(IngestSettings.model_fields))
    return StagedCorpus(
        output, {**found, "settings": used, "seconds": {"total": time.perf_counter() - started}}, arrived
    )


def _is_input(notes: str, own: list[Location], file: Location) -> bool:
    """In an object store too, --out may lie among the notes. Its files count only if they were asked for."""
    return all(f"{folder.path}/" in f"{notes.partition('?')[0]}/" for folder in own if file.is_in(folder))
