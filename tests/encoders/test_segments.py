import pytest
from hypothesis import given
from hypothesis import strategies as st

from longnote.encoders.inputs.sentences import split_sentences
from longnote.encoders.segments import window_starts


@given(length=st.integers(0, 3000), room=st.integers(1, 600), data=st.data())
def test_windows_cover_every_token_and_stop_at_the_first_that_reaches_the_end(length, room, data):
    stride = data.draw(st.integers(1, room))
    starts = list(window_starts(length, room, stride))
    assert {token for start in starts for token in range(start, start + room)} >= set(range(length))
    assert starts == [stride * i for i in range(len(starts))]
    assert [start + room >= length for start in starts] == [False] * (len(starts) - 1) + [True]


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("Chest is\nclear. No edema.", ["Chest is clear.", "No edema."]),
        ("Plan\n\nwean oxygen", ["Plan", "wean oxygen"]),
        ("Plan\r\n \t\r\nwean\r\noxygen", ["Plan", "wean oxygen"]),
        ("Fever, e.g. of 38.5 degrees.", ["Fever, e.g. of 38.5 degrees."]),
    ],
)
def test_a_blank_line_ends_a_sentence_and_a_line_break_does_not(text, sentences):
    assert split_sentences(text) == sentences


def test_a_french_title_does_not_end_a_sentence():
    assert split_sentences("Vu par le Dr. X et Mme. Y. Pas de fièvre.", "fr")[0].startswith(
        "Vu par le Dr. X et Mme. Y"
    )


@given(st.text(st.sampled_from("ab A.?!\n\"'()1é,:-*[]"), max_size=80), st.sampled_from(["en", "fr"]))
def test_splitting_loses_no_text(text, language):
    assert "".join("".join(split_sentences(text, language)).split()) == "".join(text.split())
