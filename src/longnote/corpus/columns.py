"""Match a table's columns to the corpus's fields."""

import re
from dataclasses import dataclass
from pathlib import Path

from longnote.corpus.files import suffix_of
from longnote.corpus.memory import MemoryTable
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError, list_labels

# A field's canonical name, then its name in MIMIC-III's NOTEEVENTS.
NAMES = {
    "note_id": ("note_id", "row_id"),
    "patient_id": ("patient_id", "subject_id"),
    "encounter_id": ("encounter_id", "hadm_id"),
    "charttime": ("charttime",),
    "chartdate": ("chartdate",),
    "storetime": ("available_time", "storetime"),
    "category": ("category",),
    "is_error": ("is_error", "iserror"),
    "text": ("text",),
}
_REQUIRED = ("patient_id", "text")

PATIENT_NAMES = (*NAMES["patient_id"], "person_id")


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
_LAYOUTS = [
    Layout("MIMIC-III", ("row_id", "subject_id", "chartdate", "text"), {}),
    Layout("MIMIC-IV-Note", ("subject_id", "note_type", "text"), {"category": "note_type"}),
    Layout("OMOP", ("person_id", "note_text"), _OMOP_NAMES),
    Layout("MEDS", ("subject_id", "code", "text_value"), _MEDS_NAMES, has_events=True),
    Layout("table", (), {}),
]


def recognise(present: list[str]) -> Layout:
    """The layout of a table with these column names: a known standard's, or else a plain table's."""
    keys = set(map(key_of, present))
    return next(layout for layout in _LAYOUTS if keys.issuperset(layout.signature))


def match_columns(present: list[str], settings: SourceSettings, path: Path | MemoryTable) -> dict[str, str]:
    """For each field that the table has, the column that holds it."""
    by_key, standard = {key_of(name): name for name in present}, recognise(present).names
    matched = {}
    for field, usual in NAMES.items():
        given = getattr(settings, f"{field}_column")
        usual = (*usual, standard[field]) if field in standard else usual
        candidates = usual if given is None else (given,)
        if found := [by_key[key_of(name)] for name in candidates if key_of(name) in by_key]:
            matched[field] = found[0]
        elif given is not None or field in _REQUIRED:
            raise InputError(_missing(field, candidates, present, path))
    return matched


def key_of(name: str) -> str:
    """A name in the form in which names are compared: lower case, with underscores between words."""
    return "_".join(name.lower().replace("-", " ").split())


def _missing(field: str, candidates: tuple[str, ...], present: list[str], path: Path | MemoryTable) -> str:
    wanted = " or ".join(f"'{list_labels([name])}'" for name in candidates)
    flag = f"--{field.replace('_', '-')}-column"
    known = {name for names in NAMES.values() for name in names} | set(PATIENT_NAMES)
    # Without a header, the "names" are a patient's row; in a text file they may be a line of a note.
    if isinstance(path, MemoryTable) or (
        len(present) > 1
        and suffix_of(path) != ".txt"
        and (known & set(map(key_of, present)) or all(re.fullmatch("[A-Za-z_]+", name) for name in present))
    ):
        return (
            f"{path} has no column {wanted}. Its columns are: {list_labels(present)}. Choose one with {flag}."
        )
    return (
        f"{path} has no column {wanted} among the {len(present)} that it reads as. Name the right one with {flag}. "
        "Or it may lack a header, or have a separator other than a comma, tab, semicolon or bar. "
        "If each file is one note, give the folder that holds the patients' folders."
    )
