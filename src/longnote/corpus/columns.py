"""Match a table's columns to the corpus's fields."""

import re
from pathlib import Path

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


def match_columns(present: list[str], settings: SourceSettings, path: Path) -> dict[str, str]:
    """For each field that the table has, the column that holds it."""
    by_key = {_key(name): name for name in present}
    matched = {}
    for field, usual in NAMES.items():
        given = getattr(settings, f"{field}_column")
        candidates = usual if given is None else (given,)
        if found := [by_key[_key(name)] for name in candidates if _key(name) in by_key]:
            matched[field] = found[0]
        elif given is not None or field in _REQUIRED:
            raise InputError(_missing(field, candidates, present, path))
    return matched


def _key(name: str) -> str:
    return "_".join(name.lower().split())


def _missing(field: str, candidates: tuple[str, ...], present: list[str], path: Path) -> str:
    wanted = " or ".join(f"'{name}'" for name in candidates)
    flag = f"--{field.replace('_', '-')}-column"
    known = {name for names in NAMES.values() for name in names}
    # Without a header, the "names" are a patient's row.
    if len(present) > 1 and (
        known & set(map(_key, present)) or all(re.fullmatch("[A-Za-z_]+", name) for name in present)
    ):
        return (
            f"{path} has no column {wanted}. Its columns are: {list_labels(present)}. Choose one with {flag}."
        )
    return (
        f"{path} has no column {wanted} among the {len(present)} that it reads as. Name the right one with {flag}. "
        "Or it may lack a header, have rows of uneven length, mix kinds of line ending, or hold a quote "
        "that is never closed (see --quotes)."
    )
