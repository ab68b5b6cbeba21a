"""For `erase`: say whose notes the reviewers found where, and take erased patients out of the log."""

from dataclasses import replace

from longnote.corpus.erasure import Claim, Erasure
from longnote.corpus.parts import Corpus
from longnote.io.database import Database, open_database
from longnote.io.outputs import published_files
from longnote.io.workspace import Workspace
from longnote.tasks.audit.decisions.intake import Intake
from longnote.tasks.audit.decisions.log import CONFIRMED, DecisionLog, Entry, Key
from longnote.tasks.audit.decisions.tables import FILING, entry_table, standing_table
from longnote.tasks.audit.files import DECISIONS_FILE
from longnote.tasks.audit.history import History

_ERASED_NOTES = """
SELECT note_id, patient_id FROM entries LEFT JOIN filed USING (note_id, patient_id)
WHERE is_erased(note_id, patient_id, filed.text_hash) OR is_erased(note_id, patient_id, entries.text_hash)
"""


def claims(workspace: Workspace, database: Database) -> list[Claim]:
    """Every entry names its patients, but only a confirmation that still stands says whose the note is."""
    log = Intake(workspace.root, database).read()
    return [
        Claim(
            *entry.key, entry.right_patient_id, entry.decision == CONFIRMED and entry is log.latest(entry.key)
        )
        for entry in log
    ]


def forget(workspace: Workspace, erasure: Erasure) -> None:
    """Delete the results. Reviewers' decisions cannot be made again, so those about other patients stay."""
    with open_database(workspace.scratch) as database:
        log = Intake(workspace.root, database).save()
        erased_notes = _erased_notes(database, Corpus(workspace.output("ingest").folder), log, erasure)

    # The results go before the log changes, or it would take in again what they hold.
    output = workspace.output("audit")
    published = published_files(output.folder)
    if published:
        History(output.folder).keep_settings()
        output.withdraw(keeping=[DECISIONS_FILE])
    if DECISIONS_FILE in published:
        (output.folder / DECISIONS_FILE).delete()
    log = _without(log, _erased_patients(log, erasure), erased_notes)
    if DECISIONS_FILE in published:
        (output.folder / DECISIONS_FILE).write_table(standing_table(log))


def _erased_notes(database: Database, corpus: Corpus, log: DecisionLog, erasure: Erasure) -> set[Key]:
    erasure.erased.define_macro(database)
    database.from_arrow(entry_table(log)).create("entries")
    database.from_arrow(corpus.scan(FILING)).create("filed")
    return set(database.execute(_ERASED_NOTES).fetchall())


def _erased_patients(log: DecisionLog, erasure: Erasure) -> set[str]:
    """Without a named patient, all go whom the corpus lacks."""
    if erasure.patient_ids:
        return set(erasure.patient_ids)
    named = {patient for entry in log for patient in (entry.patient_id, entry.right_patient_id) if patient}
    return named.difference(erasure.remainder.patient_ids())


def _without(log: DecisionLog, patient_ids: set[str], notes: set[Key]) -> DecisionLog:
    # A comment on an erased patient may have been carried into later entries, which no longer name them.
    comments = {(entry.key, entry.comment) for entry in log if entry.right_patient_id in patient_ids}

    def edit(entry: Entry) -> Entry | None:
        if entry.patient_id in patient_ids or entry.key in notes:
            return None
        if entry.right_patient_id in patient_ids:
            return replace(entry, right_patient_id=None, comment=None)
        return replace(entry, comment=None) if (entry.key, entry.comment) in comments else entry

    return log.rewrite(edit)
