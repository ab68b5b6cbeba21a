"""Make one note of the rows that share a note id: choose its last version, and join its lines. Both spill to disk."""

import math
from collections.abc import Iterator

from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, column, column_types, identifier, scalar

_MEMORY_TO_A_BATCH = 24  # joining cannot spill, and holds several copies of the text
_BYTES_BESIDE_THE_TEXT = 400
_LINE = "try_cast(line AS DOUBLE)"


def keep_last_versions(database: Database) -> int:
    """Delete from `raw` all but each note's highest version, and exact repeats of that. Returns how many rows went."""
    if not scalar(database, "SELECT count(version) FROM raw"):
        return 0
    deleted = scalar(
        database,
        """
        DELETE FROM raw WHERE rowid IN (
            SELECT position FROM (
                SELECT rowid AS position, note_id, coalesce(version_number(version), '-inf') AS number,
                    hash(line, patient_id, encounter_id, charttime, storetime, text_hash, reason) AS content
                FROM raw WHERE note_id IS NOT NULL)
            QUALIFY number < max(number) OVER (PARTITION BY note_id)
                OR row_number() OVER (PARTITION BY note_id, number, content ORDER BY position) > 1)
        """,
    )
    if deleted:  # DuckDB would close the gaps at some later checkpoint, and so change row ids that are in use
        database.execute("CREATE OR REPLACE TABLE raw AS FROM raw")
    return deleted


def joined_lines(database: Database, settings: SourceSettings) -> Iterator[str]:
    """Empty the table `raw`, and yield queries that give its notes whole, a batch at a time."""
    _check_lines(database, settings.allow_incomplete)
    size = scalar(
        database, f"SELECT coalesce(sum(coalesce(strlen(text), 0) + {_BYTES_BESIDE_THE_TEXT}), 0) FROM raw"
    )
    batches = max(1, math.ceil(size * _MEMORY_TO_A_BATCH / (settings.memory_gb * 1e9)))
    special = {
        "note_id": "note_id",
        "text": "string_agg(text, '' ORDER BY number)",
        "storetime": "arg_max(storetime, latest(storetime))",  # the note is whole only with its last line
        "is_error": "arg_max(is_error, flag(is_error))",
    }
    values = [
        f"{special.get(name, f'arg_min({identifier(name)}, number)')} AS {identifier(name)}"
        for name in column_types(database, "raw")
        if name not in ("written_hash", "text_hash", "reason")
    ]
    database.execute(f"""
        CREATE TABLE lines AS
            SELECT *, rowid AS position, coalesce({_LINE}, 0) AS number, hash(note_id) % {batches} AS batch
            FROM raw ORDER BY batch;
        CREATE OR REPLACE TABLE raw AS FROM raw LIMIT 0
    """)
    for batch in range(batches):
        yield f"""
            SELECT {", ".join(values)} FROM lines WHERE batch = {batch}
            GROUP BY note_id, if(note_id IS NULL, position, NULL) ORDER BY min(position)
        """
    database.execute("DROP TABLE lines")


def _check_lines(database: Database, allow_gaps: bool) -> None:
    database.execute(f"""
        CREATE TABLE line_counts AS SELECT note_id, sum(repeats) AS lines, max(repeats) AS repeats,
            min(number) AS first, max(number) AS last, min(least) <> max(most) AS is_mixed
        FROM (SELECT note_id, {_LINE} AS number, count(*) AS repeats,
                  min(hash(patient_id)) FILTER (patient_id IS NOT NULL) AS least,
                  max(hash(patient_id)) FILTER (patient_id IS NOT NULL) AS most
              FROM raw WHERE note_id IS NOT NULL GROUP BY ALL)
        GROUP BY note_id
    """)

    def notes_where(condition: str) -> str:
        return list_labels(
            column(database, f"SELECT note_id FROM line_counts WHERE {condition} ORDER BY ALL LIMIT 5")
        )

    if notes := notes_where("is_mixed"):
        raise InputError(
            f"The lines of notes such as {notes} belong to several patients. Check --note-id-column."
        )
    if notes := notes_where("repeats > 1"):
        raise InputError(
            f"Notes such as {notes} have a line number twice. If they come in several versions, give --version-column."
        )
    if not allow_gaps and (notes := notes_where("first > 1 OR last - first + 1 > lines")):
        raise InputError(
            f"Notes such as {notes} have gaps in their line numbers, so some of their text is missing. "
            "Export every line, or give --allow-incomplete."
        )
