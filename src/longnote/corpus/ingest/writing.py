"""From the user's files, and the corpus that they add to, to a new corpus."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from longnote.corpus.erased import ErasedPatients
from longnote.corpus.ingest.history import load_history, write_history
from longnote.corpus.ingest.merge import Changes, append_rows, refuse_dropping, succeed_corpus, take_rows
from longnote.corpus.ingest.rows import load_rows
from longnote.corpus.memory import MemoryTable
from longnote.corpus.names import key_of
from longnote.corpus.parts import FORMAT, Corpus
from longnote.corpus.settings import SourceSettings
from longnote.corpus.tables.exports import NOTES_SCHEMA, Source, find_notes
from longnote.errors import InputError, list_labels, without_credentials
from longnote.io.database import Database, column, identifier, open_database
from longnote.io.storage import Location
from longnote.schema import NOTES

log = logging.getLogger(__name__)

MOST_NOTES_A_PATIENT = 1_000_000


@dataclass(frozen=True)
class Destination:
    """What the folder that takes the notes already has."""

    corpus: Corpus | None = None
    erased: ErasedPatients = field(default_factory=ErasedPatients.none)
    is_audited: bool = False  # so that alerts and decisions depend on its note ids


def write_corpus(
    database: Database,
    files: Sequence[Source],
    settings: SourceSettings,
    destination: Destination,
    folder: Location,
) -> dict[str, Any]:
    """Write `notes/`, `skipped.parquet` and `history.parquet` into the folder, and return what describes them."""
    earlier = destination.corpus if settings.append else None
    kept = _columns_to_keep(settings, earlier)
    loaded = load_rows(database, files, settings, kept, None if settings.replace else destination.corpus)
    source = without_credentials(str(settings.notes))
    changes = _merge(database, settings, destination, kept)
    described = _describe(database, _skipped_by_reason(database), kept)
    if not described["notes"]:
        raise InputError(_nothing_usable(source, described["skipped_by_reason"], changes))
    if not settings.replace:
        _refuse_losses(database, source, changes, destination)
    _check_chart_sizes(database)
    for notice in loaded.notices:
        log.info(notice)

    Corpus.write(database, "notes", folder, kept, loaded.is_utc)
    write_history(database, folder)
    return {
        "format": FORMAT,
        "layouts": loaded.layouts,
        "clock": "UTC" if loaded.is_utc else "local",
        "files": sum(1 if isinstance(source, Path | MemoryTable) else len(source.files) for source in files),
        "rows_in_files": loaded.rows_in_files,
        "kept_columns": kept,
        "named_columns": _named_columns(settings, earlier),
        **asdict(changes),
        **described,
    }


def write_selection(database: Database, corpus: Corpus, condition: str, folder: Location) -> dict[str, Any]:
    """Write the notes that meet an SQL condition as a corpus, and return what has changed in its description."""
    load_history(database, corpus, "history")
    return _write_where(database, corpus, condition, folder)


def write_remainder(database: Database, corpus: Corpus, folder: Location) -> dict[str, Any]:
    """Like `write_selection`, for all but what the macro `is_erased` is true of. No id of theirs stays."""
    load_history(database, corpus, "history")
    database.from_arrow(corpus.scan(["note_id", "patient_id", "text_hash"])).create("note_keys")
    database.execute("""
        DELETE FROM history WHERE is_erased(note_id, patient_id, NULL) OR reason IS NULL AND note_id IN (
            SELECT note_id FROM note_keys WHERE is_erased(note_id, patient_id, text_hash));
        CREATE TABLE erased_ids AS SELECT coalesce(list(DISTINCT id), []) AS ids
            FROM (SELECT unnest(earlier_patient_ids) AS id FROM history) WHERE is_erased(NULL, id, NULL);
        UPDATE history SET earlier_patient_ids = [if(list_contains(ids, id), '', id) FOR id IN earlier_patient_ids]
            FROM erased_ids WHERE list_has_any(earlier_patient_ids, ids)
    """)
    return _write_where(database, corpus, "NOT is_erased(note_id, patient_id, text_hash)", folder)


def _write_where(database: Database, corpus: Corpus, condition: str, folder: Location) -> dict[str, Any]:
    database.register("whole", corpus.scan_whole())
    database.execute(f"CREATE TABLE notes AS FROM whole WHERE {condition}")
    Corpus.write(database, "notes", folder, corpus.kept_columns, corpus.is_utc)
    write_history(database, folder)
    return _describe(database, _skipped_by_reason(database), corpus.kept_columns)


def _columns_to_keep(settings: SourceSettings, earlier: Corpus | None) -> list[str]:
    """Those that the corpus has, so that a night's run need not name them again, and then the new ones."""
    names: dict[str, str] = {}
    for name in [*(earlier.kept_columns if earlier else []), *settings.keep_column]:
        if key_of(name) in (*NOTES.names, "bucket", "position", "reason", ""):
            raise InputError(
                f"The corpus has its own use for the name '{name}'. Rename that column to keep it."
            )
        names.setdefault(key_of(name), name)
    return list(names.values())


def _named_columns(settings: SourceSettings, earlier: Corpus | None) -> dict[str, str]:
    named = {name: given for name in NOTES_SCHEMA.flagged if (given := settings.column_of(name))}
    return (earlier.named_columns if earlier else {}) | named


def _skipped_by_reason(database: Database) -> dict[str, int]:
    query = "SELECT reason, count(*) FROM history WHERE reason IS NOT NULL GROUP BY ALL ORDER BY ALL"
    return dict(database.execute(query).fetchall())


def _describe(database: Database, reasons: dict[str, int], kept: Sequence[str]) -> dict[str, Any]:
    described = ", ".join(identifier(name) for name in [*NOTES.names, *kept] if name != "text")
    notes, patients, in_error, text_bytes, digest = database.execute(f"""
        SELECT count(*), count(DISTINCT patient_id), count(*) FILTER (is_error), coalesce(sum(text_bytes), 0),
            md5(bit_xor(md5_number(to_json(row({described}))::VARCHAR))::VARCHAR)
        FROM notes
    """).fetchall()[0]
    skipped = sum(reasons.values())
    return {
        "skipped_by_reason": reasons,
        "digest": digest,
        "notes_read": notes + skipped,
        "notes_skipped": skipped,
        "notes": notes,
        "patients": patients,
        "notes_in_error": in_error,
        "text_bytes": text_bytes,
    }


def _merge(
    database: Database, settings: SourceSettings, destination: Destination, kept: Sequence[str]
) -> Changes:
    """Create the views `notes` and `history`."""
    destination.erased.define_macro(database)
    if destination.corpus is None:
        return take_rows(database, kept)
    if settings.append:
        return append_rows(database, kept, destination.corpus)
    return succeed_corpus(database, kept, destination.corpus, may_drop=settings.replace)


def _refuse_losses(database: Database, source: str, changes: Changes, destination: Destination) -> None:
    if changes.notes_dropped:
        refuse_dropping(database, source)
    if changes.notes_renumbered and destination.is_audited:
        raise InputError(
            f"{source} has {changes.notes_renumbered:,} of the corpus's notes under new ids, which would part them "
            "from their alerts and decisions. Name the earlier ids with --note-id-column, or give --replace."
        )


def _check_chart_sizes(database: Database) -> None:
    query = f"SELECT patient_id FROM notes GROUP BY ALL HAVING count(*) > {MOST_NOTES_A_PATIENT} ORDER BY ALL"
    if patients := column(database, query):
        raise InputError(
            f"A patient may have {MOST_NOTES_A_PATIENT:,} notes, and these have more: {list_labels(patients, 5)}. "
            "Check --patient-id-column, or remove the rows of an id that stands for unknown."
        )


def _nothing_usable(source: str, reasons: dict[str, int], changes: Changes) -> str:
    if changes.rows_of_erased_patients:
        return (
            f"{source} has no usable note but those of erased patients, which are left out. "
            "To read a patient's notes again, run erase with --undo."
        )
    if not reasons:
        return f"{source} has no rows of notes: it is empty, or a header alone. Export it again."
    causes = ", ".join(f"{count} with {reason}" for reason, count in reasons.items())
    is_by_column = reasons.keys() & {"no text", "no patient id"}
    advice = "Check --text-column and --patient-id-column." if is_by_column else "Export the notes as text."
    return f"{source} has no usable note ({causes}). {advice}"


def read_in_memory(settings: SourceSettings, folder: Location) -> tuple[Corpus, list[str]]:
    """Read notes into a corpus in a folder in memory. It also returns their ids, in the order given."""
    if (notes := settings.notes) is None:
        raise InputError("Give the notes as a DataFrame or an Arrow table.")
    with open_database(folder) as database:
        sources = (
            [notes] if isinstance(notes, MemoryTable) else find_notes(database, Path(notes), settings, bool)
        )
        skipped = write_corpus(database, sources, settings, Destination(), folder)["skipped_by_reason"]
        if skipped:
            log.warning("Skipped %s.", ", ".join(f"{count:,} with {why}" for why, count in skipped.items()))
        return Corpus(folder), column(database, "SELECT id FROM ids ORDER BY position")
