"""Save a language model with the record of the patients that it saw, and hold a test set against that."""

import hashlib
import logging
import tempfile
from collections.abc import Iterable
from typing import Any

from longnote.corpus.erasure import Erasure
from longnote.encoders.models.checkpoint import RECORD, Checkpoint
from longnote.encoders.models.quiet import quiet_transformers
from longnote.errors import InputError
from longnote.io.models import ModelFiles
from longnote.io.outputs import read_summary
from longnote.io.storage import Location

log = logging.getLogger(__name__)

FORMAT = 1
_FILES = ModelFiles(RECORD, FORMAT)  # transformers writes the weights, so that it can load them


def hashed(patient_ids: Iterable[str]) -> set[str]:
    """Patient ids as the short hashes that a model's record holds."""
    return {hashlib.sha256(patient.encode()).hexdigest()[:16] for patient in patient_ids}


def patients_seen(checkpoint: Checkpoint) -> set[str]:
    """The hashed ids of the patients that a model was trained on. Empty if longnote did not train it."""
    return seen_by(_folder_of(checkpoint))


def read_clean_text(checkpoint: Checkpoint) -> bool | None:
    """Whether a model was trained on text under --clean-text. None if that is not known."""
    folder = _folder_of(checkpoint)
    if not _FILES.is_in(folder):
        return None
    recorded: bool | None = _FILES.read_card(folder).get("clean_text")
    if recorded is None and folder.parent.name == "pretrain":  # an older record, still beside its summary
        recorded = (read_summary(folder.parent) or {}).get("settings", {}).get("clean_text")
    return recorded


def _folder_of(checkpoint: Checkpoint) -> Location:
    return checkpoint.location or Location.parse(checkpoint.folder())


def seen_by(folder: Location) -> set[str]:
    """The hashed patient ids in a model folder's record, or none if it has no record."""
    return set(_FILES.read_card(folder)["patients_seen"]) if _FILES.is_in(folder) else set()


def outlasts(folder: Location, erasure: Erasure) -> bool:
    """Whether the model in this folder saw none of the patients who go."""
    seen = seen_by(folder)
    if erasure.charts:
        return seen.isdisjoint(hashed(erasure.charts))
    return seen <= hashed(erasure.remainder.patient_ids())


@quiet_transformers()
def save_encoder(
    model: Any,
    tokenizer: Any,
    seen: set[str],
    folder: Location,
    clean_text: bool | None = None,
    is_adapted: bool = False,
) -> None:
    """Save a model, its tokenizer and its record, as `record_patients` writes it.

    The record comes last, so a folder that has one is whole.
    """
    with tempfile.TemporaryDirectory() as draft:
        model.save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        Location.parse(draft).copy_folder_to(folder)
    record_patients(folder, seen, "token_type_ids" in tokenizer.model_input_names, clean_text, is_adapted)


def record_patients(
    folder: Location,
    seen: set[str],
    token_types: bool,
    clean_text: bool | None = None,
    is_adapted: bool = False,
) -> None:
    """Record whom a model saw, whether their text was cleaned, and whether it comes from `adapt`."""
    facts = {"token_types": token_types, "clean_text": clean_text, "is_adapted": is_adapted}
    _FILES.save(folder, {"patients_seen": sorted(seen)} | facts)


def check_unseen(
    checkpoints: Iterable[Checkpoint], test_patients: Iterable[str], go_on: bool
) -> dict[str, int]:
    """For each model that saw test patients, how many. Such a model is refused unless `go_on`."""
    tested = hashed(test_patients)
    leaks = {model.name: count for model in checkpoints if (count := len(patients_seen(model) & tested))}
    for name, count in leaks.items():
        fault = f"The model {name} was trained on {count:,} of the {len(tested):,} test patients, which flatters it."
        if not go_on:
            raise InputError(f"{fault} Train it without them, or give --allow-seen-patients.")
        log.warning(fault)
    return leaks
