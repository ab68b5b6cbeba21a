"""Tell what kind of export the user has, and which of its files hold the notes."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from longnote.corpus import fhir
from longnote.corpus.columns import PATIENT_NAMES, Layout, match_columns, recognise
from longnote.corpus.faults import explaining_faults
from longnote.corpus.files import SUFFIXES, is_table, list_files, name_those_left_out, open_text, suffix_of
from longnote.corpus.memory import MemoryTable
from longnote.corpus.settings import SourceSettings
from longnote.corpus.sources import is_empty, table_expression, tables_among
from longnote.errors import InputError
from longnote.io.database import Database, column_types, identifier, register_rows

log = logging.getLogger(__name__)

# A database's tables of notes, and other tables by which a folder is known to hold the whole database.
_DATABASES = [
    ({"discharge", "radiology"}, {"discharge_detail", "radiology_detail"}),
    ({"noteevents"}, {"admissions", "patients"}),
    ({"note"}, {"person", "note_nlp", "visit_occurrence"}),
]


@dataclass(frozen=True)
class SourceTable:
    """One source of notes as an SQL table expression, with the column that holds each field."""

    expression: str
    types: dict[str, str]  # by column
    columns: dict[str, str]  # by field of the corpus
    layout: str
    own_reason: str = "NULL"  # SQL for the reader's reason to skip a row


@dataclass(frozen=True)
class TextFolder:
    """Notes as text files: a sub-folder for each patient, and a file for each note."""

    path: Path
    files: list[Path]

    def rows(self, encoding: str) -> Iterator[list[str]]:
        """Yield the note id, patient id and text of each file."""
        for path in self.files:
            name = path.relative_to(self.path)
            with explaining_faults(path), open_text(path, encoding) as file:
                yield [name.as_posix(), name.parts[0] if len(name.parts) > 1 else "", file.read()]


Source = Path | TextFolder | MemoryTable


def find_notes(
    database: Database, where: Path, settings: SourceSettings, is_input: Callable[[Path], bool]
) -> list[Source]:
    """The tables, or the folder of text files, that hold the notes at a path, folder or glob."""
    files = list(filter(is_input, list_files(str(where))))
    if not files and settings.append and where.is_dir():
        return []
    if not files:
        raise InputError(f"No notes file is at {where}. Give a {SUFFIXES} file, or a folder or glob of them.")
    if not where.is_dir():
        return list(files)
    texts = [path for path in files if suffix_of(path) == ".txt"]
    if any(path.parent != where for path in texts) and not _holds_a_notes_table(database, files, settings):
        name_those_left_out(files, texts, str(where), "files of other formats")
        if any(len(path.relative_to(where).parts) > 2 for path in texts):
            log.warning("Each folder directly in %s is taken for one patient, with all folders in it.", where)
        return [TextFolder(where, texts)]
    if texts and not any(map(is_table, files)):
        raise InputError(f"{where} holds text files but no sub-folders. Give each patient's notes a folder.")
    tables = tables_among(files, str(where))
    notes = _tables_of_notes(tables, where)
    name_those_left_out(tables, notes, str(where), "tables that do not hold notes")
    return list(notes)


def open_notes(database: Database, source: Source, settings: SourceSettings) -> SourceTable | None:
    """Make a source of notes readable by DuckDB, and match its columns. None for an empty file."""
    names: Sequence[str]
    if isinstance(source, TextFolder):
        names = ("note_id", "patient_id", "text")
        table = register_rows(database, names, lambda: source.rows(settings.encoding))
        return SourceTable(table, dict.fromkeys(names, "VARCHAR"), {n: n for n in names}, "text files")
    if is_empty(source):
        return None
    if settings.patient_id_column is None and isinstance(source, Path) and fhir.is_fhir(source):
        names = fhir.COLUMNS
        table = register_rows(database, names, lambda: fhir.document_rows(source, settings.encoding))
        return SourceTable(table, dict.fromkeys(names, "VARCHAR"), {n: n for n in names}, "FHIR", "reason")
    header_names = [settings.patient_id_column] if settings.patient_id_column else PATIENT_NAMES
    table = table_expression(database, source, settings.encoding, settings.quotes, header_names)
    types = column_types(database, table)
    layout, columns = recognise(list(types)), match_columns(list(types), settings, source)
    return SourceTable(_notes_of(table, layout, columns), types, columns, layout.name)


def _notes_of(table: str, layout: Layout, columns: dict[str, str]) -> str:
    return f"(FROM {table} WHERE {identifier(columns['text'])} IS NOT NULL)" if layout.has_events else table


def _holds_a_notes_table(database: Database, files: list[Path], settings: SourceSettings) -> bool:
    """Charts of text files often lie beside a table of labels, and a table of notes beside a manual."""
    for path in filter(is_table, files):
        try:
            with explaining_faults(path):
                if open_notes(database, path, settings):
                    return True
        except InputError:
            continue
    return False


def _tables_of_notes(tables: list[Path], folder: Path) -> list[Path]:
    """Only an export that is recognised loses tables: in any other, one that lacks a column is an error."""
    if resources := list(filter(fhir.is_fhir, tables)):
        return resources
    if (folder / "metadata").is_dir() and (
        shards := [t for t in tables if t.is_relative_to(folder / "data")]
    ):
        return shards  # MEDS
    named = {path: _table_names(path.relative_to(folder)) for path in tables}
    for notes, others in _DATABASES:
        chosen = [path for path, names in named.items() if names & notes and not names & others]
        if chosen and any(names & others for names in named.values()):
            return chosen
    return tables


def _table_names(path: Path) -> set[str]:
    """A table is a file, numbered files or a folder of its name."""
    return {re.sub(r"[-_\d]*(\..*)?$", "", part.lower()) for part in path.parts[-2:]}
