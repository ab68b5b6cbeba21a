"""`longnote similar`: the nearest patients, and charts that may be one person."""

import logging
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.staging import stage_corpus
from longnote.engine.encoding.job import EncodingJob
from longnote.engine.matching.checking import CorpusCheck
from longnote.engine.matching.matcher import Matcher
from longnote.engine.matching.reading import NoteReader
from longnote.engine.on_demand import Runtime
from longnote.errors import InputError, list_labels
from longnote.io.outputs import Summary
from longnote.io.store import Store
from longnote.io.workspace import writing
from longnote.matcher.inputs.filing import FiledNotes
from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.inputs.notes import Notes
from longnote.matcher.model import MatcherModel, TooFewChartsError
from longnote.matcher.settings import MatcherParameters
from longnote.reports.tables import to_csv
from longnote.sharding import ShardMap
from longnote.tasks.similar.duplicates import duplicate_charts
from longnote.tasks.similar.neighbours import PatientSpace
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
            reader = NoteReader(staged.draft, stored, matcher.tokeniser)
            sample = reader.read_in_shards(note_table, note_table.sample(), runtime.map)
            space = PatientSpace.write(reader, note_table, sample, workspace.new_scratch(), runtime.map)
            (file := output.draft / "neighbours.parquet").write_tables(
                _neighbours(settings, matcher, space, runtime.map)
            )
            pairs = None
            copies_only = False
            if settings.all and settings.duplicates:
                # Exact, since the notes of a second id fit their own chart well and would be no suspects.
                check = CorpusCheck(reader, note_table, Store(workspace.new_scratch()), "exact", runtime.map)
                pairs, copies_only = _duplicates(check, matcher.model, sample)
        if pairs is not None:
            (output.draft / "duplicates.csv").write_bytes(to_csv(pairs).encode())
        staged.publish()
        facts = {
            **encoding,
            "nearest": None if settings.all else file.read_table().drop_columns("patient_id").to_pylist(),
            "duplicate_pairs": None if pairs is None else len(pairs),
            "duplicates_by_copies_only": copies_only,
        }
        summary = workspace.publish("similar", settings, staged.counts | facts)
    log.info("The neighbours are in %s.", output.folder / "neighbours.parquet")
    return summary


def _neighbours(
    settings: SimilarSettings, matcher: Matcher, space: PatientSpace, shard_map: ShardMap
) -> Iterable[pa.Table]:
    if (text := settings.text) is not None:
        return [space.around_text(Notes.read([text], matcher.encoder.encode([text])), settings.neighbours)]
    if settings.patient is not None:
        return [space.around_patient(settings.patient, settings.neighbours)]
    return space.around_all(settings.neighbours, shard_map)


def _duplicates(
    check: CorpusCheck, model: MatcherModel | None, sample: FiledNotes
) -> tuple[pd.DataFrame, bool]:
    """The pairs, and whether they rest on copies alone, as too few charts have several notes to learn from."""
    every = np.arange(len(check.note_table.notes))
    suspected = np.full(len(every), np.finfo(float).tiny)  # so that a chart's only note is searched for too
    copies_only = False
    if model is not None:
        checked = check.check(model, every, suspected)
    else:
        try:
            checked = check.fit_and_check(every, suspected)
        except TooFewChartsError:
            copies_only = True
            checked = check.check(MatcherModel.indifferent(sample, MatcherParameters()), every, suspected)
    return duplicate_charts(check.note_table, checked.scored, checked.model), copies_only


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
