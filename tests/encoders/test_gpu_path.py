"""What can be shown of the GPU path without one. `benchmarks/gpu.py` checks the rest on a card."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch

import longnote
from longnote.encoders.gpu import prepare_gpu
from longnote.encoders.inference import attention
from longnote.encoders.inference.forward import SegmentEncoder
from longnote.encoders.notes import NoteEncoder
from longnote.encoders.pooling import note_statistics, side_by_side
from tests.support.models import WIDTH, recipe_for, sentence_of
from tests.support.reference import Reference

TEXTS = [sentence_of(length, length) for length in (3, 9, 9, 17, 40)]


def attend_within_bounds(query, key, value, query_bounds, key_bounds, longest_query, longest_key):
    """The kernel's documented contract, by a plain loop."""
    assert query_bounds.dtype == key_bounds.dtype == torch.int32
    assert longest_query == longest_key == query_bounds.diff().max()
    assert query.stride(-1) == key.stride(-1) == value.stride(-1) == 1
    pieces = []
    for start, stop in pairwise(query_bounds.tolist()):
        scores = torch.einsum("qhd,khd->hqk", query[start:stop], key[start:stop]) / query.shape[-1] ** 0.5
        pieces.append(torch.einsum("hqk,khd->qhd", scores.softmax(-1), value[start:stop]))
    return torch.cat(pieces)


def test_the_fused_kernel_is_given_each_segments_bounds(tiny_model, monkeypatch):
    monkeypatch.setattr(attention, "has_flash_attention", lambda *_: True)
    monkeypatch.setattr(attention, "varlen_attn", attend_within_bounds)
    encoder = NoteEncoder(recipe_for(tiny_model()))
    assert not encoder.encoder.fallback
    table = encoder(TEXTS).statistics()
    expected = [Reference(tiny_model()).note(text) for text in TEXTS]
    np.testing.assert_allclose(
        side_by_side(table, note_statistics("tokens", "mean_max")), expected, atol=1e-4
    )


@pytest.mark.parametrize("flash", [False, True])
@pytest.mark.parametrize("family", ["bert", "camembert"])
def test_no_batch_waits_for_the_device(tiny_model, monkeypatch, family, flash):
    """The meta device holds no values, so it fails any step that would wait for one or mix in the host's."""
    monkeypatch.setattr(attention, "has_flash_attention", lambda *_: flash)
    checkpoint = recipe_for(tiny_model(family)).checkpoint
    model = checkpoint.load_model(torch.float16).to("meta")
    encoder = SegmentEncoder(model, checkpoint.load_tokenizer(), token_budget=40)
    views = encoder.launch([tuple(range(7, 7 + length)) for length in (3, 9, 9, 17, 30)])
    assert (views.shape, views.dtype, views.device.type) == ((5, 3, WIDTH), torch.float32, "meta")


def test_a_written_padding_token_takes_the_position_that_roberta_gives_it(tiny_model):
    model, text = tiny_model("camembert"), "a b <pad> c d"
    table = NoteEncoder(recipe_for(model))([text]).statistics()
    found = side_by_side(table, note_statistics("tokens", "mean_max"))
    np.testing.assert_allclose(found[0], Reference(model).note(text), atol=1e-4)


def attend_across_bounds(query, key, value, *bounds):
    whole = torch.tensor([0, len(query)], dtype=torch.int32)
    return attend_within_bounds(query, key, value, whole, whole, len(query), len(query))


def lack_the_kernel(*arguments):
    raise RuntimeError("no kernel image is available")


@pytest.mark.parametrize(
    ("kernel", "said"), [(attend_across_bounds, "differs"), (lack_the_kernel, "no kernel image")]
)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_fast_path_that_is_wrong_or_fails_is_reported_and_not_used(
    tiny_model, tmp_path, monkeypatch, caplog, kernel, said, precision
):
    monkeypatch.setattr(attention, "has_flash_attention", lambda *_: True)
    monkeypatch.setattr(attention, "varlen_attn", kernel)
    notes = pd.DataFrame({"note_id": list("abcde"), "patient_id": "1", "text": TEXTS})
    longnote.embed(notes, out=tmp_path, model=tiny_model(), precision=precision)
    assert [said in line for line in caplog.messages if "the plain one is used" in line] == [True]
    expected = [Reference(tiny_model()).note(text) for text in TEXTS]
    found = longnote.read_vectors(tmp_path, "notes")[1]
    np.testing.assert_allclose(found, expected, atol=1e-4 if precision == "fp32" else 0.3)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_a_right_fast_path_is_kept_even_without_torchs_private_functions(tiny_model, monkeypatch, precision):
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    encoder = NoteEncoder(recipe_for(tiny_model()), precision=precision).encoder
    assert (type(encoder.states).__name__, encoder.fallback) == ("PackedBert", "")


def test_attention_on_a_gpu_is_not_left_to_cudnn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with torch.nn.attention.sdpa_kernel(list(torch.nn.attention.SDPBackend.__members__.values())[1:]):
        assert torch.backends.cuda.cudnn_sdp_enabled()
        prepare_gpu()
        assert torch.backends.cuda.flash_sdp_enabled() and not torch.backends.cuda.cudnn_sdp_enabled()
