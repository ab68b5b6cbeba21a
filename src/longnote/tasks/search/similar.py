"""`longnote similar`: the nearest patients by the index's chart vectors, and charts that may be one person."""

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from longnote.corpus.selection import is_selection
from longnote.corpus.staging import StagedCorpus, stage_corpus
from longnote.encoders.recipe import Recipe
from longnote.engine.matching.duplicates import DUPLICATES_FILE, check_for_duplicates, write_duplicates
from longnote.engine.on_demand import Runtime
from longnote.errors import InputError, list_labels
from longnote.io.outputs import Summary, read_summary
from longnote.io.workspace import Workspace, writing
from longnote.matcher.inputs.note_table import NoteTable
from longnote.schema import Indices
from longnote.sharding import ShardMap, row_batches
from longnote.tasks.search.freshness import indexed_categories
from longnote.tasks.search.header import Header
from longnote.tasks.search.indexing import IndexRun
from longnote.tasks.search.neighbours import NEIGHBOURS, ChartVectors, StoredVectors, nearest
from longnote.tasks.search.settings import IndexSettings, SimilarSettings
from longnote.tasks.search.tables import IndexTables
from longnote.tasks.search.vectors import CHARTS_A_SHARD, ChartSpace

if TYPE_CHECKING:
    from longnote.engine.matching.matcher import Matcher

log = logging.getLogger(__name__)

_OF_THE_MATCHER = {"unit", "overflow"}  # passages are always sliding windows


def similar(settings: SimilarSettings) -> Summary:
    """Find the patients nearest to one patient, a text or every patient."""
    with writing(settings.out, "similar") as workspace, Runtime(settings.cpus) as runtime:
        output = workspace.output("similar")
        run = IndexRun.prepare(_index_settings(settings, workspace), workspace)
        staged = stage_corpus(settings, workspace)
        note_table = NoteTable.of(staged.draft)
        _check_patients(settings, note_table)

        duplicates: Summary = {"duplicate_pairs": None, "duplicates_by_copies_only": False}
        if settings.all and settings.duplicates:
            duplicates |= _duplicates(settings, workspace, staged, run.recipe, runtime)
        tables, notes_encoded = _chart_vectors(run, staged, note_table, runtime)
        file = output.draft / "neighbours.parquet"
        file.write_tables(_neighbours(settings, run.header, tables, runtime.map))
        facts = {
            "model": run.header.model,
            "model_revision": run.recipe.checkpoint.revision,
            "notes_encoded": notes_encoded,
            "nearest": None if settings.all else file.read_table().drop_columns("patient_id").to_pylist(),
        }
        summary = workspace.publish("similar", settings, staged.counts | facts | duplicates)
    log.info("The neighbours are in %s.", output.folder / "neighbours.parquet")
    return summary


def _index_settings(settings: SimilarSettings, workspace: Workspace) -> IndexSettings:
    """Those that `index` has too. The question stays out, since the index's summary outlasts an erasure."""
    names = (settings.model_fields_set & IndexSettings.model_fields.keys()) - _OF_THE_MATCHER
    given = {name: getattr(settings, name) for name in names if getattr(settings, name) is not None}
    last = read_summary(workspace.output("index").folder)
    usual = {}
    if last is not None:  # another precision would encode every note again
        usual = {name: last["settings"][name] for name in ("precision", "least_cosine")}
    elif settings.fitted is not None:
        recipe = _matcher(settings).recipe
        usual = {"model": recipe.checkpoint.name, "language": recipe.language}
    return IndexSettings.model_construct(**usual | given)


def _matcher(settings: SimilarSettings) -> "Matcher":
    from longnote.engine.matching.matcher import Matcher  # imports torch, which takes seconds

    return Matcher.from_settings(settings)


def _check_patients(settings: SimilarSettings, note_table: NoteTable) -> None:
    if note_table.notes.empty:
        raise InputError("Every note is flagged as entered in error, so there are no charts to compare.")
    if settings.patient is not None and settings.patient not in note_table.patient_ids:
        raise InputError(
            f"No note is of the patient {list_labels([settings.patient])}. Give --patient an id as the table "
            "writes it, with any leading zeros."
        )


def _duplicates(
    settings: SimilarSettings, workspace: Workspace, staged: StagedCorpus, recipe: Recipe, runtime: Runtime
) -> Summary:
    """Write the audit's pairs. If it has none for these notes, its check is run here."""
    audit = workspace.output("audit").folder
    audited = read_summary(audit) or {}
    draft = workspace.output("similar").draft
    has_pairs = (
        audited.get("duplicate_pairs") is not None and audited["corpus_digest"] == staged.corpus_digest
    )
    if has_pairs and settings.fitted is None and not is_selection(settings):
        (audit / DUPLICATES_FILE).copy_to(draft / DUPLICATES_FILE)
        return {"duplicate_pairs": audited["duplicate_pairs"]}
    if settings.fitted is None and settings.model is None:
        settings = settings.model_copy(update={"model": recipe.checkpoint.name})
    pairs, copies_only = check_for_duplicates(staged.draft, _matcher(settings), settings, workspace, runtime)
    write_duplicates(pairs, draft)
    return {"duplicate_pairs": len(pairs), "duplicates_by_copies_only": copies_only}


def _chart_vectors(
    run: IndexRun, staged: StagedCorpus, note_table: NoteTable, runtime: Runtime
) -> tuple[IndexTables, int]:
    """Tables that hold a vector for each of these charts, and how many notes were encoded for them.

    They are the folder's index, unless that would have to change its notes or its model for one question.
    """
    workspace = run.workspace
    is_other_index = run.last is not None and (
        indexed_categories(run.last) or not run.header.fits(Header(**run.last["index"]))
    )
    if is_other_index or is_selection(run.settings):
        tables, encoding = run.build_in_scratch(staged, note_table, runtime)
        return tables, encoding["notes_encoded"]
    if run.covers(staged):
        staged.publish()
        run.add_missing_vectors(runtime)
        return run.tables, 0
    workspace.output("index").claim()
    summary = run.update(staged, note_table, runtime)
    workspace.records.finish("index")
    return run.tables, summary["notes_encoded"]


def _neighbours(
    settings: SimilarSettings, header: Header, tables: IndexTables, shard_map: ShardMap
) -> Iterable[pa.Table]:
    stored = StoredVectors(tables)
    if settings.all:
        numbers = stored.patient_numbers()
        shards = [numbers[rows] for rows in row_batches(len(numbers), CHARTS_A_SHARD)]
        return shard_map(_neighbours_of_shard, (stored, settings.neighbours), shards)
    if settings.patient is not None:
        query = stored.of_patients([settings.patient])
    else:
        assert settings.text is not None
        query = _as_chart(settings.text, header, tables)
    return [_as_table(nearest(query, stored, settings.neighbours))]


def _neighbours_of_shard(shared: tuple[StoredVectors, int], patient_numbers: Indices) -> pa.Table:
    stored, count = shared
    return _as_table(nearest(stored.of_numbers(patient_numbers), stored, count))


def _as_chart(text: str, header: Header, tables: IndexTables) -> ChartVectors:
    """The vector of a chart that holds this text alone."""
    encoder = header.encoder(prompt=header.prompt, window=header.window, stride=header.stride)
    return ChartVectors([None], ChartSpace.load(tables).vectors([text], encoder.encode([text])))


def _as_table(neighbours: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(neighbours, NEIGHBOURS, preserve_index=False).replace_schema_metadata()


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    if summary["nearest"] is not None:
        rows = [
            f"{row['rank']:>4}  {row['score']:>6.3f}  {row['neighbour_id']}" for row in summary["nearest"]
        ]
        return "\n".join(["Rank   Score  Patient", *rows])
    pairs = summary["duplicate_pairs"]
    if pairs is None:
        return ""
    if summary["duplicates_by_copies_only"]:
        return (
            f"Pairs of charts that hold copies of each other's notes: {pairs:,}, in duplicates.csv. "
            "Too few patients have several notes to learn other signs of one person."
        )
    return f"Pairs of charts that may be one person: {pairs:,}, in duplicates.csv."
