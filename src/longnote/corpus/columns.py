"""Match a table's columns to the corpus's fields."""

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
    if len(present) == 1:
        return (
            f"{path} has no column {wanted}: it reads as a single column. "
            "It may be cut short, hold a quote that is never closed, or have rows of uneven length."
        )
    return (
        f"{path} has no column {wanted}. Its columns are: {list_labels(present)}. "
        f"Name the right one with --{field.replace('_', '-')}-column."
    )
