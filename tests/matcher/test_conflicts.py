from math import nan

import pytest

from longnote.matcher.inputs.conflicts import (
    AGREES,
    CONFLICTS,
    SILENT,
    Traits,
    compare_traits,
    registered_age,
)


@pytest.mark.parametrize(
    ("text", "expected", "outcomes"),
    [
        ("A 40-year-old woman", Traits(-1, 41), (AGREES, AGREES)),
        ("A 40-year-old woman", Traits(1, 44), (CONFLICTS, CONFLICTS)),
        ("A 40-year-old woman", Traits(0, 42), (SILENT, SILENT)),
        ("A 97-year-old man", Traits(1, 300), (AGREES, AGREES)),
        ("Seen, and he agrees", Traits(-1, 40), (SILENT, SILENT)),
    ],
)
def test_only_a_clear_difference_is_a_conflict(text, expected, outcomes):
    assert compare_traits(Traits.of_note(text), expected) == outcomes


def test_a_chart_implies_an_age_at_the_time_of_the_note():
    texts = ["A 40-year-old man", "A 45-year-old man", "A 9-year-old girl", "No traits"]
    assert Traits.of_chart(texts, [0, 5 * 365.25, nan, 0], 10 * 365.25) == (1, 50)
    assert Traits.of_chart([], [], 0) == pytest.approx((0, nan), nan_ok=True)


def test_a_registered_age_is_as_a_note_would_give_it():
    assert registered_age([365.25 * 40.9, 365.25 / 2, nan], 0, 70).tolist() == [40, 0.5, 70]
