import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from longnote.encoders.catalog import ENCODERS
from longnote.encoders.inference import packed
from longnote.encoders.notes import NoteEncoder
from longnote.encoders.pooling import note_statistics, side_by_side
from longnote.errors import InputError
from tests.support.models import FAMILIES, WIDTH, recipe_for, sentence_of
from tests.support.reference import Reference


def encoder_for(model, name="bert_te_sliding", precision="fp32", **options):
    return NoteEncoder(recipe_for(model, name, **options), precision=precision)


def vectors(encoded, name="bert_te_sliding", pooling="mean_max"):
    return side_by_side(encoded.statistics(), note_statistics(ENCODERS[name].readout, pooling))


def notes_around(room):
    """Sentences just under, at and over the window, alone and among others."""
    edges = [sentence_of(length, length) for length in (room - 1, room, room + 1, 2 * room + 3)]
    return [
        *edges,
        sentence_of(1),
        "\n\n".join([sentence_of(4), edges[2], sentence_of(4), sentence_of(9, 3)]),
    ]


@pytest.mark.parametrize("name", [name for name in ENCODERS if name != "native"])  # see test_native.py
@pytest.mark.parametrize("family", FAMILIES)
def test_vectors_equal_a_plain_loop(tiny_model, family, name):
    model, texts = tiny_model(family), notes_around(room=30)
    encoded, reference = encoder_for(model, name, window=32)(texts), Reference(model)
    for pooling in ("avg", "max", "mean_max"):
        expected = [reference.note(text, name, pooling, window=32) for text in texts]
        np.testing.assert_allclose(vectors(encoded, name, pooling), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("family", "name", "window"),
    [
        ("bert", "bert_te_sliding", 512),
        ("xlnet", "bert_cls_sliding", 512),
        ("longformer", "longformer", 4096),
    ],
)
def test_the_default_window_and_stride_are_the_papers(tiny_model, family, name, window):
    model, texts = tiny_model(family, 4096), notes_around(room=window - 2)
    expected = [Reference(model).note(text, name, window=window, stride=256) for text in texts]
    np.testing.assert_allclose(vectors(encoder_for(model, name)(texts), name), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("onednn", [False, True])
def test_both_cpu_kernels_give_the_same_vectors(tiny_model, monkeypatch, onednn):
    if onednn and not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(packed, "prefers_onednn", lambda: onednn)
    texts = notes_around(room=30)
    expected = [Reference(tiny_model()).note(text, window=32) for text in texts]
    np.testing.assert_allclose(
        vectors(encoder_for(tiny_model(), window=32)(texts)), expected, atol=1e-4, rtol=0
    )


@pytest.fixture(scope="module", params=["bert", "xlnet", "longformer", "modernbert"])
def small_window(request, tiny_model):
    return encoder_for(tiny_model(request.param), window=24)


@settings(max_examples=10)
@given(
    lengths=st.lists(st.lists(st.integers(1, 60), min_size=1, max_size=3), min_size=2, max_size=5),
    budget=st.integers(1, 400),
)
def test_a_vector_is_independent_of_its_batch_and_shard(small_window, lengths, budget):
    texts = ["\n\n".join(sentence_of(n, n) for n in note) for note in lengths]
    small_window.encoder.token_budget = 1
    alone = np.vstack([vectors(small_window([text])) for text in texts])
    small_window.encoder.token_budget = budget
    np.testing.assert_allclose(vectors(small_window(texts)), alone, atol=1e-4, rtol=0)


def test_each_distinct_segment_is_encoded_once(tiny_model):
    copied, fresh = sentence_of(10), sentence_of(6, 1)
    encoded = encoder_for(tiny_model())([f"{copied}\n\n{copied}", f"{fresh}\n\n{copied.upper()}"])
    assert encoded.tokens_encoded == (10 + 2) + (6 + 2)


def test_a_difference_after_token_600_is_seen_or_counted(tiny_model):
    texts = [f"{sentence_of(600)} {ending}" for ending in ("a b c", "x y z")]
    sliding, cut = encoder_for(tiny_model())(texts), encoder_for(tiny_model(), "bert_te")(texts)
    assert not np.allclose(*vectors(sliding), atol=1e-3)
    np.testing.assert_array_equal(*vectors(cut))
    counted = ["tokens", "tokens_truncated", "sentences_windowed", "segments"]
    assert [sliding.segments.counts[name][0] for name in counted] == [603, 0, 1, 2]
    assert [cut.segments.counts[name][0] for name in counted] == [603, 93, 0, 1]


def test_noise_gets_a_vector(tiny_model):
    noise = "".join(random.Random(0).choices("ab\x00\x07\x1b\ufffd\u200b", k=500))
    found = vectors(encoder_for(tiny_model())([noise, "x" * 50_000, "a.b," * 12_500, "\ufffd"]))
    assert found.shape == (4, 4 * WIDTH)
    assert np.isfinite(found).all()


def test_bf16_stays_close_to_fp32(tiny_model):
    exact, rounded = (
        vectors(encoder_for(tiny_model(), precision=p)([sentence_of(20)])) for p in ("fp32", "bf16")
    )
    assert rounded.dtype == np.float32
    assert 0 < np.abs(exact - rounded).max() < 0.2


def limit_memory(encoder, most_tokens):
    real = encoder.states

    def states(batch):
        if batch.ids.size > most_tokens:
            raise torch.OutOfMemoryError
        return real(batch)

    encoder.states = states


def test_the_token_budget_halves_until_a_batch_fits(tiny_model):
    encoder, texts = encoder_for(tiny_model()), [sentence_of(30, i) + f" {i % 10}" for i in range(20)]
    expected = vectors(encoder(texts))
    limit_memory(encoder.encoder, 100)
    np.testing.assert_allclose(vectors(encoder(texts)), expected, atol=1e-4, rtol=0)
    assert 50 < encoder.encoder.token_budget <= 100


def test_a_segment_that_never_fits_is_an_error(tiny_model):
    encoder = encoder_for(tiny_model())
    limit_memory(encoder.encoder, 10)
    with pytest.raises(InputError, match="--window"):
        encoder([sentence_of(30)])
