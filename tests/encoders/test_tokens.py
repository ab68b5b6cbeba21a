import pytest
import transformers
from hypothesis import example, given
from hypothesis import strategies as st

from longnote.encoders.inputs import tokens

PIECES = [*"aZ9 \n\t\r.,[]#é\u0301\u00a0\u200b\x00\x1c\x85中Σ", "[SEP]", "[MASK]", "sepsis", "x" * 101, "  "]


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), min_size=1, max_size=4))
@example([" ".join(map(str, range(3000))), ""])
def test_word_by_word_gives_the_tokenizers_own_ids(tokenizer, texts):
    tokenize, expected = tokens.tokenizing(tokenizer), tokenizer(texts, add_special_tokens=False)["input_ids"]
    assert [tokenize(texts), tokenize(texts)] == [expected, expected]


def test_the_words_kept_are_bounded(tokenizer, monkeypatch):
    monkeypatch.setattr(tokens, "_MOST_CHARACTERS", 100)
    tokenize = tokens.tokenizing(tokenizer)
    for number in range(1000, 1200):
        assert tokenize([f"a {number}"]) == tokenizer([f"a {number}"], add_special_tokens=False)["input_ids"]
    assert 0 < len(tokenize.known) < 30


def test_an_added_token_may_hold_a_blank(tiny_model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model())
    tokenizer.add_tokens(["heart rate"])
    assert tokens.tokenizing(tokenizer)(["heart rate"]) == [[len(tokenizer) - 1]]
