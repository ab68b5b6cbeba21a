"""From the user's files, and the corpus that they add to, to a new corpus."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from longnote.corpus.exports import Source, find_notes
from longnote.corpus.memory import MemoryTable
from longnote.corpus.names import key_of
from longnote.corpus.parts import FORMAT, Corpus
from longnote.corpus.rows import load_rows
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError, list_labels, without_credentials
from longnote.io.database import Database, column, identifier, open_database, write_query
from longnote.io.storage import Location
from longnote.schema import NOTES, SKIPPED

log = logging.getLogger(__name__)

MOST_NOTES_A_PATIENT = 1_000_000
_NOT_REPLACED = "ANTI JOIN ids ON note_id = ids.id"


def write_corpus(
    database: Database,
    files: Sequence[Source],
    settings: SourceSettings,
    earlier: Corpus | None,
    folder: Location,
) -> dict[str, Any]:
    """Write `notes/` and `skipped.parquet` into the folder, and return what describes them."""
    kept = _columns_to_keep(settings, earlier)
    loaded = load_rows(
        database, files, settings, kept, earlier.categories() if earlier and settings.category else []
    )
    _merge(database, earlier)
    reasons = dict(
        database.execute("SELECT reason, count(*) FROM skipped GROUP BY ALL ORDER BY ALL").fetchall()
    )
    described = _describe(database, sum(reasons.values()), kept)
    if not described["notes"]:
        raise InputError(_nothing_usable(without_credentials(str(settings.notes)), reasons))
    _check_chart_sizes(database)
    for notice, level in loaded.notices.items():
        log.log(level, notice)

    Corpus.write(database, "notes", folder, kept)
    write_query(database, "FROM skipped ORDER BY note_id", folder / "skipped.parquet")
    return {
        "format": FORMAT,
        "layouts": loaded.layouts,
        "files": sum(1 if isinstance(source, Path | MemoryTable) else len(source.files) for source in files),
        "rows_in_files": loaded.rows_in_files,
        "kept_columns": kept,
        "skipped_by_reason": reasons,
        **described,
    }


def write_selection(database: Database, corpus: Corpus, condition: str, folder: Location) -> dict[str, Any]:
    """Write the notes that meet an SQL condition as a corpus, and return what has changed in its description."""
    database.from_arrow(corpus.scan_whole()).filter(condition).create("notes")
    Corpus.write(database, "notes", folder, kept := corpus.kept_columns)
    (corpus.folder / "skipped.parquet").copy_to(folder / "skipped.parquet")
    return _describe(database, len((folder / "skipped.parquet").read_table(["reason"])), kept)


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


def _describe(database: Database, skipped: int, kept: Sequence[str]) -> dict[str, Any]:
    described = ", ".join(identifier(name) for name in [*NOTES.names, *kept] if name != "text")
    notes, patients, in_error, text_bytes, digest = database.execute(f"""
        SELECT count(*), count(DISTINCT patient_id), count(*) FILTER (is_error), coalesce(sum(text_bytes), 0),
            md5(bit_xor(md5_number(to_json(row({described}))::VARCHAR))::VARCHAR)
        FROM notes
    """).fetchall()[0]
    counts = {"notes_read": notes + skipped, "notes_skipped": skipped, "notes": notes, "patients": patients}
    return {"digest": digest, **counts, "notes_in_error": in_error, "text_bytes": text_bytes}


def _merge(database: Database, earlier: Corpus | None) -> None:
    """Create the views `notes` and `skipped`. An incoming row replaces an earlier one of its id."""
    notes = "SELECT * EXCLUDE (reason) FROM incoming WHERE reason IS NULL"
    skipped = "SELECT note_id, reason FROM incoming WHERE reason IS NOT NULL"
    if earlier is not None:
        with (earlier.folder / "skipped.parquet").open_parquet() as file:
            earlier_skipped = pa.RecordBatchReader.from_batches(SKIPPED, file.iter_batches())
            for name, stream in [
                ("earlier_notes", earlier.scan_whole()),
                ("earlier_skipped", earlier_skipped),
            ]:
                database.from_arrow(stream).create(name)
        notes += f" UNION ALL BY NAME SELECT * EXCLUDE (bucket, position) FROM earlier_notes {_NOT_REPLACED}"
        skipped += f" UNION ALL SELECT * FROM earlier_skipped {_NOT_REPLACED}"
    database.execute(f"CREATE VIEW notes AS {notes}; CREATE VIEW skipped AS {skipped}")


def _check_chart_sizes(database: Database) -> None:
    query = f"SELECT patient_id FROM notes GROUP BY ALL HAVING count(*) > {MOST_NOTES_A_PATIENT} ORDER BY ALL"
    if patients := column(database, query):
        raise InputError(
            f"A patient may have {MOST_NOTES_A_PATIENT:,} notes, and these have more: {list_labels(patients, 5)}. "
            "Check --patient-id-column, or remove the rows of an id that stands for unknown."
        )


def _nothing_usable(source: str, reasons: dict[str, int]) -> str:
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
        if skipped := write_corpus(database, sources, settings, None, folder)["skipped_by_reason"]:
            log.warning("Skipped %s.", ", ".join(f"{count:,} with {why}" for why, count in skipped.items()))
        return Corpus(folder), column(database, "SELECT id FROM ids ORDER BY position")
