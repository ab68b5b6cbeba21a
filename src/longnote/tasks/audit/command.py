"""`longnote audit`: from a notes table to a queue of notes that may be misfiled."""

import logging
import time
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.names import key_of
from longnote.corpus.parts import Corpus
from longnote.corpus.selection import ids_in_categories, is_selection, stage_selection
from longnote.corpus.staging import StagedCorpus, stage_corpus
from longnote.engine.matching.checking import Checked, CorpusCheck
from longnote.engine.matching.duplicates import duplicates_in, write_duplicates
from longnote.engine.matching.matcher import Matcher
from longnote.engine.on_demand import Runtime
from longnote.errors import InputError
from longnote.io.database import open_database
from longnote.io.outputs import Summary
from longnote.io.workspace import Workspace, writing
from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.model import check_enough
from longnote.matcher.registration.check import RegistrationCheck
from longnote.matcher.saving import save_matcher
from longnote.matcher.score_table import new_notes, score_table, still_valid
from longnote.matcher.scoring.note_scores import NoteScores
from longnote.schema import Indices
from longnote.tasks.audit.alerts import Queue
from longnote.tasks.audit.context import read_alerts
from longnote.tasks.audit.decisions.intake import Intake
from longnote.tasks.audit.decisions.log import DISMISSED, DecisionLog
from longnote.tasks.audit.decisions.tables import (
    FILING,
    new_entries,
    on_known_notes,
    read_decisions,
    standing_table,
)
from longnote.tasks.audit.estimates import Estimator
from longnote.tasks.audit.excerpts import excerpts
from longnote.tasks.audit.files import ALERTS_FILE, DECISIONS_FILE, REVIEW_FILE, SCORES_FILE
from longnote.tasks.audit.history import History
from longnote.tasks.audit.report import findings, write_list
from longnote.tasks.audit.review import alert_rows, review_list, similarities
from longnote.tasks.audit.settings import AuditSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Run:
    """What one audit works on."""

    settings: AuditSettings
    workspace: Workspace
    history: History
    matcher: Matcher
    staged: StagedCorpus
    note_table: NoteTable
    earlier: pd.DataFrame | None  # the scores of the notes that are as the last audit saw them

    @property
    def corpus(self) -> Corpus:
        return self.staged.draft

    def queue(self, log: DecisionLog) -> Queue:
        return Queue.open(self.history, log, self.note_table, self.earlier, self.settings)


@dataclass(frozen=True)
class _Findings:
    """What it found in the notes that it checked."""

    checked: Checked
    registration: RegistrationCheck | None
    note_table: NoteTable  # with the patients who are only registered
    alerts: pd.DataFrame
    duplicates: pd.DataFrame | None  # pairs of charts that may be one person
    encoding: Summary


def audit(settings: AuditSettings) -> Summary:
    """Score how likely each note is to be misfiled, and add the worst to the queue of alerts."""
    with writing(settings.out, "audit") as workspace:
        output = workspace.output("audit")
        history = History(output.folder)
        settings = history.inherited_by(settings, workspace.scratch)
        matcher = _matcher(settings)
        scores = history.table(SCORES_FILE)
        staged = _stage(settings, workspace, matcher, scores)
        note_table = NoteTable.of(staged.draft, matcher.peer_columns)
        earlier = None if scores is None else still_valid(note_table, scores)
        run = _Run(settings, workspace, history, matcher, staged, note_table, earlier)

        queue = run.queue(_with_given_decisions(run, _take_in_decisions(run), scores))
        wanted = _notes_to_check(run, queue)
        found = _find_alerts(run, queue, wanted)
        summary = _write_results(run, wanted, found)

        history.keep_lists(output.draft)
        _take_in_decisions(run)  # all that the copy of review.csv holds
        # Last, so that a refusal or a crash leaves the corpus and its audit as they were.
        staged.publish()
        summary = workspace.publish("audit", settings, summary, editable=[REVIEW_FILE])
        _take_in_decisions(run)  # and what was saved in it until the moment it was replaced
        history.delete_signatures(workspace.store(settings.store), keeping=summary["signatures"])
    logger.info(
        "The list is %s, and the report %s.", output.folder / REVIEW_FILE, output.folder / "report.html"
    )
    return summary


def _matcher(settings: AuditSettings) -> Matcher:
    matcher, given = Matcher.from_settings(settings), tuple(sorted(settings.peer_column, key=key_of))
    if matcher.model is None:
        return replace(matcher, peer_columns=given)
    if given and list(map(key_of, given)) != list(map(key_of, matcher.peer_columns)):
        fitted = " ".join(f"with --peer-column {name}" for name in matcher.peer_columns) or "without peers"
        raise InputError(f"The matcher of --fitted was fitted {fitted}. Leave out --peer-column or --fitted.")
    return matcher


def _stage(
    settings: AuditSettings, workspace: Workspace, matcher: Matcher, earlier: pd.DataFrame | None
) -> StagedCorpus:
    keeping = settings.model_copy(update={"keep_column": (*settings.keep_column, *matcher.peer_columns)})
    if not is_selection(settings):
        return stage_corpus(keeping, workspace)
    return stage_selection(keeping, workspace, [] if earlier is None else earlier["note_id"])


def _take_in_decisions(run: _Run) -> DecisionLog:
    with open_database(run.workspace.scratch, run.settings.memory_gb) as database:
        return Intake(run.workspace.root, database, run.settings.date_format).save()


def _with_given_decisions(run: _Run, log: DecisionLog, scores: pd.DataFrame | None) -> DecisionLog:
    """Append those of --decisions. They are on the notes as the last audit listed them, or else as they are now."""
    settings = run.settings
    if settings.decisions is None:
        return log
    with open_database(run.workspace.scratch, settings.memory_gb) as database:
        given = read_decisions(database, settings.decisions, settings)
    rows = on_known_notes(given, pd.concat([scores, run.note_table.notes[FILING]]), log)
    return log.adding(new_entries(rows, log, "--decisions")).save()


def _notes_to_check(run: _Run, queue: Queue) -> Indices:
    """Their numbers. All other notes keep their scores and their alerts."""
    settings = run.settings
    if is_selection(settings):
        return new_notes(run.note_table, ids_in_categories(run.corpus, settings.category), run.earlier)
    if settings.append and settings.fitted:
        new = new_notes(run.note_table, run.staged.arrived, run.earlier)
        return np.union1d(new, queue.to_check_again(run.note_table, new, run.earlier))
    return np.arange(len(run.note_table.notes))


def _find_alerts(run: _Run, queue: Queue, wanted: Indices) -> _Findings:
    note_table = run.note_table
    if run.matcher.model is None:
        check_enough(np.sum(note_table.notes.groupby("owner")["text_hash"].nunique() > 1))
    with Runtime(run.settings.cpus) as runtime:
        registration = RegistrationCheck.run(
            run.settings, run.workspace.scratch, run.corpus, note_table, wanted, run.earlier, runtime.map
        )
        checked, encoding = _check(run, runtime, wanted, registration)
        scored = checked.scored.explained_away(note_table.owner, checked.model.mate_log_odds)
        if registration is not None:
            note_table, scored = registration.applied(note_table, scored)
        found = queue.alerts_among(scored)
        contexts = read_alerts(run.corpus, note_table, checked.model, found, runtime.map)
    alerts = alert_rows(note_table, found, contexts, registration)
    duplicates = duplicates_in(checked, run.note_table)
    return _Findings(replace(checked, scored=scored), registration, note_table, alerts, duplicates, encoding)


def _check(
    run: _Run, runtime: Runtime, wanted: Indices, registration: RegistrationCheck | None
) -> tuple[Checked, Summary]:
    matcher = run.matcher
    if matcher.model is not None and not len(wanted):
        return Checked(matcher.model, NoteScores.none()), {"notes_encoded": 0}
    reader, encoding = matcher.encoded(run.corpus, run.note_table, run.settings, run.workspace, runtime)
    started = time.perf_counter()
    store = run.workspace.store(run.settings.store)
    check = CorpusCheck(reader, run.note_table, store, run.settings.search, runtime.map)
    suspected = registration.log_ratio if registration else np.zeros(len(wanted))
    if matcher.model is None:
        checked = check.fit_and_check(wanted, suspected)
    else:
        checked = check.check(matcher.model, wanted, suspected)
    encoding["seconds"]["match"] = time.perf_counter() - started
    return checked, encoding | {"signatures": checked.signatures}


def _write_results(run: _Run, wanted: Indices, found: _Findings) -> Summary:
    """Write the draft, and return its summary."""
    settings = run.settings
    number = run.history.next_run
    model = found.checked.model
    log = _take_in_decisions(run)  # reviewers have gone on while the notes were checked
    queue = run.queue(log)
    alerts = queue.updated(wanted, found.alerts, number)
    listed, kept = review_list(
        queue.listed(alerts), found.note_table, run.corpus, settings.misfile_rate, number
    )
    if settings.excerpts:
        listed = listed.join(excerpts(found.note_table, run.corpus, listed, model))
    clashes = log.clashes(after=run.history.summary.get("last_log_file", ""))
    summary = {
        **run.staged.counts,
        "model": run.matcher.recipe.checkpoint.name,
        "model_revision": run.matcher.recipe.checkpoint.revision,
        "signatures": run.history.summary.get("signatures"),
        **found.encoding,
        "run": number,
        "peer_columns": list(run.matcher.peer_columns),
        "distrusted_traits": found.registration.distrusted_traits() if found.registration else [],
        "last_log_file": max(log.files, default=""),
        "decisions_clashed": [entry.note_id for entry in clashes],
        "duplicate_pairs": None if found.duplicates is None else len(found.duplicates),
        **_figures(queue, alerts, listed, found.checked, number),
    }
    scores = score_table(
        found.note_table, found.checked.scored, settings.misfile_rate, number, run.earlier, found.registration
    )
    draft = run.workspace.output("audit").draft
    (draft / SCORES_FILE).write_table(scores)
    (draft / ALERTS_FILE).write_table(pa.Table.from_pandas(alerts, preserve_index=False))
    (draft / DECISIONS_FILE).write_table(standing_table(log))
    if found.duplicates is not None:
        write_duplicates(found.duplicates, draft)
    write_list(listed, kept, summary, settings, similarities(model.typical), draft)
    save_matcher(model, run.matcher.describe(), draft / "model")
    return summary


def _figures(queue: Queue, alerts: pd.DataFrame, listed: pd.DataFrame, checked: Checked, run: int) -> Summary:
    """The counts and estimates. The estimates are for the notes that this run checked."""
    scored = checked.scored
    dismissed = int(alerts.index.isin(queue.decided(DISMISSED)).sum())
    ranked = scored.log_ratio[queue.ranked(scored)]
    estimator = Estimator(
        ranked, checked.model.swaps, queue.settings.misfile_rate, queue.cut, checked.share_searched
    )
    # An earlier alert stays listed however well it now fits. A new note that fitted as well would not be.
    reach = queue.settings.budget or int(np.sum(ranked >= queue.cut))
    count = min(int(listed.index.isin(scored.notes).sum()), reach, len(ranked))
    return {
        "notes_checked": int(np.sum(~np.isnan(scored.log_ratio))),
        "notes_not_checkable": int(np.sum(np.isnan(scored.log_ratio))),
        "share_searched": checked.share_searched,
        "alerts": len(listed),
        "alerts_new": int(np.sum(listed["first_run"] == run)),
        "alerts_waiting": len(alerts) - dismissed - len(listed),
        "alerts_dismissed": dismissed,
        "estimate": estimator.at(count),
        "estimates": estimator.at_usual_budgets(count),
    }


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    counts, estimates = findings(summary, summary["settings"]["misfile_rate"])
    return "\n".join([*counts, *estimates])
