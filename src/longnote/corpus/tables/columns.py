"""Match a table's columns to the fields of a schema."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from longnote.corpus.formats.files import suffix_of
from longnote.corpus.memory import MemoryTable
from longnote.corpus.names import NAMES, find, key_of, letters_of
from longnote.corpus.settings import NO_COLUMN, SourceSettings
from longnote.corpus.tables.times import CLOCK_FIELDS
from longnote.errors import InputError, list_labels


@dataclass(frozen=True)
class Layout:
    """A standard's column names, such as OMOP's. They count only in a table that has its `signature`."""

    name: str
    signature: tuple[str, ...] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    has_events: bool = False  # rows without text are other events, not notes to list as skipped
    has_header: bool = True


@dataclass(frozen=True)
class Schema:
    """One kind of table that users give, such as notes or labels."""

    table: str  # its name in the database
    fields: tuple[str, ...]
    required: tuple[str, ...]
    flagged: tuple[str, ...] = ()  # the fields whose --FIELD-column is meant for this table
    layouts: tuple[Layout, ...] = ()
    names: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: NAMES)
    keeps_other_columns: bool = False

    def header_names(self, settings: SourceSettings) -> list[str]:
        """The names by which the header is told from a title above it."""
        given = filter(None, (settings.column_of(name) for name in self.required))
        return [*given, *chain.from_iterable(self.names[name] for name in self.required)]


@dataclass(frozen=True)
class Columns:
    """What each of a table's columns is read as."""

    layout: Layout
    fields: dict[str, str]  # the column of each field that the table has
    kept: dict[str, str]  # the column of each other name that is carried along
    halves: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # a time's columns of day and of hour
    left_out: Sequence[str] = ()

    def describe(self) -> str:
        """Which column became which field, and which were left out."""
        used = []
        for name, column in [*self.fields.items(), *self.kept.items()]:
            is_own_name = key_of(column) == key_of(name)
            sources = self.halves.get(name, [column])
            used.append(name if is_own_name else f"{name} (from {list_labels(sources)})")
        left_out = f" Left out: {list_labels(self.left_out)}." if self.left_out else ""
        return f"Columns: {', '.join(used)}.{left_out}"


def flag_of(name: str) -> str:
    """The flag that names a field's column."""
    return f"--{name.replace('_', '-')}-column"


def match_columns(
    present: list[str],
    schema: Schema,
    settings: SourceSettings,
    path: Path | MemoryTable,
    kept: Sequence[str] = (),
) -> Columns:
    """Find each field's column: the one that a flag names, or else the first of its names that is present."""
    layout = _layout_of(present, schema)
    fields: dict[str, str] = {}
    for name in schema.fields:
        found = find(present, _candidates(name, schema, layout, settings, "chartdate" in fields))
        if found:
            fields[name] = found
    halves = _halves(present, fields)
    used = {*fields.values(), *chain.from_iterable(halves.values())}

    if schema.keeps_other_columns:
        used -= {find(present, ["time"])} - set(fields.values())  # beside `date`, it may be the follow-up
        carried = {column.strip(): column for column in present if column not in used}
    else:
        carried = {name: column for name in kept for column in present if key_of(column) == key_of(name)}
    missing = _missing_columns(fields, carried if kept else None, schema, settings)
    if missing:
        raise InputError(_why_missing(missing, present, path))
    left_out = [column for column in present if column not in used and column not in carried.values()]
    return Columns(layout, fields, carried, halves, left_out)


def has_required(present: list[str], schema: Schema, settings: SourceSettings) -> bool:
    """Whether a header has the columns that every table of this kind has."""
    layout = _layout_of(present, schema)
    return all(find(present, _candidates(name, schema, layout, settings, False)) for name in schema.required)


def _layout_of(present: list[str], schema: Schema) -> Layout:
    keys = set(map(key_of, present))
    return next((layout for layout in schema.layouts if keys.issuperset(layout.signature)), Layout("table"))


def _candidates(
    name: str, schema: Schema, layout: Layout, settings: SourceSettings, has_chartdate: bool
) -> list[str]:
    given = settings.column_of(name)
    if given == NO_COLUMN and name not in schema.required:
        return []
    if given and name in schema.flagged:
        return [given]
    names = schema.names.get(name, ())
    # Beside the note's own date, a visit's date must not pass for its time.
    others = (name,) if name == "charttime" and has_chartdate else names[1:]
    return list(filter(None, [given, *names[:1], layout.names.get(name), *others]))


def _halves(present: list[str], fields: dict[str, str]) -> dict[str, tuple[str, str]]:
    """The times that may be split over two columns, such as `note_date` and `note_time`."""
    halves = {}
    for name in fields.keys() & CLOCK_FIELDS:
        stem = re.sub("(date|time)$", "", letters_of(fields[name]))
        day = find(present, [stem + "date"])
        hour = find(present, [stem + "time"])
        if day and hour and fields[name] in (day, hour):
            halves[name] = (day, hour)
    return halves


def _missing_columns(
    fields: dict[str, str], carried: dict[str, str] | None, schema: Schema, settings: SourceSettings
) -> dict[str, str | None]:
    """Each column that is needed and absent, with the flag that would name another."""
    given = {name: settings.column_of(name) for name in schema.flagged}
    given = {name: column for name, column in given.items() if column not in (None, NO_COLUMN)}
    needed = [*schema.required, *given]
    if given.keys() & {"line", "version"}:
        needed.append("note_id")
    missing = {
        given.get(name) or schema.names[name][0]: flag_of(name) if name in schema.flagged else None
        for name in needed
        if name not in fields
    }
    if carried is not None:
        found = set(map(key_of, carried))
        missing |= {name: "--keep-column" for name in settings.keep_column if key_of(name) not in found}
    return missing


def _why_missing(missing: dict[str, str | None], present: list[str], path: Path | MemoryTable) -> str:
    wanted = " and no column ".join(f"'{list_labels([name])}'" for name in missing)
    flags = list(dict.fromkeys(filter(None, missing.values())))
    if flags:
        advice = f"Name the right {'one' if len(missing) == 1 else 'ones'} with {' and '.join(flags)}."
    else:
        advice = "Its first row must name the columns."
    if isinstance(path, MemoryTable) or _is_a_header(present, path):
        return f"{path} has no column {wanted}. Its columns are: {list_labels(present)}. {advice}"
    causes = "Or it may lack a header, or have a separator other than a comma, tab, semicolon or bar."
    if flags:
        causes += " If each file is one note, give the folder that holds the patients' folders."
    return f"{path} has no column {wanted} among the {len(present)} that it reads as. {advice} {causes}"


def _is_a_header(present: list[str], path: Path) -> bool:
    """Without a header, the "names" are a patient's row. In a text file they may be a line of a note."""
    if len(present) == 1 or suffix_of(path) == ".txt":
        return False
    is_known = find(present, [*NAMES, *NAMES["patient_id"]]) is not None
    return is_known or all(re.fullmatch("[A-Za-z_]+", name) for name in present)
