import numpy as np
import pytest

from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.notes import NoteEncoder
from longnote.training.documents import snippet_recipe
from tests.support.models import FAMILIES, sentence_of


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_every_family_gives_nearly_its_fp32_vectors(tiny_model, family, precision):
    recipe, texts = (
        snippet_recipe(Checkpoint.resolve(tiny_model(family)), 32),
        [sentence_of(5), sentence_of(20)],
    )
    full, half = (NoteEncoder(recipe, "cpu", each)(texts).views for each in ("fp32", precision))
    assert 0 < np.abs(half - full).mean() < 0.05
