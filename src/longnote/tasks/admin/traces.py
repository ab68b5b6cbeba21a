"""Find where a folder knows a patient, and which notes under other patients are theirs."""

import pyarrow as pa

from longnote.corpus.erased import MisfiledNote
from longnote.corpus.erasure import Claim
from longnote.corpus.ingest.history import load_history
from longnote.corpus.parts import Corpus
from longnote.corpus.set_aside import load_set_aside
from longnote.io.database import Database, column, scalar
from longnote.tasks.admin.settings import EraseSettings

_KNOWN = """
SELECT owner FROM named WHERE owner IN (
    SELECT patient_id FROM filed
    UNION ALL SELECT patient_id FROM set_aside
    UNION ALL SELECT patient_id FROM history_before
    UNION ALL SELECT unnest([patient_id, right_patient_id]) FROM claims)
"""

_MISFILED = """
WITH confirmed AS (
    SELECT owner, note_id, patient_id, text_hash, charttime
    FROM claims JOIN named ON right_patient_id = owner LEFT JOIN filed USING (note_id, patient_id)
    WHERE is_misfiled AND patient_id <> owner
    UNION SELECT owner, note_id, patient_id, text_hash, charttime
    FROM filed SEMI JOIN named_notes USING (note_id) JOIN named ON patient_id <> owner
), own AS (
    SELECT owner, note_id, patient_id, text_hash, charttime FROM filed JOIN named ON patient_id = owner
    UNION ALL FROM confirmed WHERE text_hash IS NOT NULL
    -- One that was set aside and is now in another chart has been moved there.
    UNION ALL SELECT owner, note_id, patient_id, text_hash, charttime
        FROM set_aside JOIN named ON patient_id = owner ANTI JOIN filed USING (note_id, text_hash)
), others AS (
    FROM filed ANTI JOIN own USING (note_id, patient_id)
), copies AS (
    SELECT owner, note_id, unnest(earlier_patient_ids) AS patient_id, text_hash
    FROM own JOIN history_before USING (note_id, patient_id)
    -- A corpus without a history shows a move only by the claim that led to it.
    UNION SELECT owner, note_id, claims.patient_id, text_hash FROM own JOIN claims USING (note_id)
        WHERE is_misfiled AND coalesce(right_patient_id, owner) = owner
    UNION SELECT owner, note_id, aside.patient_id, aside.text_hash FROM own JOIN set_aside AS aside USING (note_id)
        WHERE aside.text_hash = own.text_hash OR aside.charttime = own.charttime
    -- A derived id changes with the patient, so this is a text that has left a chart and that nobody else has.
    UNION SELECT owner, aside.note_id, aside.patient_id, text_hash FROM own JOIN set_aside AS aside USING (text_hash)
        WHERE aside.patient_id IN (SELECT patient_id FROM others) AND text_hash NOT IN (SELECT text_hash FROM others)
)
SELECT owner, note_id, patient_id, text_hash, true FROM confirmed
UNION SELECT *, text_hash NOT IN (SELECT text_hash FROM others) FROM copies
    WHERE patient_id <> owner AND (note_id, patient_id) NOT IN (SELECT (note_id, patient_id) FROM others)
"""

_CLAIMS = pa.schema(zip(Claim._fields, [pa.string(), pa.string(), pa.string(), pa.bool_()], strict=True))


def load_traces(database: Database, corpus: Corpus, claims: list[Claim], settings: EraseSettings) -> None:
    """Create the tables that this module's queries read. They hold no note text."""
    database.from_arrow(corpus.scan(["note_id", "patient_id", "charttime", "text_hash"])).create("filed")
    load_history(database, corpus, "history_before")
    load_set_aside(database, corpus.folder.parent)
    database.from_arrow(pa.Table.from_pylist([claim._asdict() for claim in claims], _CLAIMS)).create("claims")
    database.from_arrow(pa.table({"owner": pa.array(settings.patient, pa.string())})).create("named")
    database.from_arrow(pa.table({"note_id": pa.array(settings.note, pa.string())})).create("named_notes")


def known_patients(database: Database) -> set[str]:
    """Those of the named patients whom the folder's tables name too."""
    return set(column(database, _KNOWN))


def known_notes(database: Database) -> set[str]:
    """Those of the named notes that the corpus has."""
    return set(column(database, "FROM named_notes SEMI JOIN filed USING (note_id)"))


def misfiled_notes(database: Database) -> list[MisfiledNote]:
    """The named patients' notes that were found in other charts, and their copies in charts that they have left."""
    return [MisfiledNote(*row) for row in database.execute(_MISFILED).fetchall()]


def count_misfiled(database: Database) -> int:
    """How many of the corpus's notes are erased although they lie under another patient."""
    others = "FROM filed ANTI JOIN named ON patient_id = owner"
    return scalar(database, f"SELECT count(*) {others} WHERE is_erased(note_id, patient_id, text_hash)")


def set_aside_to_erase(database: Database) -> dict[str, list[int]]:
    """The positions of the rows that go from each file that was set aside. Without a named patient, all go."""
    query = """
        SELECT file, list(position) FROM set_aside
        WHERE is_erased(note_id, patient_id, text_hash) OR NOT EXISTS (FROM named) GROUP BY file
    """
    return dict(database.execute(query).fetchall())
