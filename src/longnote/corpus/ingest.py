"""From the user's files, and the corpus that they add to, to a new corpus."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from longnote.corpus.parts import FORMAT, Corpus
from longnote.corpus.rows import load_rows
from longnote.corpus.settings import SourceSettings
from longnote.database import Database, scalar, write_query
from longnote.errors import InputError
from longnote.schema import NOTES, SKIPPED
from longnote.storage import Location


def write_corpus(
    database: Database, files: list[Path], settings: SourceSettings, earlier: Corpus | None, folder: Location
) -> dict[str, Any]:
    """Write `notes/` and `skipped.parquet` into the folder, and return what describes them."""
    batches = earlier.scan(["category"]) if earlier else []
    load_rows(
        database,
        files,
        settings,
        (name for batch in batches for name in batch["category"].unique().drop_null().to_pylist()),
    )
    _merge(database, earlier)
    reasons = dict(
        database.execute("SELECT reason, count(*) FROM skipped GROUP BY ALL ORDER BY ALL").fetchall()
    )
    described = ", ".join(name for name in NOTES.names if name != "text")
    notes, patients, text_bytes, digest = database.execute(f"""
        SELECT count(*), count(DISTINCT patient_id), sum(text_bytes),
            md5(bit_xor(md5_number(to_json(row({described}))::VARCHAR))::VARCHAR)
        FROM notes
    """).fetchall()[0]
    if not notes:
        raise InputError(_nothing_usable(settings.notes, reasons))

    Corpus.write(database, "notes", folder)
    write_query(database, "FROM skipped ORDER BY note_id", folder / "skipped.parquet")
    return {
        "format": FORMAT,
        "digest": digest,
        "files": len(files),
        "rows_in_files": scalar(database, "SELECT count(*) FROM raw"),
        "notes_read": notes + sum(reasons.values()),
        "notes_skipped": sum(reasons.values()),
        "skipped_by_reason": reasons,
        "notes": notes,
        "patients": patients,
        "text_bytes": text_bytes,
    }


def _merge(database: Database, earlier: Corpus | None) -> None:
    """Create the views `notes` and `skipped`. An incoming row replaces an earlier one of its id."""
    notes = "SELECT * EXCLUDE (reason) FROM incoming WHERE reason IS NULL"
    skipped = "SELECT note_id, reason FROM incoming WHERE reason IS NOT NULL"
    if earlier is not None:
        with (earlier.folder / "skipped.parquet").open_parquet() as file:
            earlier_skipped = pa.RecordBatchReader.from_batches(SKIPPED, file.iter_batches())
            for name, stream in [("earlier_notes", earlier.scan()), ("earlier_skipped", earlier_skipped)]:
                database.from_arrow(stream).create(name)
        notes += (
            f" UNION ALL SELECT {', '.join(NOTES.names)} FROM earlier_notes ANTI JOIN ids ON note_id = id"
        )
        skipped += " UNION ALL SELECT * FROM earlier_skipped ANTI JOIN ids ON note_id = id"
    database.execute(f"CREATE VIEW notes AS {notes}; CREATE VIEW skipped AS {skipped}")


def _nothing_usable(source: str, reasons: dict[str, int]) -> str:
    if not reasons:
        return f"{source} has no rows of notes: it is empty, or a header alone. Export it again."
    causes = ", ".join(f"{count} with {reason}" for reason, count in reasons.items())
    return f"{source} has no usable note ({causes}). Check --text-column and --patient-id-column."
