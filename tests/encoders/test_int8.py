import builtins
import os

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from longnote.encoders.calibration import Calibration, Scaling
from longnote.encoders.fidelity import calibrate, cosines
from longnote.encoders.inference import attention, int8, products
from longnote.encoders.notes import NoteEncoder
from longnote.encoders.pooling import note_statistics, side_by_side
from longnote.errors import InputError
from tests.support.models import recipe_for, sentence_of
from tests.support.reference import Reference

SAMPLE = [sentence_of(20 + i, i) for i in range(12)]
UNSEEN = ["\n\n".join(sentence_of(n, i + n) for n in (1, 9, 9 + i, 70)) for i in range(20, 25)]


def int8_encoder(model, least_cosine=0.9):
    recipe = recipe_for(model, window=48)
    calibration = calibrate(recipe, SAMPLE, least_cosine)
    return NoteEncoder(recipe, precision="int8", calibration=calibration), calibration


@pytest.fixture(params=["x86", "x86 with bf16", "ARM"])
def any_cpu(request, monkeypatch):
    """Each CPU's kernels. All of them run on x86, if slowly."""
    if request.param == "ARM":
        monkeypatch.setattr(products, "has_onednn", lambda: False)
    for module in (attention, int8):
        monkeypatch.setattr(module, "gains_by_bf16", lambda: "bf16" in request.param)


def error_of(encoder, model):
    found = side_by_side(encoder(UNSEEN).statistics(), note_statistics("tokens", "mean_max"))
    expected = np.stack([Reference(model).note(text, window=48) for text in UNSEEN])
    return np.abs(found - expected).mean()


@pytest.mark.parametrize("family", ["bert", "camembert"])
def test_vectors_are_near_a_plain_loop_and_equal_it_if_nothing_is_rounded(tiny_model, any_cpu, family):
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


def test_any_layer_can_stay_in_float(tiny_model, any_cpu):
    _, calibration = int8_encoder(tiny_model())
    for kept in ("0.project", "0.mix", "0.expand", "0.contract"):
        others = Calibration({name: each for name, each in calibration.scalings.items() if name != kept})
        encoder = NoteEncoder(recipe_for(tiny_model(), window=48), precision="int8", calibration=others)
        assert error_of(encoder, tiny_model()) < 0.03


def test_a_vector_is_the_same_in_any_batch(tiny_model, any_cpu):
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


def test_the_notes_leave_no_trace_in_the_calibration(tiny_model):
    recipe = recipe_for(tiny_model(), window=48)
    first, second = (calibrate(recipe, notes, 0.9) for notes in (["a"], SAMPLE))
    assert first.cosine != second.cosine
    for name, scaling in first.scalings.items():
        np.testing.assert_equal(vars(scaling), vars(second.scalings[name]))


def test_an_input_beyond_the_calibrated_range_is_clipped_and_does_not_wrap_around(any_cpu):
    scaling = Scaling(np.ones(2, np.float32), np.zeros(2, np.float32), np.full(2, 100, np.float32))
    layer = int8._FixedRange(torch.eye(2), torch.zeros(2), scaling, False, torch.float32)
    found = layer(torch.tensor([[-1e9, 1e9], [-101, 156], [-3.4, 7.6]]), torch.empty(6))
    np.testing.assert_allclose(found, [[-100, 155], [-100, 155], [-3, 8]], atol=1e-3)


@pytest.mark.parametrize("score", [0, 500, -500])
def test_attention_in_bf16_is_right_even_where_its_exponentials_leave_their_range(score):
    query, key, value = torch.randn(3, 2, 3, 9, 8, generator=torch.Generator().manual_seed(0)).bfloat16()
    query[1, 2, :, 0], key[1, 2, :, 0] = score, 1
    expected = (query.double() @ key.double().mT / 8**0.5).softmax(-1) @ value.double()
    np.testing.assert_allclose(attention._by_products(query, key, value).double(), expected, atol=0.04)


@given(arrays(np.float32, st.tuples(st.just(3), st.integers(1, 9)), elements=st.floats(-8, 8, width=32)))
def test_no_pair_of_products_overflows_16_bits(weight):
    for row in np.rint(weight / products.weight_steps(torch.tensor(weight)).numpy()[:, None]):
        assert np.abs(row).max() <= 127
        for first, second in zip(row[::2], row[1::2], strict=False):
            assert all(abs(a * first + b * second) < 2**15 for a in (0, 255) for b in (0, 255))


def test_products_are_exact_for_the_largest_bytes(any_cpu):
    """Under ONEDNN_MAX_CPU_ISA=AVX2, as on a CPU without VNNI, unbounded weights would saturate."""
    weight = torch.randn(64, 72, generator=torch.Generator().manual_seed(0)).sign()
    rounded = (weight / products.weight_steps(weight)[:, None]).round()
    product = products.integer_product(rounded.char(), torch.ones(64), torch.ones(64))
    assert torch.equal(product(torch.full((9, 72), 255).byte()), (255 * rounded.sum(1) + 1).expand(9, -1))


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

    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    monkeypatch.setattr(builtins, "__import__", watching)
    products._in_onnx_runtime(torch.eye(2).char(), torch.ones(2), torch.zeros(2), False, torch.float32)
    assert set(seen) == {"1"}
