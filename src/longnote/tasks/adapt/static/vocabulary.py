"""A tokenizer of the corpus's own words. Every token in it is in the notes of several patients."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import regex
from scipy import sparse
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from longnote.sharding import row_batches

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
_TEXTS_AT_ONCE = 256


def learn_tokenizer(charts: Iterable[Sequence[str]], least_patients: int) -> Tokenizer:
    """WordPiece over the words that these many charts share. A rarer word is spelt with shared pieces.

    The library's own trainer counts occurrences and not patients, so it would keep a name that one chart repeats.
    """
    normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    # A string takes a tenth of the memory of a set.
    distinct = [" ".join(set(_FIND_WORDS(normalizer.normalize_str(" ".join(chart))))) for chart in charts]
    words = _commonest((chart.split() for chart in distinct), least_patients, _MOST_WORDS)
    rare = ((word for word in chart.split() if word not in words) for chart in distinct)
    pieces = _commonest(({*_pieces(chart)} for chart in rare), least_patients, _MOST_PIECES)
    tokens = [UNKNOWN, *sorted(words | pieces)]
    tokenizer = Tokenizer(models.WordPiece({token: i for i, token in enumerate(tokens)}, unk_token=UNKNOWN))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)
    return tokenizer


def count_tokens(tokenizer: Tokenizer, texts: Sequence[str]) -> sparse.csr_array:
    """How often each text holds each token. The unknown token is not counted."""
    counted = [sparse.csr_array((0, tokenizer.get_vocab_size()), dtype=np.float32)]
    for rows in row_batches(len(texts), _TEXTS_AT_ONCE):
        encoded = [
            np.array(each.ids, np.int32) for each in tokenizer.encode_batch_fast([texts[i] for i in rows])
        ]
        ids = np.concatenate(encoded)
        places = np.arange(len(rows), dtype=np.int32).repeat(list(map(len, encoded)))
        shape = (len(rows), tokenizer.get_vocab_size())
        counted.append(sparse.csr_array(((ids > 0).astype(np.float32), (places, ids)), shape))
    counts = sparse.vstack(counted, format="csr")
    counts.eliminate_zeros()
    return counts


def _commonest(charts: Iterable[Iterable[str]], least_patients: int, most: int) -> set[str]:
    patients: Counter[str] = Counter()
    for chart in charts:
        patients.update(chart)
    shared = [token for token, count in patients.items() if count >= least_patients]
    return set(sorted(shared, key=lambda token: (-patients[token], token))[:most])


def _pieces(words: Iterable[str]) -> Iterator[str]:
    for word in words:
        yield from (word[:end] for end in range(1, min(len(word), _LONGEST_STEM) + 1))
        for length in range(1, _LONGEST_ENDING + 1):
            yield from ("##" + word[start : start + length] for start in range(1, len(word) - length + 1))
