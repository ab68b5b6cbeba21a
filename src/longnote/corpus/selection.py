"""--category without NOTES, for a result that grows from run to run, such as the index or the audit's queue."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longnote.corpus.ingest.checks import check_categories
from longnote.corpus.ingest.writing import write_selection
from longnote.corpus.parts import Corpus
from longnote.corpus.settings import CorpusSettings
from longnote.corpus.staging import StagedCorpus, stage_corpus
from longnote.io.database import open_database
from longnote.io.workspace import Workspace


def is_selection(settings: CorpusSettings) -> bool:
    """Whether the run chooses among the corpus's notes. With NOTES, --category filters the files instead."""
    return settings.notes is None and bool(settings.category)


def ids_in_categories(corpus: Corpus, categories: Sequence[str]) -> pd.Series:
    """The ids of the notes that have one of these categories, whatever its case."""
    wanted = pc.utf8_lower(pa.array([name.strip() for name in categories], pa.string()))
    notes = corpus.scan(["note_id", "category"]).read_all()
    is_wanted = pc.is_in(pc.utf8_lower(notes["category"].fill_null("")), wanted)
    return notes["note_id"].filter(is_wanted).to_pandas()


def stage_selection(settings: CorpusSettings, workspace: Workspace, covered: Collection[str]) -> StagedCorpus:
    """The selected notes, and with them those that the earlier result `covered`, so that it loses none.

    If that leaves notes out, the `corpus_digest` is not the corpus's, and `status` calls the result stale.
    """
    whole = stage_corpus(settings.model_copy(update={"category": ()}), workspace)
    check_categories(whole.draft.categories(), settings)
    selected = ids_in_categories(whole.draft, settings.category)
    staying = pa.table({"id": pd.concat([selected, pd.Series(covered, dtype="str")])})
    every = whole.draft.scan(["note_id"]).read_all()["note_id"].to_pandas()
    if every.isin(staying["id"].to_pandas()).all():
        return whole
    folder = workspace.new_scratch()
    with open_database(workspace.scratch, settings.memory_gb) as database:
        database.from_arrow(staying).create("staying")
        found = write_selection(database, whole.draft, "note_id IN (FROM staying)", folder)
    return replace(whole, draft=Corpus(folder), summary=whole.summary | found, corpus_digest=found["digest"])
