"""The first step of every command that takes notes: read them into a draft of the corpus."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from longnote.corpus.erased import ErasedPatients, FormerPatients
from longnote.corpus.ingest.checks import check_categories
from longnote.corpus.ingest.writing import Destination, write_corpus, write_selection
from longnote.corpus.memory import MemoryTable, TableInput
from longnote.corpus.parts import Corpus
from longnote.corpus.set_aside import is_set_aside
from longnote.corpus.settings import CorpusSettings
from longnote.corpus.tables.exports import Source, find_notes
from longnote.corpus.tables.values import in_categories
from longnote.errors import InputError
from longnote.io.copies import local_copy
from longnote.io.database import Database, column, open_database
from longnote.io.outputs import Output, Summary, published_files, read_summary
from longnote.io.records import Records
from longnote.io.storage import Location
from longnote.io.store import is_store_file
from longnote.io.workspace import Workspace

log = logging.getLogger(__name__)

_CHANGES = {
    "notes_edited": "Notes that were edited",
    "notes_moved": "Notes that moved to another patient",
    "notes_renumbered": "Notes that have a new id",
    "notes_deleted": "Notes that the export deletes",
    "notes_dropped": "Notes that --replace drops",
    "rows_outdated": "Rows left out because the corpus has a later version",
    "rows_of_erased_patients": "Rows left out because their patient was erased",
}


@dataclass(frozen=True)
class StagedCorpus:
    """The notes of one run. They replace the folder's corpus only at `publish`, so a command can still refuse."""

    draft: Corpus
    summary: Summary  # of the draft
    corpus_digest: str  # of the folder's corpus once this is published
    arrived: Sequence[str] = ()  # with --append, the ids of the notes given, even those that were sent before
    output: Output | None = None  # None if the folder's corpus stays as it is
    leaving: Sequence[str] = ()  # the patients who are in the folder's corpus and not in this one

    @property
    def counts(self) -> Summary:
        """What a command's summary says of its notes."""
        names = ("notes_read", "notes_skipped", "notes", "notes_in_error", "patients")
        changes = {name: self.summary[name] for name in _CHANGES if self.summary.get(name)}
        return {name: self.summary[name] for name in names} | changes | {"corpus_digest": self.corpus_digest}

    def publish(self) -> Corpus:
        """Make these notes the folder's corpus if they were read from files, and return where they now are."""
        if self.output is None:
            return self.draft
        FormerPatients(Records(self.output.folder.parent)).add(self.leaving)
        self.output.publish(self.summary)
        return Corpus(self.output.folder)


def stage_corpus(settings: CorpusSettings, workspace: Workspace, keep: bool = True) -> StagedCorpus:
    """Read the notes that the settings name. Without any, take the folder's corpus.

    Without `keep`, the notes last for this run only, unless the user asks for more or the folder has no corpus.
    """
    started = time.perf_counter()
    output = workspace.output("ingest")
    earlier = Corpus.open(output.folder)
    if settings.append and settings.replace:
        raise InputError("--append adds to the corpus and --replace replaces it. Give only one of them.")
    if settings.notes is not None and (keep or earlier is None or settings.append or settings.replace):
        staged = _read(settings.notes, earlier, settings, workspace)
    elif settings.notes is not None and earlier is not None:
        staged = _read_for_this_run(settings.notes, earlier, settings, workspace)
    elif earlier is not None:
        staged = _select(earlier, settings, workspace)
    else:
        raise InputError(f"{workspace.root} holds no corpus. Give NOTES, or the --out of an earlier command.")
    if in_error := staged.summary["notes_in_error"]:
        log.info(f"{in_error:,} notes are flagged as entered in error, and count as no part of a chart.")
    return replace(staged, summary=staged.summary | {"seconds": {"total": time.perf_counter() - started}})


def _read(
    notes: TableInput, earlier: Corpus | None, settings: CorpusSettings, workspace: Workspace
) -> StagedCorpus:
    output = workspace.output("ingest")
    output.claim()
    is_audited = bool(published_files(workspace.output("audit").folder))
    destination = Destination(earlier, ErasedPatients.read(workspace.records), is_audited)
    with (
        open_database(workspace.scratch, settings.memory_gb) as database,
        _sources(database, notes, settings, workspace) as files,
    ):
        found = write_corpus(database, files, settings, destination, output.draft)
        arrived = column(database, "SELECT note_id FROM accepted") if settings.append else []
    _log_reading(found)
    draft = Corpus(output.draft)
    leaving = sorted(earlier.patient_ids() - draft.patient_ids()) if earlier else []
    used = settings.model_dump(mode="json", include=set(CorpusSettings.model_fields))
    return StagedCorpus(draft, found | {"settings": used}, found["digest"], arrived, output, leaving)


def _read_for_this_run(
    notes: TableInput, corpus: Corpus, settings: CorpusSettings, workspace: Workspace
) -> StagedCorpus:
    """Notes that stay out of the folder's corpus. `erase` must know their patients, since the run leaves vectors."""
    staged = _read(notes, None, settings, workspace)
    FormerPatients(workspace.records).add(staged.draft.patient_ids() - corpus.patient_ids())
    return replace(staged, corpus_digest=(read_summary(corpus.folder) or {})["digest"], output=None)


def _log_reading(found: Summary) -> None:
    skipped = ", ".join(f"{count:,} with {reason}" for reason, count in found["skipped_by_reason"].items())
    log.info(f"Read {found['notes']:,} notes of {found['patients']:,} patients; skipped {skipped or 'none'}.")
    for name, words in _CHANGES.items():
        if found[name]:
            log.info(f"{words}: {found[name]:,}.")


@contextmanager
def _sources(
    database: Database, notes: TableInput, settings: CorpusSettings, workspace: Workspace
) -> Iterator[Sequence[Source]]:
    if isinstance(notes, MemoryTable):
        yield [notes]
        return
    is_input = partial(_is_input, Location.parse(notes), workspace)
    with local_copy(notes, workspace.scratch, is_input) as where:
        yield find_notes(database, where, settings, lambda path: is_input(Location.parse(path)))


def _select(corpus: Corpus, settings: CorpusSettings, workspace: Workspace) -> StagedCorpus:
    """The folder's corpus, or a copy of its notes of --category that lasts for this run."""
    whole = read_summary(corpus.folder) or {}
    found = {name: value for name, value in whole.items() if name not in _CHANGES}
    found["notes_in_error"] = corpus.notes_in_error()
    if not whole["notes"]:
        raise InputError(f"The corpus in {workspace.root} has no notes left. Give NOTES.")
    if settings.category:
        check_categories(corpus.categories(), settings)
        with open_database(workspace.scratch, settings.memory_gb) as database:
            folder = workspace.new_scratch()
            found |= write_selection(database, corpus, in_categories(settings.category), folder)
        corpus = Corpus(folder)
    log.info(f"Using {found['notes']:,} notes of {found['patients']:,} patients from the corpus.")
    return StagedCorpus(corpus, found, whole["digest"])


def _is_input(notes: Location, workspace: Workspace, file: Location) -> bool:
    """--out may lie among the notes. A file that longnote wrote counts only if its folder was asked for."""
    if not file.is_in(workspace.root):
        return not is_store_file(file)
    top = workspace.root / file.path.removeprefix(f"{workspace.root.path}/").partition("/")[0]
    return notes.path == top.path or notes.is_in(top) or not (workspace.wrote(file) or is_set_aside(file))
