"""Try a lower precision on a sample of the user's notes, against fp32."""

import logging
import random
from collections.abc import Sequence

import torch

from longnote.encoders.calibration import Calibration, calibration_notes
from longnote.encoders.inference.attention import gains_by_bf16
from longnote.encoders.inference.smoothing import observe
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.notes import NoteEncoder
from longnote.encoders.recipe import Recipe
from longnote.errors import InputError, redacted
from longnote.schema import Floats

log = logging.getLogger(__name__)

SAMPLE_NOTES = 32

_SAMPLE_CHARACTERS, _EXCERPT_CHARACTERS, _CHARACTERS_PER_TOKEN = 12_800, 800, 5
_SHARES_IN_FLOAT = (0, 1 / 8, 1 / 4, 1 / 2)  # beyond half, int8 would gain too little


def cosines(found: Floats, exact: Floats) -> tuple[float, float]:
    """The least cosine, and the mean cosine after centring, of vectors along the last axis.

    BERT's vectors share a large common part, which flatters a plain cosine.
    """
    ours, theirs = torch.from_numpy(found).double(), torch.from_numpy(exact).double()
    centre = theirs.mean(0)
    centred = torch.cosine_similarity(ours - centre, theirs - centre, dim=-1)
    least = float(torch.cosine_similarity(ours, theirs, dim=-1).min())
    return least, float(centred.mean()) if len(exact) > 1 else torch.nan


def check_int8(checkpoint: Checkpoint) -> None:
    """Refuse int8 if it does not serve this kind of model."""
    if not checkpoint.is_packable:
        raise InputError(
            f"--precision int8 serves BERT, RoBERTa, XLM-RoBERTa and CamemBERT with GELU, and "
            f"'{checkpoint.name}' is none of those. Use fp32 or bf16."
        )


def calibrate(recipe: Recipe, notes: Sequence[str], least_cosine: float) -> Calibration:
    """Calibrate int8 on longnote's own text, and check it against fp32 on these notes, or else on that text.

    Layers go back to float until the check passes.
    """
    check_int8(recipe.checkpoint)
    model = recipe.checkpoint.load_model()
    in_fp32 = NoteEncoder(recipe, model=model)
    log.info("Calibrating int8, and checking it against fp32.")
    segments = in_fp32.segmenter(calibration_notes()).distinct
    by_harm = list(observe(model, in_fp32.encoder.template.batch(sorted(segments, key=len))).items())
    sample = _excerpts(notes or calibration_notes(), recipe)
    exact = in_fp32(sample).pooled()
    for share in _SHARES_IN_FLOAT:
        scalings = dict(by_harm[round(share * len(by_harm)) :])
        in_int8 = NoteEncoder(recipe, precision="int8", calibration=Calibration(scalings), model=model)
        calibration = Calibration(scalings, *cosines(in_int8(sample).pooled(), exact))
        if calibration.cosine >= least_cosine:
            return calibration
    raise InputError(
        f"In int8, '{recipe.checkpoint.name}' has a cosine to fp32 of {calibration.cosine:.5f}, "
        f"even with half its layers in float. That is under --least-cosine {least_cosine}. Use fp32 or bf16."
    )


def has_native_bf16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def suits_bf16(recipe: Recipe, notes: Sequence[str], least_cosine: float) -> bool:
    """Whether this CPU is one of those that gain by bf16, and the model stays close to fp32 in it."""
    if not gains_by_bf16():
        return False
    texts = _excerpts(notes, recipe)
    try:
        with redacted():
            exact = NoteEncoder(recipe)(texts).pooled()
            found = NoteEncoder(recipe, precision="bf16")(texts).pooled()
    except InputError:  # unless bf16 alone is at fault, the run itself will say what is wrong
        return False
    return cosines(found, exact)[0] >= least_cosine


def _excerpts(notes: Sequence[str], recipe: Recipe) -> list[str]:
    """From anywhere in a note, as its start is a header. They average out less error than whole notes do."""
    length = _EXCERPT_CHARACTERS if recipe.unit == "sentence" else _CHARACTERS_PER_TOKEN * recipe.window
    rng, excerpts = random.Random(0), []
    for note in notes:
        start = rng.randint(0, max(len(note) - length, 0))
        excerpts.append(note[start : start + length])
        if len(excerpts) > 1 and sum(map(len, excerpts)) >= _SAMPLE_CHARACTERS:
            break
    return excerpts
