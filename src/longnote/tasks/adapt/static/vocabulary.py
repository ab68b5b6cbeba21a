"""A tokenizer of the corpus's own words. Every token in it is in the notes of several patients."""

from collections.abc import Iterable, Iterator, Sequence

import regex
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from longnote.tasks.adapt.tokens import shared_tokens

UNKNOWN = "[UNK]"  # the first token

# Other programs load the tokenizer, so its rules must fit in a pattern, which both `regex` and `tokenizers` read.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = (
    rf"[{_UNSPACED}]"
    r"|\d{1,40}(?:[.,]\d{1,9}){0,4}"
    rf"|\p{{L}}[^\W_{_UNSPACED}]{{0,79}}(?:[+\-](?!\w))?"  # HER2+ is not HER2-
)
_FIND_WORDS = regex.compile(_WORD).findall

_MOST_WORDS = 40_000
_MOST_PIECES = 10_000
_LONGEST_STEM = 8
_LONGEST_ENDING = 3


def learn_tokenizer(charts: Iterable[Sequence[str]], least_patients: int) -> Tokenizer:
    """WordPiece over the words that these many charts share. A rarer word is spelt with shared pieces.

    The library's own trainer counts occurrences and not patients, so it would keep a name that one chart repeats.
    """
    normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    # A string takes a tenth of the memory of a set.
    distinct = [" ".join(set(_FIND_WORDS(normalizer.normalize_str(" ".join(chart))))) for chart in charts]
    words = shared_tokens((chart.split() for chart in distinct), least_patients, _MOST_WORDS)
    rare = ((word for word in chart.split() if word not in words) for chart in distinct)
    pieces = shared_tokens(({*_pieces(chart)} for chart in rare), least_patients, _MOST_PIECES)
    tokens = [UNKNOWN, *sorted(words | pieces)]
    tokenizer = Tokenizer(models.WordPiece({token: i for i, token in enumerate(tokens)}, unk_token=UNKNOWN))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)
    return tokenizer


def _pieces(words: Iterable[str]) -> Iterator[str]:
    for word in words:
        yield from (word[:end] for end in range(1, min(len(word), _LONGEST_STEM) + 1))
        for length in range(1, _LONGEST_ENDING + 1):
            yield from ("##" + word[start : start + length] for start in range(1, len(word) - length + 1))
