"""`longnote audit`: from a notes table to a short list of notes that may be misfiled."""

import logging
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.parts import Corpus
from longnote.database import open_database
from longnote.models.matcher.matcher import Matcher, check_enough
from longnote.models.matcher.saving import save_matcher
from longnote.models.matcher.settings import Design
from longnote.models.matcher.verdicts import Verdicts
from longnote.outputs import Summary
from longnote.pipeline.encoding import EncodingJob
from longnote.pipeline.ingest import stage_corpus
from longnote.pipeline.matching.choice import Choice
from longnote.pipeline.matching.judging import judge_notes
from longnote.pipeline.matching.reading import read_notes
from longnote.pipeline.runtime import ray_runtime
from longnote.pipeline.settings import AuditSettings
from longnote.pipeline.workspace import Workspace, writing
from longnote.report.audit import audit_report
from longnote.report.tables import to_csv
from longnote.schema import Indices
from longnote.settings import PathLike
from longnote.storage import Location
from longnote.tasks.audit.decisions import DECISIONS, add_decisions, read_decisions
from longnote.tasks.audit.excerpts import excerpts
from longnote.tasks.audit.history import DECISIONS_FILE, REVIEW, SCORES_FILE, History
from longnote.tasks.audit.review import Review, similarities
from longnote.tasks.audit.scores import new_notes, score_table
from longnote.tasks.roster import Roster

log = logging.getLogger(__name__)


def audit(notes: PathLike | None = None, *, config: PathLike | None = None, **options: Any) -> Summary:
    """Score how likely each note is to be misfiled, and list the worst. Takes the settings of `AuditSettings`."""
    started = time.perf_counter()
    settings = AuditSettings.load(config, notes=notes, **options)
    with writing(settings.out, "audit") as workspace:
        choice, output = Choice.of(settings), workspace.output("audit")
        history, staged = History(output.folder), stage_corpus(settings, workspace)
        roster, earlier = Roster.of(staged.draft), history.table(SCORES_FILE)
        decisions = _decisions(settings, workspace, history, pd.concat([earlier, roster.notes]))
        if settings.append and settings.fitted:
            wanted = new_notes(roster, staged.arrived, earlier)
        else:
            wanted = np.arange(len(roster.notes))
        checked = _check(settings, workspace, choice, staged.draft, roster, wanted)
        matcher, verdicts = checked.matcher, checked.verdicts

        review = Review.of(roster, verdicts, matcher.swaps, decisions, settings)
        table = review.table
        if settings.excerpts:
            table = table.join(excerpts(roster, staged.draft, review.listed, matcher.rarity["words"]))
        summary = {
            **staged.counts,
            **{
                name: value
                for name, value in choice.describe().items()
                if name in ("model", "model_revision")
            },
            **checked.encoding,
            "run": history.next_run,
            "notes_checked": int(np.sum(~np.isnan(verdicts.against))),
            "notes_not_checkable": int(np.sum(np.isnan(verdicts.against))),
            "alerts": len(table),
            "alerts_dismissed": review.dismissed,
            "estimate": review.estimate,
            "estimates": review.estimates,
            "corpus_digest": staged.corpus_digest,
            "settings": settings.model_dump(mode="json"),
        }
        scores = score_table(roster, verdicts, settings.misfile_rate, history.next_run, earlier)
        (output.draft / SCORES_FILE).write_table(scores)
        (output.draft / DECISIONS_FILE).write_table(pa.Table.from_pandas(decisions, DECISIONS, False))
        _write_list(table, summary, matcher, output.draft)
        save_matcher(matcher, choice.describe(), output.draft / "model")
        history.keep_lists(output.draft)
        # Last, so that a refusal or a crash leaves the corpus and its audit as they were.
        staged.publish()
        seconds = summary.get("seconds", {}) | {"total": time.perf_counter() - started}
        summary = output.publish(summary | {"seconds": seconds})
    log.info("The list is %s, and the report %s.", output.folder / REVIEW, output.folder / "report.html")
    return summary


@dataclass(frozen=True)
class _Checked:
    matcher: Matcher
    verdicts: Verdicts
    encoding: Summary


def _check(
    settings: AuditSettings,
    workspace: Workspace,
    choice: Choice,
    corpus: Corpus,
    roster: Roster,
    wanted: Indices,
) -> _Checked:
    if choice.matcher is None:
        check_enough(np.sum(roster.notes.groupby("patient_id")["text_hash"].nunique() > 1))
    elif not len(wanted):
        return _Checked(choice.matcher, Verdicts.none(), {"notes_encoded": 0})
    with ray_runtime(settings.cpus):
        job = EncodingJob.prepare(corpus, choice.recipe, settings, workspace, try_bf16=True)
        notes, encoding = read_notes(job, corpus, roster)
        started = time.perf_counter()
        judged = judge_notes(roster.filing(notes), wanted, choice.matcher, Design(search=settings.search))
    encoding["seconds"]["match"] = time.perf_counter() - started
    return _Checked(*judged, encoding)


def _decisions(
    settings: AuditSettings, workspace: Workspace, history: History, filed: pd.DataFrame
) -> pd.DataFrame:
    given = None
    if settings.decisions is not None:
        with open_database(workspace.scratch, settings.memory_gb) as database:
            given = read_decisions(database, settings.decisions, settings.encoding)
    return add_decisions(history.table(DECISIONS_FILE), given, filed[["note_id", "patient_id"]])


def _write_list(table: pd.DataFrame, summary: Summary, matcher: Matcher, folder: Location) -> None:
    (folder / REVIEW).write_bytes(to_csv(table).encode())
    (folder / "report.html").write_bytes(audit_report(table, summary, similarities(matcher.typical)).encode())
