"""Text to token ids. Tokenising is most of what a CPU must do to feed a GPU."""

from collections.abc import Callable
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

Tokenize = Callable[[list[str]], list[list[int]]]

_MOST_CHARACTERS = 4_000_000  # of words kept: some 100 MB of memory
_WORDS_AT_ONCE = 1024
_BY_CHARACTER = {"BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "StripAccents"}
_AT_BLANKS = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}
_IDS_ALONE = dict.fromkeys(
    ["add_special_tokens", "return_attention_mask", "return_token_type_ids", "verbose"], False
)


def tokenizing(tokenizer: Any) -> Tokenize:
    """A fast function from texts to token ids. It adds no special tokens, and never truncates."""
    return _ByWord(tokenizer) if _is_wordwise(tokenizer) else partial(_whole, tokenizer)


def _whole(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    return tokenizer(texts, **_IDS_ALONE)["input_ids"]


def _is_wordwise(tokenizer: Any) -> bool:
    """Whether no rule looks across a blank, as is so of BERT's, unless a token was added that holds one."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    splitting = _steps(getattr(backend, "pre_tokenizer", None))
    return (
        set(_steps(getattr(backend, "normalizer", None))) <= _BY_CHARACTER
        and not _AT_BLANKS.isdisjoint(splitting[:1])
        and "Metaspace" not in splitting  # which may treat a text's first word apart
        and all(token.split() == [token] for token in tokenizer.get_added_vocab())
    )


def _steps(stage: Any) -> list[str]:
    """The kinds of a normaliser's or pre-tokeniser's steps, in order."""
    if type(stage).__name__ == "Sequence":
        return [kind for step in stage for kind in _steps(step)]
    return [] if stage is None else [type(stage).__name__]


class _ByWord:
    """Tokenises each distinct word once, which gives the same ids several times faster."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.known: dict[str, tuple[int, ...]] = {}
        self.characters = 0

    def __call__(self, texts: list[str]) -> list[list[int]]:
        if self.characters > _MOST_CHARACTERS:
            self.known, self.characters = {}, 0
        # Not split(), which takes some control characters for blanks, where BERT deletes them.
        words = [text.replace("\n", " ").split(" ") for text in texts]
        new = list(set(chain.from_iterable(words)).difference(self.known))
        for start in range(0, len(new), _WORDS_AT_ONCE):
            self._learn(new[start : start + _WORDS_AT_ONCE])
        return [list(chain.from_iterable(map(self.known.__getitem__, text))) for text in words]

    def _learn(self, words: list[str]) -> None:
        found = self.tokenizer(words, is_split_into_words=True, **_IDS_ALONE)
        ids, bounds = tuple(found["input_ids"]), np.searchsorted(found.word_ids(), np.arange(len(words) + 1))
        self.known.update(zip(words, (ids[a:b] for a, b in pairwise(bounds.tolist())), strict=True))
        self.characters += sum(map(len, words))
