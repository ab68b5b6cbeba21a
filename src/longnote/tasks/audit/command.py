"""`longnote audit`: from a notes table to a queue of notes that may be misfiled."""

import logging
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from longnote.corpus.names import key_of
from longnote.corpus.parts import Corpus
from longnote.corpus.selection import ids_in_categories, is_selection, stage_selection
from longnote.corpus.staging import StagedCorpus, stage_corpus
from longnote.engine.encoding.job import EncodingJob
from longnote.engine.matching.checking import Checked, CorpusCheck
from longnote.engine.matching.reading import NoteReader
from longnote.engine.on_demand import Runtime
from longnote.errors import InputError
from longnote.io.database import open_database
from longnote.io.outputs import Summary
from longnote.io.workspace import Workspace, writing
from longnote.matcher.decisions import (
    DISMISSED,
    KEY,
    REVIEW,
    SCORES_FILE,
    add_decisions,
    decisions_in,
    read_decisions,
    write_decisions,
)
from longnote.matcher.inputs.note_table import NoteTable
from longnote.matcher.journal import Journal
from longnote.matcher.matcher import Matcher
from longnote.matcher.model import check_enough
from longnote.matcher.registration.check import RegistrationCheck
from longnote.matcher.saving import save_matcher
from longnote.matcher.score_table import new_notes, score_table, still_valid
from longnote.matcher.scoring.note_scores import NoteScores
from longnote.schema import Indices
from longnote.tasks.audit.alerts import ALERTS_FILE, Queue
from longnote.tasks.audit.estimates import Estimator
from longnote.tasks.audit.excerpts import excerpts
from longnote.tasks.audit.history import History
from longnote.tasks.audit.reading import read_alerts
from longnote.tasks.audit.report import findings, write_list
from longnote.tasks.audit.review import alert_rows, review_list, similarities
from longnote.tasks.audit.settings import AuditSettings

log = logging.getLogger(__name__)


def audit(settings: AuditSettings) -> Summary:
    """Score how likely each note is to be misfiled, and add the worst to the queue of alerts."""
    with writing(settings.out, "audit") as workspace:
        output = workspace.output("audit")
        history = History(output.folder)
        settings = history.inherited_by(settings, workspace.scratch)
        matcher = _matcher(settings)
        earlier = history.table(SCORES_FILE)
        staged = _stage(settings, workspace, matcher, earlier)
        corpus = staged.draft
        note_table = NoteTable.of(corpus, matcher.peer_columns)
        journal = Journal.read(workspace.root)
        decisions = _decisions(settings, workspace, journal, pd.concat([earlier, note_table.notes[KEY]])[KEY])
        queue = Queue.open(history, decisions, note_table, settings)
        earlier = None if earlier is None else still_valid(note_table, earlier)
        wanted = _notes_to_check(settings, staged, note_table, queue, earlier)
        if matcher.model is None:
            check_enough(np.sum(note_table.notes.groupby("owner")["text_hash"].nunique() > 1))

        with Runtime(settings.cpus) as runtime:
            check = RegistrationCheck.run(
                settings, workspace.scratch, corpus, note_table, wanted, earlier, runtime.map
            )
            checked, encoding = _check(
                settings, workspace, runtime, matcher, corpus, note_table, wanted, check
            )
            model = checked.model
            scored = checked.scored.explained_away(note_table.owner, model.mate_log_odds)
            if check is not None:
                note_table, scored = check.applied(note_table, scored)
            found = queue.alerts_among(scored)
            readings = read_alerts(corpus, note_table, model, found, runtime.map)
        alerts = queue.updated(wanted, alert_rows(note_table, found, readings, check), history.next_run)
        table, kept = review_list(queue.listed(alerts), note_table, corpus, settings.misfile_rate)
        if settings.excerpts:
            table = table.join(excerpts(note_table, corpus, table, model))

        summary = {
            **staged.counts,
            "model": matcher.recipe.checkpoint.name,
            "model_revision": matcher.recipe.checkpoint.revision,
            "signatures": history.summary.get("signatures"),
            **encoding,
            "run": history.next_run,
            "peer_columns": list(matcher.peer_columns),
            "distrusted_traits": check.distrusted_traits() if check else [],
            **_figures(queue, alerts, table, replace(checked, scored=scored), history.next_run),
        }
        scores = score_table(note_table, scored, settings.misfile_rate, history.next_run, earlier, check)
        (output.draft / SCORES_FILE).write_table(scores)
        (output.draft / ALERTS_FILE).write_table(pa.Table.from_pandas(alerts, preserve_index=False))
        write_decisions(decisions, output.draft)
        write_list(table, kept, summary, settings, similarities(model.typical), output.draft)
        save_matcher(model, matcher.describe(), output.draft / "model")
        history.keep_lists(output.draft)
        # Last, so that a refusal or a crash leaves the corpus and its audit as they were.
        staged.publish()
        summary = workspace.publish("audit", settings, summary)
        journal.delete()
        history.delete_signatures(workspace.store(settings.store), keeping=summary["signatures"])
    log.info("The list is %s, and the report %s.", output.folder / REVIEW, output.folder / "report.html")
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


def _notes_to_check(
    settings: AuditSettings,
    staged: StagedCorpus,
    note_table: NoteTable,
    queue: Queue,
    earlier: pd.DataFrame | None,
) -> Indices:
    """Their numbers. All other notes keep their scores and their alerts."""
    if is_selection(settings):
        return new_notes(note_table, ids_in_categories(staged.draft, settings.category), earlier)
    if settings.append and settings.fitted:
        new = new_notes(note_table, staged.arrived, earlier)
        return np.union1d(new, queue.to_check_again(note_table, new, earlier))
    return np.arange(len(note_table.notes))


def _decisions(
    settings: AuditSettings, workspace: Workspace, journal: Journal, filed: pd.DataFrame
) -> pd.DataFrame:
    with open_database(workspace.scratch, settings.memory_gb) as database:
        decisions = journal.applied_to(decisions_in(database, workspace.output("audit").folder, settings))
        if settings.decisions is None:
            return decisions
        return add_decisions(decisions, read_decisions(database, settings.decisions, settings), filed)


def _check(
    settings: AuditSettings,
    workspace: Workspace,
    runtime: Runtime,
    matcher: Matcher,
    corpus: Corpus,
    note_table: NoteTable,
    wanted: Indices,
    registration: RegistrationCheck | None,
) -> tuple[Checked, Summary]:
    if matcher.model is not None and not len(wanted):
        return Checked(matcher.model, NoteScores.none()), {"notes_encoded": 0}
    job = EncodingJob.prepare(corpus, matcher.recipe, settings, workspace, try_bf16=True, runtime=runtime)
    stored, encoding = job.run(corpus)
    started = time.perf_counter()
    reader = NoteReader(corpus, stored, matcher.tokeniser)
    check = CorpusCheck(reader, note_table, job.store, settings.search, runtime.map)
    suspected = registration.log_ratio if registration else np.zeros(len(wanted))
    if matcher.model is None:
        checked = check.fit_and_check(wanted, suspected)
    else:
        checked = check.check(matcher.model, wanted, suspected)
    encoding["seconds"]["match"] = time.perf_counter() - started
    return checked, encoding | {"signatures": checked.signatures}


def _figures(queue: Queue, alerts: pd.DataFrame, listed: pd.DataFrame, checked: Checked, run: int) -> Summary:
    """The counts and estimates. The estimates are for the notes that this run checked."""
    scored, dismissed = checked.scored, int(alerts.index.isin(queue.decided(DISMISSED)).sum())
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
