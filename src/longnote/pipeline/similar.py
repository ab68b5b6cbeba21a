"""`longnote similar`: the nearest patients, and charts that may be one person."""

import logging
import time
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.errors import InputError, list_labels
from longnote.models.matcher.matcher import Filing, Matcher, TooFewChartsError
from longnote.models.matcher.semantic import Basis
from longnote.models.matcher.settings import Design
from longnote.outputs import Summary
from longnote.pipeline.encoding import EncodingJob
from longnote.pipeline.ingest import stage_corpus
from longnote.pipeline.matching.choice import Choice
from longnote.pipeline.matching.judging import judge_notes
from longnote.pipeline.matching.reading import read_notes, read_text
from longnote.pipeline.matching.spread import on_ray
from longnote.pipeline.runtime import ray_runtime
from longnote.pipeline.settings import SimilarSettings
from longnote.pipeline.workspace import writing
from longnote.report.tables import to_csv
from longnote.settings import PathLike
from longnote.tasks.roster import Roster
from longnote.tasks.similarity.duplicates import duplicate_charts
from longnote.tasks.similarity.neighbours import TOPICS, PatientSpace

log = logging.getLogger(__name__)


def similar(notes: PathLike | None = None, *, config: PathLike | None = None, **options: Any) -> Summary:
    """Find the patients nearest to one patient, a text or every patient. Takes the settings of `SimilarSettings`."""
    started = time.perf_counter()
    settings = SimilarSettings.load(config, notes=notes, **options)
    with writing(settings.out, "similar") as workspace:
        choice, output = Choice.of(settings), workspace.output("similar")
        staged = stage_corpus(settings, workspace)
        roster = Roster.of(staged.draft)
        if roster.notes.empty:
            raise InputError("Every note is flagged as entered in error, so there are no charts to compare.")
        if settings.patient is not None and settings.patient not in roster.patient_ids:
            raise InputError(
                f"No note is of the patient {list_labels([settings.patient])}. Give --patient an id as the table "
                "writes it, with any leading zeros."
            )
        with ray_runtime(settings.cpus):
            job = EncodingJob.prepare(staged.draft, choice.recipe, settings, workspace, try_bf16=True)
            read, encoding = read_notes(job, staged.draft, roster)
            filing = roster.filing(read)
            neighbours = _neighbours(settings, job, roster, filing)
            pairs = (
                _duplicates(settings, choice, roster, filing)
                if settings.all and settings.duplicates
                else None
            )
        (output.draft / "neighbours.parquet").write_table(neighbours)
        if pairs is not None:
            (output.draft / "duplicates.csv").write_bytes(to_csv(pairs).encode())
        staged.publish()
        summary = output.publish(
            {
                **staged.counts,
                **encoding,
                "nearest": None if settings.all else neighbours.drop_columns("patient_id").to_pylist(),
                "duplicate_pairs": None if pairs is None else len(pairs),
                "corpus_digest": staged.corpus_digest,
                "settings": settings.model_dump(mode="json", exclude={"text"}),
                "seconds": encoding["seconds"] | {"total": time.perf_counter() - started},
            }
        )
    log.info("The neighbours are in %s.", output.folder / "neighbours.parquet")
    return summary


def _neighbours(settings: SimilarSettings, job: EncodingJob, roster: Roster, filing: Filing) -> pa.Table:
    # An index pays only for many queries.
    search = "exact" if settings.search == "auto" and not settings.all else settings.search
    space = PatientSpace.of(filing, Basis.fit(filing.notes[filing.sample()], TOPICS), search)
    if settings.text is not None:
        return space.around_text(roster, read_text(job, settings.text), settings.neighbours)
    charts = np.flatnonzero(settings.all | (roster.patient_ids == settings.patient))
    return space.around_patients(roster, charts, settings.neighbours, on_ray)


def _duplicates(settings: SimilarSettings, choice: Choice, roster: Roster, filing: Filing) -> pd.DataFrame:
    notes, design = np.arange(len(filing.notes)), Design(search=settings.search)
    try:
        matcher, verdicts = judge_notes(filing, notes, choice.matcher, design)
    except TooFewChartsError:
        log.warning(
            "Too few patients have several notes to learn from, so only copies mark charts as one person."
        )
        matcher, verdicts = judge_notes(filing, notes, Matcher.indifferent(filing, design), design)
    return duplicate_charts(roster, verdicts, matcher)
