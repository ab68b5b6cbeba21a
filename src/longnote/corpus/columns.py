"""Match a table's columns to the corpus's fields."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from longnote.corpus.files import suffix_of
from longnote.corpus.memory import MemoryTable
from longnote.corpus.names import COMMON_NAMES, LINE_NAMES, NAMES, PATIENT_NAMES, find, key_of
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError, list_labels

_REQUIRED = ("patient_id", "text")
_DATE_LIKE, _OF_THE_PERSON = r"date|time|dttm|instant|_(dt|ts|at)$", r"birth|death|dob"


@dataclass(frozen=True)
class Layout:
    """A standard's column names, such as OMOP's. They count only in a table that has its `signature`."""

    name: str
    signature: tuple[str, ...]
    names: dict[str, str]
    has_events: bool = False  # rows without text are other events, not notes to list as skipped


_OMOP_NAMES = {
    "patient_id": "person_id",
    "encounter_id": "visit_occurrence_id",
    "charttime": "note_datetime",
    "chartdate": "note_date",
    "category": "note_class_concept_id",
    "text": "note_text",
}
_MEDS_NAMES = {"charttime": "time", "category": "code", "text": "text_value"}
_PLAIN = Layout("table", (), {})
_LAYOUTS = [
    Layout("MIMIC-III", ("row_id", "subject_id", "chartdate", "text"), {}),
    Layout("MIMIC-IV-Note", ("subject_id", "note_type", "text"), {"category": "note_type"}),
    Layout("OMOP", ("person_id", "note_text"), _OMOP_NAMES),
    Layout("MEDS", ("subject_id", "code", "text_value"), _MEDS_NAMES, has_events=True),
    _PLAIN,
]


@dataclass(frozen=True)
class Columns:
    """What each of a table's columns is read as."""

    layout: Layout
    fields: dict[str, str]  # the column of each field that the table has
    kept: dict[str, str]  # the column of each name that --keep-column carries into the corpus
    guessed: Collection[str] = ()  # the fields that were found by a common name alone
    left_out: Sequence[str] = field(default_factory=list)

    def describe(self) -> str:
        """Which column became which field, and which were left out."""
        used = [
            name if key_of(column) == key_of(name) else f"{name} (from {list_labels([column])})"
            for name, column in [*self.fields.items(), *self.kept.items()]
        ]
        return f"Columns: {', '.join(used)}." + (
            f" Left out: {list_labels(self.left_out)}." if self.left_out else ""
        )

    def warnings(self, types: dict[str, str]) -> list[str]:
        """What to say of unused columns that may change the meaning of the rows."""
        found = []
        dates = [
            name
            for name in self.left_out
            if (re.search(_DATE_LIKE, key_of(name)) or types[name].startswith(("DATE", "TIMESTAMP")))
            and not re.search(_OF_THE_PERSON, key_of(name))
        ]
        if dates:
            found.append(
                f"These columns may hold dates, and are not used: {list_labels(dates)}. "
                "Name the time of a note with --charttime-column, or when it was saved with --storetime-column."
            )
        if line := find(self.left_out, LINE_NAMES):
            found.append(
                f"The column {line} may number the pieces of a note, which would each be read as a note. "
                f"To join them, give --line-column {line}."
            )
        return found


def match_columns(
    present: list[str], settings: SourceSettings, path: Path | MemoryTable, kept: Sequence[str] = ()
) -> Columns:
    """Find each field's column: the one that a flag names, else by a standard name, else by a common one."""
    by_key = {key_of(name): name for name in present}
    layout = next(layout for layout in _LAYOUTS if set(by_key).issuperset(layout.signature))
    given = {name: column for name in NAMES if (column := getattr(settings, f"{name}_column")) is not None}
    fields = {}
    for name, usual in NAMES.items():
        candidates = [given[name]] if name in given else [*usual, layout.names.get(name, "")]
        if found := [by_key[key] for key in map(key_of, filter(None, candidates)) if key in by_key]:
            fields[name] = found[0]
    guessed = _guess([name for name in present if name not in fields.values()], {*fields, *given}, layout)
    fields |= guessed
    carried = {name: by_key[key_of(name)] for name in kept if key_of(name) in by_key}

    needed = [*_REQUIRED, *given, *(["note_id"] if given.keys() & {"line", "version"} else [])]
    missing = {
        f"--{name.replace('_', '-')}-column": given.get(name, name) for name in needed if name not in fields
    }
    found_keys = set(map(key_of, carried))
    if lacking := [name for name in settings.keep_column if key_of(name) not in found_keys]:
        missing["--keep-column"] = lacking[0]
    if missing:
        raise InputError(_missing(missing, present, path))
    used = {*fields.values(), *carried.values()}
    ordered = {name: fields[name] for name in NAMES if name in fields}
    return Columns(layout, ordered, carried, set(guessed), [name for name in present if name not in used])


def _guess(unused: list[str], settled: set[str], layout: Layout) -> dict[str, str]:
    if layout is not _PLAIN:
        return {}
    # A table that reads without a guess keeps the note ids that earlier releases derived for it.
    if settled.issuperset(_REQUIRED) and not settled & {"line", "version"}:
        settled = settled | {"note_id"}
    if "chartdate" in settled:
        settled = settled | {"charttime"}
    found = {name: find(unused, names) for name, names in COMMON_NAMES.items() if name not in settled}
    return {name: column for name, column in found.items() if column}


def _missing(missing: dict[str, str], present: list[str], path: Path | MemoryTable) -> str:
    wanted = " and no column ".join(f"'{list_labels([name])}'" for name in missing.values())
    advice = f"Name the right {'one' if len(missing) == 1 else 'ones'} with {' and '.join(missing)}."
    known = [*(name for names in NAMES.values() for name in names), *PATIENT_NAMES]
    # Without a header, the "names" are a patient's row; in a text file they may be a line of a note.
    if isinstance(path, MemoryTable) or (
        len(present) > 1
        and suffix_of(path) != ".txt"
        and (find(present, known) or all(re.fullmatch("[A-Za-z_]+", name) for name in present))
    ):
        return f"{path} has no column {wanted}. Its columns are: {list_labels(present)}. {advice}"
    return (
        f"{path} has no column {wanted} among the {len(present)} that it reads as. {advice} "
        "Or it may lack a header, or have a separator other than a comma, tab, semicolon or bar. "
        "If each file is one note, give the folder that holds the patients' folders."
    )
