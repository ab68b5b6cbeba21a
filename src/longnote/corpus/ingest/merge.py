"""Hold the incoming rows against the folder's corpus: what they add, change and remove, and what is refused.

Two rows are the same note if any two of their id, patient and text agree. The tables here hold no text.

- `arrivals` has a row for each of `incoming`.
- `held` has the corpus's notes, and the ids that were deleted from it, which are those with a `reason`.
"""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from longnote.corpus.ingest.history import load_history
from longnote.corpus.parts import Corpus
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, column, identifier, literal, scalar
from longnote.schema import NOTES

_NOTES_IN_A_MESSAGE = 100

# Such a row says that its note is to go. A row that is skipped for any other reason deletes nothing.
_DELETING = ", ".join(
    map(literal, ["a deletion", "entered in error", "a cancelled report", "the text of a DocumentReference"])
)

_MACROS = """
-- A version is a count or a time in seconds, and one of each cannot be compared. A deletion may have infinity.
CREATE MACRO is_older(this, other) AS coalesce(this < other AND (isinf(other) OR (this < 1e8) = (other < 1e8)), false);
CREATE MACRO moved_from(earlier_ids, old_id, new_id) AS
    list_sort([id FOR id IN list_distinct(list_append(earlier_ids, old_id)) IF id <> new_id]);
"""

_ARRIVALS = f"""
CREATE TABLE arrivals AS
SELECT note_id AS given_id, note_id, patient_id, text_hash, category, resource, reason,
    if(resource IS NULL, version, nullif(version, 0)) AS version,  -- FHIR gives 0 where it has none
    is_erased(note_id, patient_id, text_hash) AS of_erased,
    is_erased(NULL, patient_id, NULL) AS names_erased,
    coalesce(reason IN ({_DELETING}), false) AS is_deletion,
    coalesce(is_error AND reason = 'no text', false) AS is_retraction
FROM incoming
"""

_HELD = f"""
CREATE TABLE held AS
SELECT earlier_keys.* EXCLUDE (bucket, position), resource, version, earlier_patient_ids, reason
FROM earlier_keys LEFT JOIN (FROM earlier_history WHERE reason IS NULL) USING (note_id)
UNION ALL BY NAME
FROM earlier_history ANTI JOIN earlier_keys USING (note_id) WHERE reason IN ({_DELETING})
"""

# The first resource to have an id keeps it plain, and one of another type is known as TYPE/ID. A note from a
# table, or from a corpus without a history, has no type, so its content must tell.
_TYPED_IDS = """
UPDATE arrivals SET note_id = found.note_id FROM (
    SELECT given_id, CASE
        WHEN typed.note_id IS NOT NULL THEN typed_id
        WHEN plain.resource = new.resource THEN plain_id
        WHEN plain.resource <> new.resource THEN typed_id
        WHEN plain.text_hash IS NULL OR new.reason = 'a deletion' OR new.text_hash = plain.text_hash THEN given_id
        WHEN new.patient_id = plain.patient_id AND new.category IS NOT DISTINCT FROM plain.category THEN given_id
        ELSE typed_id END AS note_id
    FROM (SELECT *, regexp_replace(given_id, '^.*/', '') AS plain_id, resource || '/' || plain_id AS typed_id
          FROM arrivals WHERE resource IS NOT NULL) AS new
    LEFT JOIN held AS typed ON typed.note_id = typed_id
    LEFT JOIN held AS plain ON plain.note_id = plain_id
) AS found WHERE found.given_id = arrivals.given_id
"""

# What each row does to the note of its id. An erased patient's row shows that a note of its id and text is
# theirs, unless that note has been moved out of an erased chart.
_EFFECTS = """
CREATE TABLE effects AS
SELECT new.*, old.text_hash IS NOT NULL AS is_held, old.resource AS old_resource, old.version AS old_version,
    moved_from(old.earlier_patient_ids, if(old.reason IS NULL, old.patient_id, NULL), new.patient_id) AS moves,
    CASE
        WHEN names_erased AND new.text_hash = old.text_hash AND NOT is_older(new.version, old.version)
            AND NOT list_contains(coalesce(old.earlier_patient_ids, []), '') THEN 'misfiled'
        WHEN of_erased THEN 'left out'
        WHEN is_retraction AND new.patient_id = old.patient_id AND NOT is_older(new.version, old.version) THEN 'deleted'
        WHEN new.reason IS NOT NULL AND NOT is_deletion THEN 'skipped'
        WHEN new.patient_id <> old.patient_id AND new.text_hash <> old.text_hash THEN 'taken'
        WHEN is_older(new.version, old.version) THEN 'outdated'
        WHEN is_deletion THEN 'deleted'
        WHEN old.reason IS NOT NULL AND new.version = old.version THEN 'outdated'
        WHEN old.text_hash IS NULL THEN 'added'
        WHEN new.text_hash <> old.text_hash THEN 'edited'
        WHEN new.patient_id <> old.patient_id THEN 'moved'
        ELSE 'unchanged' END AS effect
FROM arrivals AS new LEFT JOIN held AS old USING (note_id)
"""

# A deletion without a version of its own takes that of its note, so that a later one can bring the note back.
_APPENDED = f"""
CREATE VIEW accepted AS FROM effects WHERE effect IN ('added', 'edited', 'moved', 'unchanged');
CREATE VIEW replaced AS SELECT note_id FROM effects WHERE effect NOT IN ('left out', 'skipped', 'outdated');
CREATE VIEW history AS
SELECT note_id, patient_id, reason, if(reason IS NULL, moves, NULL) AS earlier_patient_ids,
    coalesce(resource, old_resource) AS resource,
    coalesce(nullif(version, 'inf'), old_version, version) AS version
FROM effects WHERE NOT of_erased AND effect <> 'outdated'
UNION ALL BY NAME
FROM earlier_history ANTI JOIN replaced USING (note_id)
WHERE reason IS NULL OR reason IN ({_DELETING}) OR note_id NOT IN (SELECT note_id FROM effects WHERE effect = 'skipped')
"""

# Each of the corpus's notes has at most one successor. Content counts before ids, since an export may number
# its rows anew, and a row that is another note under a new id is no edit of this one.
_SUCCESSORS = """
CREATE VIEW accepted AS FROM arrivals WHERE reason IS NULL AND NOT of_erased;
CREATE VIEW old_notes AS FROM held WHERE reason IS NULL;
CREATE TABLE successors AS
    SELECT note_id AS old_id, note_id AS new_id, 'unchanged' AS effect
    FROM old_notes JOIN accepted USING (note_id, patient_id, text_hash);
CREATE VIEW old_left AS FROM old_notes ANTI JOIN successors ON note_id = old_id;
CREATE VIEW new_left AS FROM accepted ANTI JOIN successors ON note_id = new_id;
INSERT INTO successors
    SELECT old.note_id, new.note_id, 'renumbered'
    FROM (SELECT *, row_number() OVER (PARTITION BY patient_id, text_hash ORDER BY note_id) AS copy
        FROM old_left) AS old
    JOIN (SELECT *, row_number() OVER (PARTITION BY patient_id, text_hash ORDER BY note_id) AS copy
        FROM new_left) AS new
    USING (patient_id, text_hash, copy);
INSERT INTO successors
    SELECT note_id, note_id, effect FROM old_left JOIN effects USING (note_id)
    WHERE effect = 'deleted' OR effect IN ('edited', 'moved') AND note_id IN (SELECT note_id FROM new_left);
CREATE VIEW history AS
SELECT new.note_id, new.patient_id, new.resource, new.version, new.reason,
    if(new.reason IS NULL, moved_from(old.earlier_patient_ids, old.patient_id, new.patient_id), NULL)
        AS earlier_patient_ids
FROM arrivals AS new LEFT JOIN successors ON new.note_id = new_id LEFT JOIN old_notes AS old ON old.note_id = old_id
WHERE NOT of_erased
"""

_ALONE = """
CREATE VIEW accepted AS FROM arrivals WHERE reason IS NULL AND NOT of_erased;
CREATE VIEW history AS SELECT *, NULL::VARCHAR[] AS earlier_patient_ids FROM arrivals WHERE NOT of_erased
"""


@dataclass(frozen=True)
class Changes:
    """What the incoming rows do to the corpus, under the names that its summary gives them."""

    notes_edited: int = 0
    notes_moved: int = 0
    notes_renumbered: int = 0
    notes_deleted: int = 0  # as a row asked
    notes_dropped: int = 0  # as the rows lack them
    rows_outdated: int = 0
    rows_of_erased_patients: int = 0


def take_rows(database: Database, kept: Sequence[str]) -> Changes:
    """Create the views `notes` and `history` from `incoming` alone."""
    database.execute(_ARRIVALS)
    database.execute(_ALONE)
    database.execute(f"CREATE VIEW notes AS {_accepted_notes(kept)}")
    return Changes(rows_of_erased_patients=_rows_of_erased(database))


def append_rows(database: Database, kept: Sequence[str], earlier: Corpus) -> Changes:
    """Create the views `notes` and `history` from the corpus and `incoming`."""
    _compare(database, earlier, keep_ids=True)
    _refuse_taken_ids(database)
    database.execute(_APPENDED)
    database.from_arrow(earlier.scan_whole()).create("earlier_notes")
    database.execute(f"""
        CREATE VIEW notes AS {_accepted_notes(kept)} UNION ALL BY NAME
        SELECT * EXCLUDE (bucket, position) FROM earlier_notes ANTI JOIN replaced USING (note_id)
    """)
    counts = _count_effects(database, "effects WHERE is_held OR effect = 'outdated'")
    return _changes(database, counts)


def succeed_corpus(database: Database, kept: Sequence[str], earlier: Corpus, may_drop: bool) -> Changes:
    """Create the views `notes` and `history` from an `incoming` that is to take the corpus's place."""
    _compare(database, earlier, keep_ids=not may_drop)
    database.execute(_SUCCESSORS)
    database.execute(f"CREATE VIEW notes AS {_accepted_notes(kept)}")
    counts = _count_effects(database, "successors")
    counts["dropped"] = scalar(database, "SELECT count(*) FROM old_left")
    return _changes(database, counts)


def refuse_dropping(database: Database, source: str) -> None:
    """After `succeed_corpus`, refuse rows that lack some of the corpus's notes."""
    count = scalar(database, "SELECT count(*) FROM old_left")
    total = scalar(database, "SELECT count(*) FROM old_notes")
    examples = list_labels(column(database, "SELECT note_id FROM old_left ORDER BY ALL LIMIT 3"))
    query = "SELECT DISTINCT coalesce(effects.reason, effect) FROM old_left JOIN effects USING (note_id)"
    why = column(database, query)
    causes = {
        "taken": "Some of their ids now belong to other notes.",
        "outdated": "It has only older versions of some.",
        "category not selected": "--category leaves some out; without NOTES, it selects from the corpus.",
        "no text": "Some of its rows for them have no text.",
    }
    sentences = [
        f"{source} would drop {count:,} of the corpus's {total:,} notes, such as {examples}.",
        *(sentence for cause, sentence in causes.items() if cause in why),
        "Give --append to add to the corpus, --replace to replace it, or another --out.",
    ]
    raise InputError(" ".join(sentences))


def _compare(database: Database, earlier: Corpus, keep_ids: bool) -> None:
    """Create the tables `arrivals`, `held` and `effects`."""
    database.execute(_MACROS)
    database.execute(_ARRIVALS)
    load_history(database, earlier, "earlier_history")
    keys = earlier.scan(["note_id", "patient_id", "text_hash", "category"])
    database.from_arrow(keys).create("earlier_keys")
    database.execute(_HELD)
    if keep_ids and scalar(database, "SELECT count(resource) FROM arrivals"):
        database.execute(_TYPED_IDS)
        _refuse_unclear_deletions(database)
    database.execute(_EFFECTS)
    _refuse_misfiled(database)


def _accepted_notes(kept: Sequence[str]) -> str:
    others = ", ".join(f"incoming.{identifier(name)}" for name in [*NOTES.names[1:], *kept])
    return f"SELECT accepted.note_id, {others} FROM incoming JOIN accepted ON incoming.note_id = given_id"


def _refuse_taken_ids(database: Database) -> None:
    taken = "FROM effects WHERE effect = 'taken'"
    count = scalar(database, f"SELECT count(*) {taken}")
    if not count:
        return
    examples = list_labels(column(database, f"SELECT note_id {taken} ORDER BY ALL LIMIT 3"))
    raise InputError(
        f"{count:,} rows have the id of a note with another patient and another text, such as {examples}. "
        "If they are new notes, name a column of ids that are never reused with --note-id-column, or remove the "
        "id column. If they are corrections, give the whole export with --replace, or append the move before the edit."
    )


def _refuse_misfiled(database: Database) -> None:
    """Only `erase` reaches all that was made from a note, so it must be what removes an erased patient's."""
    query = """
        SELECT patient_id, list(note_id ORDER BY note_id) FROM effects WHERE effect = 'misfiled'
        GROUP BY ALL ORDER BY ALL LIMIT 1
    """
    for patient, notes in database.execute(query).fetchall():
        flags = [f"--patient={patient}", *(f"--note={note}" for note in notes[:_NOTES_IN_A_MESSAGE])]
        raise InputError(
            f"The rows move {len(notes):,} of the corpus's notes to a patient who was erased. First run erase with "
            f"{shlex.join(flags)}. If the patient's notes may be read again, run erase with --undo instead."
        )


def _refuse_unclear_deletions(database: Database) -> None:
    """Most notes are documents, so the deletion of a report must not take a note of unknown type."""
    query = """
        SELECT note_id FROM arrivals AS new JOIN held AS old USING (note_id)
        WHERE new.reason = 'a deletion' AND new.resource = 'DiagnosticReport' AND NOT contains(note_id, '/')
            AND old.resource IS NULL AND old.reason IS NULL
        ORDER BY ALL LIMIT 3
    """
    unclear = column(database, query)
    if unclear:
        raise InputError(
            f"DiagnosticReports such as {list_labels(unclear)} are deleted, but the corpus does not record whether "
            "its notes of those ids are reports. Give the whole export once with --replace, which records that."
        )


def _count_effects(database: Database, rows: str) -> dict[str, int]:
    return dict(database.execute(f"SELECT effect, count(*) FROM {rows} GROUP BY effect").fetchall())


def _rows_of_erased(database: Database) -> int:
    return scalar(database, "SELECT count(*) FROM arrivals WHERE of_erased")


def _changes(database: Database, counts: dict[str, int]) -> Changes:
    return Changes(
        notes_edited=counts.get("edited", 0),
        notes_moved=counts.get("moved", 0),
        notes_renumbered=counts.get("renumbered", 0),
        notes_deleted=counts.get("deleted", 0),
        notes_dropped=counts.get("dropped", 0),
        rows_outdated=counts.get("outdated", 0),
        rows_of_erased_patients=_rows_of_erased(database),
    )
