import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longnote.encoders.inference.cache import SegmentCache
from longnote.encoders.notes import NoteEncoder
from tests.support.models import WIDTH, recipe_for

BYTES_A_SEGMENT = 3 * WIDTH * 4 + 200


@pytest.fixture(scope="module")
def encoder(tiny_model):
    return NoteEncoder(recipe_for(tiny_model())).encoder


def segments(numbers):
    """Distinct, and each four tokens with its special ones."""
    return [(5 + number % 80, 5 + number // 80) for number in numbers]


@settings(max_examples=25)
@given(shards=st.lists(st.sets(st.integers(0, 25), min_size=1), max_size=6), room=st.integers(0, 30))
def test_views_are_the_encoders_own_whatever_is_evicted(encoder, shards, room):
    cache = SegmentCache(encoder, room * BYTES_A_SEGMENT)
    for shard in map(segments, shards):
        np.testing.assert_allclose(cache(shard)[0], encoder(shard), atol=1e-4, rtol=0)
        assert len(cache.slots) <= room


def test_a_template_is_encoded_once_though_one_off_segments_overflow_the_cache(encoder):
    cache, templates = SegmentCache(encoder, 20 * BYTES_A_SEGMENT), segments(range(5))
    assert [cache(templates)[1] for _ in range(2)] == [5 * 4, 0]
    for start in range(100, 1000, 100):
        assert cache(segments(range(start, start + 100)))[1] == 100 * 4
    assert cache(templates)[1] == 0


def test_old_templates_do_not_shut_out_new_ones(encoder):
    cache = SegmentCache(encoder, 20 * BYTES_A_SEGMENT)
    for shard in [range(20), range(20), range(50, 54)]:
        cache(segments(shard))
    assert cache(segments(range(50, 54)))[1] == 0
