"""The one reader of users' tables: notes, labels, splits, registration, decisions and queries."""

import re
from bisect import bisect_right
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from longnote.corpus.formats.faults import explaining_faults
from longnote.corpus.formats.files import list_files
from longnote.corpus.formats.sources import check_whole, tables_among
from longnote.corpus.memory import MemoryTable, TableInput
from longnote.corpus.settings import SourceSettings
from longnote.corpus.tables.columns import Columns, Schema, flag_of
from longnote.corpus.tables.exports import Source, SourceTable, open_source
from longnote.corpus.tables.times import (
    TIME_FIELDS,
    define_time_macros,
    fits_two_ways,
    infer_day_order,
    why_not_a_date,
)
from longnote.corpus.tables.values import ID_FIELDS, cell, define_value_macros, is_nested
from longnote.errors import InputError
from longnote.io.copies import local_copy
from longnote.io.database import Database, identifier, scalar

# Row numbers, as pandas and R write them.
_UNNAMED = re.compile(r"\s*|column\d+|Unnamed: \d+|__index_level_\d+__")
_ROUNDED = r"\d([.,]\d+)?[Ee]\+\d+|\d{16,}\.0"


@dataclass(frozen=True)
class Part:
    """The rows of a `Table` that came from one file."""

    path: Path | MemoryTable
    columns: Columns
    first_row: int


@dataclass(frozen=True)
class Table:
    """A user's table in the database, as text. It has a column for each field, null where its file has none.

    `part` numbers a row's file, and `reason` says why the row is to be skipped, if it is.
    """

    database: Database
    schema: Schema
    parts: list[Part] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)  # of the other columns, whose names may be anything

    def __len__(self) -> int:
        return scalar(self.database, f"SELECT count(*) FROM {self.schema.table}")

    def column_of(self, name: str) -> str | None:
        """What a field is called in the first file that has it."""
        return next((part.columns.fields[name] for part in self.parts if name in part.columns.fields), None)

    def present(self, fields: Sequence[str]) -> list[str]:
        """Those of these fields that some file has."""
        return [name for name in fields if self.column_of(name)]

    def refuse(self, name: str, condition: str, fault: str | Callable[[str], str]) -> None:
        """Refuse the first row in use that meets an SQL condition, for a fault of this field's value."""
        query = f"SELECT min(rowid), arg_min({name}, rowid) FROM {self.schema.table} WHERE reason IS NULL"
        row, value = self.database.execute(f"{query} AND ({condition})").fetchall()[0]
        if row is not None:
            raise self.error(row, name, fault if isinstance(fault, str) else fault(value))

    def error(self, row: int, name: str, fault: str) -> InputError:
        """The error for a value, which names its file, row and column."""
        part = self.parts[bisect_right(self.parts, row, key=lambda part: part.first_row) - 1]
        column = part.columns.fields.get(name, name)
        return InputError(f"In {part.path}, row {row - part.first_row + 1}, the value of '{column}' {fault}.")

    def to_pandas(self, **typed: str) -> pd.DataFrame:
        """The fields, with SQL for those that are not to be text, and then the other columns."""
        values = [f"{typed.get(name, name)} AS {name}" for name in self.schema.fields]
        values += self.aliases.values()
        query = f"SELECT {', '.join(values)} FROM {self.schema.table} ORDER BY rowid"
        rows = self.database.sql(query).to_arrow_table().to_pandas()
        return rows.set_axis([*self.schema.fields, *self.aliases], axis="columns")


def _no_reasons(rows: str) -> str:
    return f"SELECT *, NULL::VARCHAR AS reason FROM ({rows})"


def read_table(
    database: Database,
    source: TableInput | Sequence[Source],
    schema: Schema,
    settings: SourceSettings,
    kept: Sequence[str] = (),
    with_reasons: Callable[[str], str] = _no_reasons,
) -> Table:
    """Read a path, a table in memory or the files of an export, and refuse ids and times that cannot be used.

    `kept` names other columns to carry along. `with_reasons` adds `reason`, and more, to a query for the rows.
    """
    define_value_macros(database)
    define_time_macros(database, settings.date_format)
    table = Table(database, schema, aliases={name: f"other_{number}" for number, name in enumerate(kept)})
    blanks = ", ".join(f"NULL::VARCHAR AS {name}" for name in [*schema.fields, *table.aliases.values()])
    no_rows = with_reasons(f"SELECT {blanks}, 0 AS part")
    database.execute(f"CREATE OR REPLACE TABLE {schema.table} AS FROM ({no_rows}) LIMIT 0")
    with closing(_pieces(source)) as pieces:
        for piece in pieces:
            _add_part(table, piece, settings, kept, with_reasons)
    _check_ids(table)
    _refuse_two_readings(table, settings.date_format)
    _check_times(table, settings.date_format)
    return table


def _pieces(source: TableInput | Sequence[Source]) -> Generator[Source, None, None]:
    with ExitStack() as copies:
        files: Sequence[Source]
        if isinstance(source, str):
            local = str(copies.enter_context(local_copy(source)))
            files = tables_among(list_files(local), local)
        else:
            files = [source] if isinstance(source, MemoryTable) else source
        for file in files:
            yield from file.pieces() if isinstance(file, MemoryTable) else [file]


def _add_part(
    table: Table,
    piece: Source,
    settings: SourceSettings,
    kept: Sequence[str],
    with_reasons: Callable[[str], str],
) -> None:
    path = piece if isinstance(piece, Path | MemoryTable) else piece.path
    with explaining_faults(path), open_source(table.database, piece, table.schema, settings, kept) as opened:
        if opened is None:
            return
        _refuse_nested(opened, path, table.schema)
        table.parts.append(Part(path, opened.columns, len(table)))
        if table.schema.keeps_other_columns:
            _add_other_columns(table, opened.columns)
        rows = with_reasons(_cells(table, opened, settings.null))
        table.database.execute(f"INSERT INTO {table.schema.table} BY NAME {rows}")
        check_whole(piece)


def _add_other_columns(table: Table, columns: Columns) -> None:
    for name in columns.kept:
        if name not in table.aliases and name not in table.schema.fields and not _UNNAMED.fullmatch(name):
            table.aliases[name] = f"other_{len(table.aliases)}"
            table.database.execute(f"ALTER TABLE {table.schema.table} ADD {table.aliases[name]} VARCHAR")


def _cells(table: Table, source: SourceTable, nulls: Sequence[str]) -> str:
    """A query for a file's rows as text, under the table's names."""
    columns = source.columns

    def text(name: str, column: str | None) -> str:
        return cell(name, column, source.types[column], nulls) if column else "NULL::VARCHAR"

    values = {name: text(name, columns.fields.get(name)) for name in table.schema.fields}
    values |= {alias: text(alias, columns.kept.get(name)) for name, alias in table.aliases.items()}
    for name, (day, hour) in columns.halves.items():
        day_alone = "NULL" if day == columns.fields.get("chartdate") else text(name, day)
        values[name] = (
            f"coalesce(with_hour({text(name, day)}, {text(name, hour)}), {values[name]}, {day_alone})"
        )
    named = ", ".join(f"{value} AS {name}" for name, value in values.items())
    is_written = " OR ".join(f"{identifier(column)} IS NOT NULL" for column in source.types)
    rows = f"SELECT {named}, {len(table.parts) - 1} AS part FROM {source.expression} WHERE {is_written}"
    if not table.schema.keeps_other_columns:
        return rows
    # A row may hold nothing but its number.
    return f"FROM ({rows}) WHERE coalesce({', '.join(values)}) IS NOT NULL"


def _refuse_nested(source: SourceTable, path: Path | MemoryTable, schema: Schema) -> None:
    for name, column in source.columns.fields.items():
        if is_nested(source.types[column]):
            other = f", or choose another column with {flag_of(name)}" if name in schema.flagged else ""
            raise InputError(
                f"In {path}, the column '{column}' holds lists or objects. Make each value one string{other}."
            )


def _check_ids(table: Table) -> None:
    for name in table.present(ID_FIELDS):
        table.refuse(
            name,
            f"regexp_full_match({name}, '{_ROUNDED}')",
            "is an id that Excel or a column of floats has rounded, as in 1.23457E+11, so different ids now look "
            "the same. Export the table again from its source with the ids as text, and do not save it from Excel",
        )


def _refuse_two_readings(table: Table, date_formats: Sequence[str]) -> None:
    """The first pattern would win, so one column could be read with the day first and with the month first."""
    if len(date_formats) < 2:
        return
    for name in table.present(TIME_FIELDS):
        table.refuse(
            name,
            fits_two_ways(name, date_formats),
            "is another date by each --date-format. Give only the pattern of this table. If the notes have another, "
            "read them first with ingest",
        )


def _check_times(table: Table, date_formats: Sequence[str]) -> None:
    unread = {name: f"{name} IS NOT NULL AND moment({name}) IS NULL" for name in table.present(TIME_FIELDS)}
    values = " UNION ALL ".join(
        f"SELECT {name} AS written FROM {table.schema.table} WHERE {condition}"  # skipped rows show the order too
        for name, condition in unread.items()
    )
    if not unread or not scalar(table.database, f"SELECT count(*) FROM ({values} LIMIT 1)"):
        return
    if not date_formats:
        infer_day_order(table.database, values)
    for name, condition in unread.items():
        table.refuse(name, condition, lambda value: why_not_a_date(value, date_formats))
