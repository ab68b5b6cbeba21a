"""`longnote audit`: from a notes table to a short list of notes that may be misfiled."""

import logging
import time

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.parts import Corpus
from longnote.corpus.staging import stage_corpus
from longnote.engine.encoding.job import EncodingJob
from longnote.engine.matching import read_notes
from longnote.engine.on_demand import Runtime
from longnote.io.database import open_database
from longnote.io.outputs import Summary
from longnote.io.workspace import Workspace, writing
from longnote.matcher.matcher import Matcher
from longnote.matcher.model import MatcherModel, check_enough
from longnote.matcher.note_table import NoteTable
from longnote.matcher.saving import save_matcher
from longnote.matcher.score_table import new_notes, score_table
from longnote.matcher.scoring import NoteScores
from longnote.schema import Indices
from longnote.tasks.audit.decisions import DECISIONS, add_decisions, read_decisions
from longnote.tasks.audit.excerpts import excerpts
from longnote.tasks.audit.history import DECISIONS_FILE, REVIEW, SCORES_FILE, History
from longnote.tasks.audit.report import write_list
from longnote.tasks.audit.review import Review, similarities
from longnote.tasks.audit.settings import AuditSettings

log = logging.getLogger(__name__)


def audit(settings: AuditSettings) -> Summary:
    """Score how likely each note is to be misfiled, and list the worst."""
    with writing(settings.out, "audit") as workspace:
        matcher, output = Matcher.from_settings(settings), workspace.output("audit")
        history, staged = History(output.folder), stage_corpus(settings, workspace)
        note_table, earlier = NoteTable.of(staged.draft), history.table(SCORES_FILE)
        decisions = _decisions(settings, workspace, history, pd.concat([earlier, note_table.notes]))
        if settings.append and settings.fitted:
            wanted = new_notes(note_table, staged.arrived, earlier)
        else:
            wanted = np.arange(len(note_table.notes))
        model, scored, encoding = _check(settings, workspace, matcher, staged.draft, note_table, wanted)

        review = Review.of(note_table, scored, model.swaps, decisions, settings)
        table = review.table
        if settings.excerpts:
            table = table.join(excerpts(note_table, staged.draft, review.listed, model.frequencies["words"]))
        summary = {
            **staged.counts,
            "model": matcher.recipe.checkpoint.name,
            "model_revision": matcher.recipe.checkpoint.revision,
            **encoding,
            "run": history.next_run,
            "notes_checked": int(np.sum(~np.isnan(scored.log_ratio))),
            "notes_not_checkable": int(np.sum(np.isnan(scored.log_ratio))),
            "alerts": len(table),
            "alerts_dismissed": review.dismissed,
            "estimate": review.estimate,
            "estimates": review.estimates,
        }
        scores = score_table(note_table, scored, settings.misfile_rate, history.next_run, earlier)
        (output.draft / SCORES_FILE).write_table(scores)
        (output.draft / DECISIONS_FILE).write_table(pa.Table.from_pandas(decisions, DECISIONS, False))
        write_list(table, summary, settings, similarities(model.typical), output.draft)
        save_matcher(model, matcher.describe(), output.draft / "model")
        history.keep_lists(output.draft)
        # Last, so that a refusal or a crash leaves the corpus and its audit as they were.
        staged.publish()
        summary = workspace.publish("audit", settings, summary)
    log.info("The list is %s, and the report %s.", output.folder / REVIEW, output.folder / "report.html")
    return summary


def _check(
    settings: AuditSettings,
    workspace: Workspace,
    matcher: Matcher,
    corpus: Corpus,
    note_table: NoteTable,
    wanted: Indices,
) -> tuple[MatcherModel, NoteScores, Summary]:
    if matcher.model is None:
        check_enough(np.sum(note_table.notes.groupby("patient_id")["text_hash"].nunique() > 1))
    elif not len(wanted):
        return matcher.model, NoteScores.none(), {"notes_encoded": 0}
    with Runtime(settings.cpus) as runtime:
        job = EncodingJob.prepare(corpus, matcher.recipe, settings, workspace, try_bf16=True, runtime=runtime)
        notes, encoding = read_notes(job, corpus, note_table)
        started = time.perf_counter()
        compared = matcher.compare(note_table.filing(notes), wanted, settings.search, runtime.map)
    encoding["seconds"]["match"] = time.perf_counter() - started
    return *compared, encoding


def _decisions(
    settings: AuditSettings, workspace: Workspace, history: History, filed: pd.DataFrame
) -> pd.DataFrame:
    given = None
    if settings.decisions is not None:
        with open_database(workspace.scratch, settings.memory_gb) as database:
            given = read_decisions(database, settings.decisions, settings)
    return add_decisions(history.table(DECISIONS_FILE), given, filed[["note_id", "patient_id"]])


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    estimate, rate = summary["estimate"], summary["settings"]["misfile_rate"]
    sentences = [f"Checked {summary['notes_checked']:,} notes; {summary['alerts']:,} to review."]
    if count := summary["notes_not_checkable"]:
        sentences.append(
            f"{count:,} could not be checked, as their chart holds no other note, or only copies."
        )
    if count := summary["alerts_dismissed"]:
        sentences.append(f"{count:,} dismissed alerts are left out.")
    if estimate["precision"] is not None:
        sentences.append(
            f"Estimated recall {estimate['recall']:.0%}; precision {estimate['precision']:.0%} "
            f"if {rate * 100:g}% of the notes are misfiled."
        )
    return "\n".join(sentences)
