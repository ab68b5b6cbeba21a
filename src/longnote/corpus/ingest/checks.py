"""Refuse notes whose flags, lines, versions, ids or categories cannot be right."""

import logging

from longnote.corpus.formats.workbook import LONGEST_CELL
from longnote.corpus.names import key_of
from longnote.corpus.parts import Corpus
from longnote.corpus.settings import NO_COLUMN, SourceSettings
from longnote.corpus.tables.reader import Table
from longnote.corpus.tables.values import without_point_zero
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, column, scalar

log = logging.getLogger(__name__)

_READINGS = {
    "is_error": ("flag(is_error)", "is not a flag. Use 1, 0, true, false, yes, no or nothing"),
    "line": ("try_cast(line AS DOUBLE)", "is not a number. Check --line-column"),
    "version": ("version_number(version)", "is neither a number nor a clear date. Check --version-column"),
}


def check_values(table: Table, settings: SourceSettings) -> None:
    """Refuse a flag, line number or version that cannot be read, and lines that nothing would join."""
    names = table.present(list(_READINGS))
    if "line" in names and settings.line_column is None:
        names.remove("line")
        _refuse_loose_lines(table)
    for name in names:
        reading, fault = _READINGS[name]
        table.refuse(name, f"{name} IS NOT NULL AND {reading} IS NULL", fault)


def refuse_cut_texts(table: Table, settings: SourceSettings) -> None:
    """A file that went through Excel has texts of just its limit, and none longer."""
    if settings.allow_incomplete or settings.joins_lines:
        return
    long_texts = f"FROM raw WHERE resource IS NULL AND strlen(text) >= {LONGEST_CELL}"
    cut_files = f"SELECT part {long_texts} GROUP BY part HAVING max(length(text)) = {LONGEST_CELL}"
    numbers = column(table.database, cut_files)
    if numbers:
        table.refuse(
            "text",
            f"part = {min(numbers)} AND length(text) = {LONGEST_CELL}",
            f"ends at {LONGEST_CELL:,} characters, where Excel cuts a cell off. Export the table again from its "
            "source, or give --allow-incomplete to read what is left",
        )


def _refuse_loose_lines(table: Table) -> None:
    """A column such as LINE is harmless only if each row is known to be a note of its own."""
    database = table.database
    if scalar(database, "SELECT count(DISTINCT try_cast(line AS DOUBLE)) FROM raw") < 2:
        return
    names_notes = key_of(table.column_of("note_id") or "row_id") != "row_id"
    if names_notes and not scalar(database, "SELECT count(*) - count(DISTINCT note_id) FROM raw"):
        return
    line = list_labels([table.column_of("line") or ""])
    with_ids = "" if names_notes else ", and name the column of the notes' ids with --note-id-column"
    raise InputError(
        f"The column {line} seems to number the pieces of a note. To join them, give --line-column {line}{with_ids}. "
        f"If each row is a whole note, give --line-column {NO_COLUMN}."
    )


def check_ids(database: Database) -> None:
    """Refuse repeated ids in the table `ids`."""
    repeated = "FROM ids GROUP BY id HAVING count(*) > 1"
    count = scalar(database, f"SELECT count(*) FROM (SELECT id {repeated})")
    if count:
        examples = list_labels(column(database, f"SELECT id {repeated} ORDER BY id LIMIT 5"))
        raise InputError(
            f"Duplicate note ids: {count} occur more than once, such as {examples}. "
            "If the rows are the pieces of one note, give --line-column. "
            "If they are its versions, give --version-column. If they are different notes, name a column of "
            f"unique ids with --note-id-column, or give --note-id-column {NO_COLUMN} to derive ids."
        )


def refuse_ids_as_floats(database: Database, corpus: Corpus) -> None:
    """Release 0.1 stored the id 7.0 as written, and no table that is read now could match it."""
    differs = " OR ".join(f"{name} <> {without_point_zero(name)}" for name in ("patient_id", "note_id"))
    if database.from_arrow(corpus.scan(["patient_id", "note_id"])).filter(differs).limit(1).fetchall():
        raise InputError(
            "The corpus has ids such as 7.0, which are now read as 7. Give all its notes once more, with --replace."
        )


def check_categories(present: list[str], settings: SourceSettings) -> None:
    """Refuse a --category that no note has: one misspelt among several would silently lose its notes."""
    wanted = settings.category
    if not present:
        raise InputError(
            "The notes have no categories to filter by. Name their column with --category-column."
        )
    known = {name.lower() for name in present}
    missing = [name for name in wanted if name.strip().lower() not in known]
    if 0 < len(missing) < len(wanted) and not settings.require_categories:
        log.warning("No note has the category %s.", list_labels(missing))
    elif missing:
        raise InputError(
            f"No note has the category '{list_labels(missing[:1])}'. "
            f"Give --category one of these: {list_labels(present)}."
        )
