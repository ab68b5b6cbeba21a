"""The precision that GPUs get. A CPU computes fp16 and bf16 too, so the trials are real."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import transformers as hf

import longnote
from longnote.corpus.parts import Corpus
from longnote.encoders.local import LocalEncoder
from longnote.encoders.notes import NoteEncoder
from longnote.encoders.settings import EncodingSettings
from longnote.engine.encoding.plan import Plan
from longnote.engine.encoding.precision import gpu_precision
from longnote.errors import InputError
from longnote.io.storage import Location
from longnote.io.store import Store
from tests.support.files import letter_notes
from tests.support.models import recipe_for

NOTES = pd.DataFrame(letter_notes(4, 3))


@pytest.fixture(scope="module")
def scaled(tiny_model, tmp_path_factory):
    """A model whose last states are so many times as large, or as small, as usual."""

    def build(factor):
        model = hf.AutoModel.from_pretrained(tiny_model())
        model.encoder.layer[-1].output.LayerNorm.weight.data *= factor
        model.save_pretrained(folder := tmp_path_factory.mktemp("scaled"))
        hf.AutoTokenizer.from_pretrained(tiny_model()).save_pretrained(folder)
        return recipe_for(str(folder), "bert_te")

    return build


@pytest.fixture(scope="module")
def run(tiny_model, tmp_path_factory):
    """A folder whose store a run on CPUs has fixed at fp32."""
    out = tmp_path_factory.mktemp("run")
    longnote.embed(NOTES, out=out, model=tiny_model(), encoder="bert_te")
    return out


def settled(run, recipe, precision, texts_left=1, may_change=True, given=None):
    plan = Plan(Location.parse(run), [], 0, texts_left, texts_left, 1000 * texts_left)
    corpus, store = Corpus.open(Location.parse(run / "corpus")), Store(Location.parse(run / "store"))

    def on_a_cpu(trial, *arguments):
        return trial(*arguments, "cpu")

    settings = EncodingSettings(**given or {})
    return gpu_precision(precision, plan, corpus, recipe, settings, store, may_change, on_a_cpu)


@pytest.mark.parametrize(
    ("factor", "least_cosine", "chosen"),
    [(1, 0.99, "fp16"), (1e5, 0.99, "bf16"), (2e-8, 0.99, "bf16"), (1e5, 0.9999999, "fp32")],
    ids=["sound", "overflows", "finite but wrong", "needs fp32"],
)
def test_auto_takes_the_fastest_precision_that_the_model_bears(run, scaled, factor, least_cosine, chosen):
    assert settled(run, scaled(factor), "fp16", given={"least_cosine": least_cosine}) == chosen


def test_fp16_that_was_asked_for_or_that_names_a_studys_trials_is_refused_instead(run, scaled):
    recipe = scaled(1e5)
    for options in ({"may_change": False}, {"given": {"precision": "fp16"}}):
        with pytest.raises(InputError, match="Give --precision bf16"):
            settled(run, recipe, "fp16", **options)


def test_an_encoder_in_this_process_leaves_fp16_too(scaled):
    encoder = LocalEncoder(recipe := scaled(1e5), EncodingSettings(), "cpu")
    encoder.precision = "fp16"  # as on a GPU
    found, exact = next(encoder(["a b c"])).pooled(), NoteEncoder(recipe)(["a b c"]).pooled()
    assert encoder.precision == "bf16"
    np.testing.assert_allclose(found / 1e5, exact / 1e5, atol=0.1)


@pytest.mark.parametrize(
    ("flops", "texts_left", "given", "chosen"),
    [
        (1e13, 100, {}, "fp16"),
        (1e13, 1, {}, "fp32"),
        (1e6, 100, {}, "fp32"),
        (1e13, 100, {"precision": "fp32"}, "fp32"),
    ],
)
def test_gpus_leave_a_stores_fp32_only_if_starting_again_is_quicker(
    run, tiny_model, flops, texts_left, given, chosen
):
    recipe = recipe_for(tiny_model(), "bert_te")
    recipe = replace(recipe, checkpoint=replace(recipe.checkpoint, flops_per_token=flops))
    assert settled(run, recipe, "fp32", texts_left, given=given) == chosen


def test_a_recipe_that_left_the_stores_precision_takes_no_other_with_it(tiny_model, tmp_path):
    options = {"out": tmp_path, "model": tiny_model()}
    longnote.embed(NOTES, encoder="bert_te_sliding", **options)
    moved = recipe_for(tiny_model(), "bert_te").describe("auto")
    Store(Location.parse(tmp_path / "store")).keep_precision_of(moved, "bf16")
    assert longnote.embed(encoder="bert_te", **options)["precision"] == "bf16"
    assert longnote.embed(encoder="bert_te_sliding", **options)["notes_encoded"] == 0
