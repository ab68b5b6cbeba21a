"""`longnote index`: add to the index what the corpus has and it lacks, and delete the rest."""

import logging
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from longnote.corpus.parts import Corpus
from longnote.corpus.selection import is_selection, stage_selection
from longnote.corpus.staging import StagedCorpus, stage_corpus
from longnote.encoders.recipe import Recipe
from longnote.engine.encoding.job import EncodingJob
from longnote.engine.encoding.plan import StoredCorpus
from longnote.engine.on_demand import Runtime
from longnote.errors import InputError
from longnote.io.lance import open_lance
from longnote.io.outputs import Summary, read_summary
from longnote.io.store import fingerprint
from longnote.io.workspace import Workspace, writing
from longnote.matcher.inputs.note_table import NoteTable
from longnote.tasks.search.freshness import indexed_categories
from longnote.tasks.search.header import Header
from longnote.tasks.search.passages import Keys, RowWriter, shards_to_add
from longnote.tasks.search.settings import IndexSettings
from longnote.tasks.search.tables import CHARTS, PASSAGES, VECTORS, IndexTables
from longnote.tasks.search.vectors import update_vectors

__all__ = ["describe", "index"]

log = logging.getLogger(__name__)


def index(settings: IndexSettings) -> Summary:
    """Encode the notes' passages, and index them by their words and their meaning."""
    with writing(settings.out, "index") as workspace:
        run = IndexRun.prepare(settings, workspace)
        staged = _stage(settings, workspace, run.tables)
        note_table = NoteTable.of(staged.draft)
        if note_table.notes.empty:
            raise InputError("Every note is flagged as entered in error, so there is nothing to index.")
        with Runtime(settings.cpus) as runtime:
            return run.update(staged, note_table, runtime)


@dataclass(frozen=True)
class IndexRun:
    """The folder's index, as a run of `index` or `similar` finds it, and how that run encodes passages."""

    settings: IndexSettings
    workspace: Workspace
    tables: IndexTables
    last: Summary | None  # of the last finished run
    header: Header
    recipe: Recipe

    @classmethod
    def prepare(cls, settings: IndexSettings, workspace: Workspace) -> Self:
        tables = IndexTables(workspace.output("index").folder)
        if not tables.folder.is_local:
            open_lance(tables.folder)  # so that it refuses now, and not once everything is encoded
        last = read_summary(tables.folder)
        built_with = tables.header()
        earlier = Header(**last["index"]) if last else built_with
        embedded = read_summary(workspace.output("embed").folder) or {}
        has_passages = "passage_encoding" in embedded
        if has_passages and earlier is None:
            settings = _with_model_of(embedded, settings)
        header, recipe = Header.choose(settings, earlier, workspace.store(settings.store))
        if has_passages:
            settings = _with_precision_of(embedded, settings, recipe)
        return cls(settings, workspace, tables, last, header, recipe)

    def covers(self, staged: StagedCorpus) -> bool:
        """Whether the index was finished on these very notes."""
        if (
            self.last is None
            or self.tables.header() is None
            or self.workspace.records.last_run("index") is not None
        ):
            return False
        return self.last["corpus_digest"] == staged.corpus_digest

    def update(self, staged: StagedCorpus, note_table: NoteTable, runtime: Runtime) -> Summary:
        """Publish the corpus, bring the index up to date with it, and return the index's summary."""
        tables = self.tables
        output = self.workspace.output("index")
        stored, encoding = self._encode(staged.draft, runtime)
        corpus = staged.publish()
        self.workspace.records.add("index")  # from here on the tables may not be what the summary says
        output.reserve()
        earlier = tables.header()
        if earlier is None or not self.header.fits(earlier):
            output.withdraw()
            tables.start_anew(self.header, self.recipe.width)
        tables.add_terms()

        keys = Keys.of(corpus, note_table)
        present = Keys(tables.keys(PASSAGES), tables.keys(CHARTS))
        shards = shards_to_add(note_table, keys, present)
        added = sum(int(np.count_nonzero(shard.keys.notes)) for shard in shards)
        log.info(f"Indexing {added:,} notes.")
        list(runtime.map(RowWriter.add, RowWriter(corpus, stored, self.recipe, tables), shards))
        # A vector goes before its chart does, since a reader tells from the charts which vectors are outdated.
        update_vectors(tables, keys.charts, self.workspace.new_scratch(), runtime.map)
        notes_gone = np.setdiff1d(present.notes, keys.notes)
        tables.delete(PASSAGES, notes_gone)
        tables.delete(CHARTS, np.setdiff1d(present.charts, keys.charts))
        for name in (PASSAGES, CHARTS, VECTORS):
            tables.index(name, self.header.language)

        facts = {
            "index": asdict(self.header),
            "kept_columns": corpus.kept_columns,
            "categories": _categories(self.settings, self.last),
            "passages": tables.open(PASSAGES).count_rows(),
            "notes_added": added,
            "notes_removed": len(notes_gone),
        }
        return self.workspace.publish("index", self.settings, staged.counts | encoding | facts)

    def add_missing_vectors(self, runtime: Runtime) -> None:
        """For an index that `covers` the corpus. One of an earlier release has charts, but no vectors of them."""
        update_vectors(self.tables, self.tables.keys(CHARTS), self.workspace.new_scratch(), runtime.map)

    def build_in_scratch(
        self, staged: StagedCorpus, note_table: NoteTable, runtime: Runtime
    ) -> tuple[IndexTables, Summary]:
        """Publish the corpus, and make chart vectors for this run alone. It also returns the encoding's figures."""
        stored, encoding = self._encode(staged.draft, runtime)
        corpus = staged.publish()
        tables = IndexTables(self.workspace.new_scratch())
        tables.start_anew(self.header, self.recipe.width)
        keys = Keys.of(corpus, note_table)
        shards = shards_to_add(note_table, keys, keys._replace(charts=keys.charts[:0]))  # no passages
        list(runtime.map(RowWriter.add, RowWriter(corpus, stored, self.recipe, tables), shards))
        update_vectors(tables, keys.charts, self.workspace.new_scratch(), runtime.map)
        return tables, encoding

    def _encode(self, corpus: Corpus, runtime: Runtime) -> tuple[StoredCorpus, Summary]:
        job = EncodingJob.prepare(
            corpus, self.recipe, self.settings, self.workspace, "segments", True, runtime
        )
        return job.run(corpus)


def _with_model_of(embedded: Summary, settings: IndexSettings) -> IndexSettings:
    """A first index takes the model and the passages of `embed --passages`, unless it is given others."""
    used = embedded["settings"]
    passages = embedded["passage_encoding"]
    is_same_model = settings.model_for("native", passages["model"]) in (passages["model"], used["model"])
    is_same_language = settings.language == used["language"] or "language" not in settings.model_fields_set
    if used["encoder"] != "native" or not is_same_model or not is_same_language:
        return settings
    return _filled_in(
        settings,
        model=passages["model"],
        window=passages["recipe"]["window"],
        prompt=used["prompt"],
        language=used["language"],
    )


def _with_precision_of(embedded: Summary, settings: IndexSettings, recipe: Recipe) -> IndexSettings:
    """The precision of `embed --passages`, but only if that has stored the very passages that the index needs."""
    passages = embedded["passage_encoding"]
    if fingerprint(recipe.describe(passages["precision"])) != fingerprint(passages["recipe"]):
        return settings
    used = embedded["settings"]
    return _filled_in(settings, precision=used["precision"], least_cosine=used["least_cosine"])


def _filled_in(settings: IndexSettings, **usual: object) -> IndexSettings:
    unset = usual.keys() - settings.model_fields_set
    return settings.model_copy(update={name: usual[name] for name in unset})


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
