"""Tell what kind of export the user has, and which of its files hold the notes."""

import codecs
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from longnote.corpus.formats.faults import explaining_faults
from longnote.corpus.formats.fhir import notes as fhir
from longnote.corpus.formats.fhir.notes import FhirExport
from longnote.corpus.formats.fhir.resources import is_fhir
from longnote.corpus.formats.files import (
    SUFFIXES,
    bare_name,
    format_of,
    list_files,
    name_those_left_out,
    open_bytes,
    suffix_of,
    tables_in_archive,
    tables_in_folder,
)
from longnote.corpus.formats.sources import is_empty, table_expression, tables_among
from longnote.corpus.formats.text_folder import MARKED_UP, TextFolder
from longnote.corpus.formats.workbook import headers_of
from longnote.corpus.memory import MemoryTable
from longnote.corpus.names import key_of
from longnote.corpus.settings import SourceSettings
from longnote.corpus.tables.columns import Columns, Layout, Schema, has_required, match_columns
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, column_types, identifier, register_rows, scratch_file

# A database's tables of notes, and other tables by which a folder is known to hold the whole database.
_DATABASES = [
    ({"discharge", "radiology"}, {"discharge_detail", "radiology_detail"}),
    ({"noteevents"}, {"admissions", "patients"}),
    ({"note"}, {"person", "note_nlp", "visit_occurrence"}),
]

_OMOP_NAMES = {"charttime": "note_datetime", "chartdate": "note_date", "category": "note_class_concept_id"}
_MEDS_NAMES = {"charttime": "time", "category": "code", "text": "text_value"}
_NOTE_FIELDS = (
    "note_id",
    "patient_id",
    "encounter_id",
    "chartdate",
    "charttime",
    "storetime",
    "category",
    "is_error",
    "text",
    "line",
    "version",
)
NOTES_SCHEMA = Schema(
    "raw",
    fields=(*_NOTE_FIELDS, "resource", "own_reason"),  # FHIR alone has the last two
    required=("patient_id", "text"),
    flagged=_NOTE_FIELDS,
    layouts=(
        Layout("MIMIC-III", ("row_id", "subject_id", "chartdate", "text")),
        Layout("MIMIC-IV-Note", ("subject_id", "note_type", "text")),
        Layout("OMOP", ("person_id", "note_text"), _OMOP_NAMES),
        Layout("MEDS", ("subject_id", "code", "text_value"), _MEDS_NAMES, has_events=True),
    ),
)


@dataclass(frozen=True)
class SourceTable:
    """One source as an SQL table expression, with the column that holds each field."""

    expression: str
    types: dict[str, str]  # by column
    columns: Columns


Source = Path | TextFolder | FhirExport | MemoryTable


def find_notes(
    database: Database, where: Path, settings: SourceSettings, is_input: Callable[[Path], bool]
) -> list[Source]:
    """The tables, the FHIR export or the folder of text files that hold the notes at a path, folder or glob."""
    files = list(filter(is_input, list_files(str(where))))
    if not files and settings.append and where.is_dir():
        return []
    if not files:
        raise InputError(f"No notes file is at {where}. Give a {SUFFIXES} file, or a folder or glob of them.")
    if not where.is_dir():
        resources = _fhir_among(files, settings)
        tables = [path for path in files if path not in resources]
        return [
            *([FhirExport(where, resources)] if resources else []),
            *(tables and tables_among(tables, str(where))),
        ]
    tables = tables_in_folder(files)
    # Beside ordinary tables, a .json file is a manifest or a sample.
    if (resources := _fhir_among(files, settings)) and (not tables or set(tables) & set(resources)):
        _refuse_other_notes(database, files, resources, settings)
        name_those_left_out(files, resources, str(where), "files that are not FHIR")
        return [FhirExport(where, resources)]
    texts = [
        path for path in files if suffix_of(path) == ".txt" or (not tables and suffix_of(path) in MARKED_UP)
    ]
    is_charts = any(path.parent != where for path in texts)
    if is_charts and not any(_holds_notes(database, path, settings) for path in tables):
        return [TextFolder.open(where, files, settings)]
    if texts and not tables:
        raise InputError(f"{where} holds text files but no sub-folders. Give each patient's notes a folder.")
    tables = tables_among(files, str(where))
    notes = _tables_of_notes(tables, where)
    _refuse_other_notes(database, files, notes, settings)
    name_those_left_out(tables, notes, str(where), "tables that do not hold notes")
    return list(notes)


@contextmanager
def open_source(
    database: Database, source: Source, schema: Schema, settings: SourceSettings, kept: Sequence[str] = ()
) -> Iterator[SourceTable | None]:
    """Make a source readable by DuckDB, and match its columns. None for an empty file."""
    if isinstance(source, TextFolder):
        names = ("note_id", "patient_id", "text")
        columns = _fixed_columns("text files", names, (), settings, kept)
        table = register_rows(database, names, lambda: source.rows(settings.encoding))
        yield SourceTable(table, dict.fromkeys(names, "VARCHAR"), columns)
    elif isinstance(source, FhirExport):
        columns = _fixed_columns("FHIR", fhir.FIELDS, fhir.OTHERS, settings, kept)
        columns.fields.update(resource="resource", own_reason="reason")
        with closing(sqlite3.connect(scratch_file(database), check_same_thread=False)) as index:
            table = register_rows(database, fhir.COLUMNS, source.open(index, settings))
            yield SourceTable(table, dict.fromkeys(fhir.COLUMNS, "VARCHAR"), columns)
    else:
        yield None if is_empty(source) else _open_table(database, source, schema, settings, kept)


def _open_table(
    database: Database,
    source: Path | MemoryTable,
    schema: Schema,
    settings: SourceSettings,
    kept: Sequence[str],
) -> SourceTable:
    header_names = schema.header_names(settings)
    of_notes = settings if "text" in schema.required else None
    table = table_expression(database, source, settings.encoding, settings.quotes, header_names, of_notes)
    types = column_types(database, table)
    columns = match_columns(list(types), schema, settings, source, kept)
    if columns.layout.has_events:
        table = f"(FROM {table} WHERE {identifier(columns.fields['text'])} IS NOT NULL)"
    return SourceTable(table, types, columns)


def _fixed_columns(
    layout: str, fields: Sequence[str], others: Sequence[str], settings: SourceSettings, kept: Sequence[str]
) -> Columns:
    if missing := [name for name in settings.keep_column if key_of(name) not in others]:
        offer = f"Choose among {list_labels(others)}" if others else "Leave out --keep-column"
        raise InputError(f"Notes from {layout} have no column {list_labels(missing)}. {offer}.")
    carried = {name: key_of(name) for name in kept if key_of(name) in others}
    return Columns(Layout(layout, has_header=False), {name: name for name in fields}, carried)


def _fhir_among(files: list[Path], settings: SourceSettings) -> list[Path]:
    return list(filter(is_fhir, files)) if settings.patient_id_column is None else []


def _holds_notes(database: Database, path: Path, settings: SourceSettings) -> bool:
    """Charts of text files often lie beside a table of labels, and a table of notes beside a manual."""
    try:
        with explaining_faults(path):
            headers = [] if is_empty(path) else _headers(database, path, settings)
    except InputError:
        # What cannot be read may be notes, unless it need not be a table at all.
        return bool(tables_in_folder([path])) and not settings.allow_incomplete
    return any(has_required(header, NOTES_SCHEMA, settings) for header in headers)


def _headers(database: Database, path: Path, settings: SourceSettings) -> list[list[str]]:
    """A file's header, or each of its sheets'. A CSV file may have another encoding than the notes."""
    names = NOTES_SCHEMA.header_names(settings)
    if format_of(path) == "workbook":
        return headers_of(path, names, settings.memory_gb)
    with open_bytes(path) as file:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    try:
        table = table_expression(database, path, settings.encoding, settings.quotes, names)
    except UnicodeError:
        table = table_expression(database, path, "utf-16" if is_utf16 else "latin-1", settings.quotes, names)
    return [list(column_types(database, table))]


def _refuse_other_notes(
    database: Database, files: list[Path], chosen: list[Path], settings: SourceSettings
) -> None:
    """A file that is left out must hold no notes, unless its name shows it to be a copy of one that is read."""
    if settings.allow_incomplete:
        return
    copies = set(map(bare_name, chosen))
    folders = {path.parent for path in chosen}
    present = {bare_name(path).name for path in files if format_of(path)}
    for path in files:
        if bare_name(path) in copies or (suffix_of(path) == ".txt" and path.parent not in folders):
            continue
        is_packed = any(bare_name(table).name not in present for table in tables_in_archive(path))
        if is_packed or is_fhir(path) or (format_of(path) and _holds_notes(database, path, settings)):
            raise InputError(
                f"{path} may hold notes too, and would be left out. Unpack it if it is an archive, and give a glob "
                "of all the files to read, such as 'FOLDER/*.*'. Or give --allow-incomplete to leave it out."
            )


def _tables_of_notes(tables: list[Path], folder: Path) -> list[Path]:
    """Only an export that is recognised loses tables: in any other, one that lacks a column is an error."""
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
