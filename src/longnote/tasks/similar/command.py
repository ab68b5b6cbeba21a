"""`longnote similar`: the nearest patients, and charts that may be one person."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.staging import stage_corpus
from longnote.engine.encoding.job import EncodingJob
from longnote.engine.matching import NoteReader
from longnote.engine.on_demand import Runtime
from longnote.errors import InputError, list_labels
from longnote.io.outputs import Summary
from longnote.io.workspace import writing
from longnote.matcher.matcher import Matcher
from longnote.matcher.model import FiledNotes, MatcherModel, TooFewChartsError
from longnote.matcher.note_table import NoteTable
from longnote.matcher.notes import Notes
from longnote.matcher.semantic import Basis
from longnote.matcher.settings import MatcherParameters
from longnote.reports.tables import to_csv
from longnote.sharding import ShardMap
from longnote.tasks.similar.duplicates import duplicate_charts
from longnote.tasks.similar.neighbours import TOPICS, PatientSpace
from longnote.tasks.similar.settings import SimilarSettings

log = logging.getLogger(__name__)


def similar(settings: SimilarSettings) -> Summary:
    """Find the patients nearest to one patient, a text or every patient."""
    with writing(settings.out, "similar") as workspace:
        matcher, output = Matcher.from_settings(settings), workspace.output("similar")
        staged = stage_corpus(settings, workspace)
        note_table = NoteTable.of(staged.draft, matcher.peer_columns)
        if note_table.notes.empty:
            raise InputError("Every note is flagged as entered in error, so there are no charts to compare.")
        if settings.patient is not None and settings.patient not in note_table.patient_ids:
            raise InputError(
                f"No note is of the patient {list_labels([settings.patient])}. Give --patient an id as the table "
                "writes it, with any leading zeros."
            )
        with Runtime(settings.cpus) as runtime:
            job = EncodingJob.prepare(
                staged.draft, matcher.recipe, settings, workspace, try_bf16=True, runtime=runtime
            )
            stored, encoding = job.run(staged.draft)
            every = np.arange(len(note_table.notes))
            filing = NoteReader(staged.draft, stored).read_in_shards(note_table, every, runtime.map)
            neighbours = _neighbours(settings, matcher, note_table, filing, runtime.map)
            pairs = (
                _duplicates(matcher, note_table, filing, runtime.map)
                if settings.all and settings.duplicates
                else None
            )
        (output.draft / "neighbours.parquet").write_table(neighbours)
        if pairs is not None:
            (output.draft / "duplicates.csv").write_bytes(to_csv(pairs).encode())
        staged.publish()
        facts = {
            **encoding,
            "nearest": None if settings.all else neighbours.drop_columns("patient_id").to_pylist(),
            "duplicate_pairs": None if pairs is None else len(pairs),
        }
        summary = workspace.publish("similar", settings, staged.counts | facts)
    log.info("The neighbours are in %s.", output.folder / "neighbours.parquet")
    return summary


def _neighbours(
    settings: SimilarSettings,
    matcher: Matcher,
    note_table: NoteTable,
    filing: FiledNotes,
    shard_map: ShardMap,
) -> pa.Table:
    # An index pays only for many queries.
    search = "exact" if settings.search == "auto" and not settings.all else settings.search
    space = PatientSpace.of(filing, Basis.fit(filing.notes[filing.sample()], TOPICS), search)
    if settings.text is not None:
        return space.around_text(
            note_table,
            Notes.read([settings.text], matcher.encoder.encode([settings.text])),
            settings.neighbours,
        )
    charts = np.flatnonzero(settings.all | (note_table.patient_ids == settings.patient))
    return space.around_patients(note_table, charts, settings.neighbours, shard_map)


def _duplicates(
    matcher: Matcher,
    note_table: NoteTable,
    filing: FiledNotes,
    shard_map: ShardMap,
) -> pd.DataFrame:
    notes = np.arange(len(filing.notes))
    try:
        model, scored = matcher.compare(filing, notes, shard_map)
    except TooFewChartsError:
        log.warning(
            "Too few patients have several notes to learn from, so only copies mark charts as one person."
        )
        indifferent = replace(matcher, model=MatcherModel.indifferent(filing, MatcherParameters()))
        model, scored = indifferent.compare(filing, notes, shard_map)
    return duplicate_charts(note_table, scored, model)


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    if summary["nearest"] is not None:
        rows = [
            f"{row['rank']:>4}  {row['score']:>6.3f}  {row['neighbour_id']}" for row in summary["nearest"]
        ]
        return "\n".join(["Rank   Score  Patient", *rows])
    pairs = summary["duplicate_pairs"]
    return "" if pairs is None else f"Pairs of charts that may be one person: {pairs:,}, in duplicates.csv."
