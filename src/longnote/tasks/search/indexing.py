"""`longnote index`: add to the index what the corpus has and it lacks, and delete the rest."""

import logging
from dataclasses import asdict

import numpy as np

from longnote.corpus.selection import is_selection, stage_selection
from longnote.corpus.staging import StagedCorpus, stage_corpus
from longnote.engine.encoding.job import EncodingJob
from longnote.engine.on_demand import Runtime
from longnote.errors import InputError
from longnote.io.outputs import Summary, read_summary
from longnote.io.workspace import Workspace, writing
from longnote.matcher.inputs.note_table import NoteTable
from longnote.tasks.search.freshness import indexed_categories
from longnote.tasks.search.header import Header
from longnote.tasks.search.passages import Keys, RowWriter, shards_to_add
from longnote.tasks.search.settings import IndexSettings
from longnote.tasks.search.tables import CHARTS, PASSAGES, IndexTables

__all__ = ["describe", "index"]

log = logging.getLogger(__name__)

_TABLES = (PASSAGES, CHARTS)  # in the order of `Keys`


def index(settings: IndexSettings) -> Summary:
    """Encode the notes' passages, and index them by their words and their meaning."""
    with writing(settings.out, "index") as workspace:
        output = workspace.output("index")
        tables = IndexTables(output.folder)
        earlier, last = tables.header(), read_summary(output.folder)
        header, recipe = Header.choose(
            settings, Header(**last["index"]) if last else earlier, workspace.store(settings.store)
        )
        staged = _stage(settings, workspace, tables)
        note_table = NoteTable.of(staged.draft)
        if note_table.notes.empty:
            raise InputError("Every note is flagged as entered in error, so there is nothing to index.")
        with Runtime(settings.cpus) as runtime:
            job = EncodingJob.prepare(staged.draft, recipe, settings, workspace, "segments", True, runtime)
            stored, encoding = job.run(staged.draft)
            corpus = staged.publish()
            output.reserve()
            if earlier is None or not header.fits(earlier):
                output.withdraw()
                tables.start_anew(header, recipe.width)
            keys, present = Keys.of(corpus, note_table), Keys(*map(tables.keys, _TABLES))
            shards = shards_to_add(note_table, keys, present)
            added = sum(int(np.count_nonzero(shard.keys.notes)) for shard in shards)
            log.info(f"Indexing {added:,} notes.")
            list(runtime.map(RowWriter.add, RowWriter(corpus, stored, recipe, tables), shards))
        gone = Keys(*map(np.setdiff1d, present, keys))
        for name, stale in zip(_TABLES, gone, strict=True):
            tables.delete(name, stale)
            tables.index(name, header.language)
        facts = {
            "index": asdict(header),
            "kept_columns": corpus.kept_columns,
            "categories": _categories(settings, last),
            "passages": tables.open(PASSAGES).count_rows(),
            "notes_added": added,
            "notes_removed": len(gone.notes),
        }
        return workspace.publish("index", settings, staged.counts | encoding | facts)


def _stage(settings: IndexSettings, workspace: Workspace, tables: IndexTables) -> StagedCorpus:
    if not is_selection(settings):
        return stage_corpus(settings, workspace)
    indexed = [] if tables.header() is None else tables.notes()["note_id"]
    return stage_selection(settings, workspace, indexed)


def _categories(settings: IndexSettings, last: Summary | None) -> list[str]:
    """What `indexed_categories` will be. A selection only ever adds to an index."""
    if not is_selection(settings):
        return []
    if last is None:
        return sorted(settings.category)
    earlier = indexed_categories(last)
    return sorted({*earlier, *settings.category}) if earlier else []


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    changes = "Added {notes_added:,} notes and removed {notes_removed:,}.".format(**summary)
    return f"{changes} The index holds {summary['passages']:,} passages of {summary['patients']:,} patients."
