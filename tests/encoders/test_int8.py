import builtins
import os
import runpy
import sys

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from longnote.encoders.calibration import Calibration, weight_steps
from longnote.encoders.fidelity import calibrate, cosines
from longnote.encoders.notes import NoteEncoder
from longnote.encoders.pooling import note_statistics, side_by_side
from longnote.errors import InputError
from tests.support.models import recipe_for, sentence_of
from tests.support.reference import Reference

SAMPLE = [sentence_of(20 + i, i) for i in range(12)]
UNSEEN = ["\n\n".join(sentence_of(n, i + n) for n in (1, 9, 9 + i, 70)) for i in range(20, 25)]


def int8_encoder(model, least_cosine=0.9):
    recipe = recipe_for(model, window=48)
    stored = Calibration.from_bytes(calibrate(recipe, SAMPLE, least_cosine).to_bytes())
    return NoteEncoder(recipe, precision="int8", calibration=stored), stored


def error_of(encoder, model):
    found = side_by_side(encoder(UNSEEN).statistics(), note_statistics("tokens", "mean_max"))
    expected = np.stack([Reference(model).note(text, window=48) for text in UNSEEN])
    return np.abs(found - expected).mean()


@pytest.mark.parametrize("family", ["bert", "camembert"])
def test_vectors_are_near_a_plain_loop_and_equal_it_if_nothing_is_rounded(tiny_model, family):
    model = tiny_model(family)
    encoder, calibration = int8_encoder(model)
    assert len(calibration.scalings) == 2 * 4
    assert 1e-4 < error_of(encoder, model) < 0.03
    assert (
        error_of(
            NoteEncoder(recipe_for(model, window=48), precision="int8", calibration=Calibration({})), model
        )
        < 1e-5
    )


def test_a_vector_is_the_same_in_any_batch(tiny_model):
    encoder, _ = int8_encoder(tiny_model())
    alone = np.vstack([encoder([text]).pooled() for text in UNSEEN])
    np.testing.assert_allclose(encoder([*UNSEEN, *SAMPLE]).pooled()[: len(UNSEEN)], alone, atol=1e-6, rtol=0)


def test_a_channel_far_larger_than_the_rest_does_no_harm(tiny_model, tmp_path):
    """The same function as the plain model's, but one channel of each attention's values is 300 times larger."""
    model = transformers.AutoModel.from_pretrained(tiny_model())
    with torch.no_grad():
        for layer in model.encoder.layer:
            layer.attention.self.value.weight[3] *= 300
            layer.attention.output.dense.weight[:, 3] /= 300
    model.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny_model()).save_pretrained(tmp_path)
    encoder, calibration = int8_encoder(str(tmp_path))
    assert len(calibration.scalings) == 2 * 4
    assert error_of(encoder, tiny_model()) < 3 * error_of(int8_encoder(tiny_model())[0], tiny_model())


def test_layers_go_back_to_float_until_the_check_passes_and_then_it_refuses(tiny_model):
    _, everything = int8_encoder(tiny_model())
    _, stricter = int8_encoder(tiny_model(), everything.cosine + 1e-6)
    assert 4 <= len(stricter.scalings) < 8
    assert stricter.cosine > everything.cosine
    with pytest.raises(InputError, match="under --least-cosine 1"):
        int8_encoder(tiny_model(), 1)


@pytest.mark.parametrize("family", ["xlnet", "longformer", "modernbert"])
def test_other_families_are_refused(tiny_model, family):
    with pytest.raises(InputError, match="serves BERT"):
        int8_encoder(tiny_model(family))


def test_one_short_note_is_enough_to_calibrate(tiny_model):
    recipe = recipe_for(tiny_model(), window=48)
    calibration = calibrate(recipe, ["a"], 0.9)
    assert error_of(NoteEncoder(recipe, precision="int8", calibration=calibration), tiny_model()) < 0.06


@given(arrays(np.float32, st.tuples(st.just(3), st.integers(1, 9)), elements=st.floats(-8, 8, width=32)))
def test_no_pair_of_products_overflows_16_bits(weight):
    for row in np.rint(weight / weight_steps(weight)[:, None]):
        assert np.abs(row).max() <= 127
        for first, second in zip(row[::2], row[1::2], strict=False):
            assert all(abs(a * first + b * second) < 2**15 for a in (0, 255) for b in (0, 255))


def test_centring_shows_what_a_large_common_part_hides():
    exact = np.array([[100, 1, 0], [100, -1, 0]], np.float32)
    least, centred = cosines(exact[:, [0, 2, 1]], exact)
    assert (least, centred) == pytest.approx((10_000 / 10_001, 0))


def test_telemetry_is_off_before_the_runtime_is_imported(monkeypatch):
    seen, real = [], builtins.__import__

    def watching(name, *arguments, **options):
        if name == "onnxruntime":
            seen.append(os.environ["ORT_DISABLE_TELEMETRY"])
        return real(name, *arguments, **options)

    import longnote.encoders.inference.int8 as module

    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    monkeypatch.setattr(builtins, "__import__", watching)
    runpy.run_path(module.__file__)
    assert seen == ["1"]


def test_without_the_extra_the_message_names_it(tiny_model, monkeypatch):
    monkeypatch.delitem(sys.modules, "longnote.encoders.inference.int8", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"\[int8\]"):
        int8_encoder(tiny_model())
