"""Find out whether a model can run in fp16. Some overflow in it, and some stay finite and are wrong."""

from collections.abc import Sequence

import torch

from longnote.encoders.fidelity import cosines
from longnote.encoders.models.quiet import quiet_transformers
from longnote.encoders.notes import NoteEncoder
from longnote.encoders.recipe import Recipe
from longnote.errors import InputError, redacted
from longnote.schema import Floats

TRIAL_NOTES = 16
_CHARACTERS_A_NOTE = 4000


def faithful_precision(
    recipe: Recipe, notes: Sequence[str], least_cosine: float, device: str = "cuda"
) -> str:
    """The first of fp16, bf16 and fp32 that keeps these notes' vectors close to those of fp32."""
    texts = [note[:_CHARACTERS_A_NOTE] for note in notes]

    def vectors_in(precision: str) -> Floats | None:
        with redacted(), quiet_transformers():
            try:
                return NoteEncoder(recipe, device, precision)(texts).pooled()
            except (InputError, torch.OutOfMemoryError):
                return None

    candidates = ["fp16", "bf16", "fp32"]
    exact = vectors_in("fp32")
    if exact is None:  # it may not fit on the card. bf16 has the same range
        candidates.pop()
        exact = vectors_in("bf16")
    if exact is None:  # the precision is not at fault, and the run itself will say what is
        return "fp16"
    for precision in candidates[:-1]:
        found = vectors_in(precision)
        if found is not None and cosines(found, exact)[0] >= least_cosine:
            return precision
    return candidates[-1]


def refuse_fp16(recipe: Recipe, faithful: str) -> InputError:
    """The error for a run that must have fp16, of a model that cannot."""
    return InputError(
        f"In fp16, '{recipe.checkpoint.name}' overflows, or its cosine to fp32 is under --least-cosine. "
        f"Give --precision {faithful}."
    )
