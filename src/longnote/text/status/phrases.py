"""Cut a sentence into known phrases, other words and punctuation, in one pass."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_LETTERS = rf"[^\W_{_UNSPACED}]++"
_WORD = rf"\d++(?:[.,:/]\d++)++|{_LETTERS}(?:[\u0300-\u036f]++(?:{_LETTERS})?)*+"
# Dots, quotes, and hyphens that join words say nothing.
_MARK = rf"[{_UNSPACED},;:?()\[\]/+=&|\u2013\u2014\u2212\u2610\u3001\uff0c\uff1a]|(?<!\w)-|-(?!\w)"
_TOKEN = re.compile(f"{_WORD}|{_MARK}")
_TOKEN_OF_A_CUE = re.compile(rf"(?:{_WORD})\*?|{_MARK}")
_SAME_MARKS = dict(zip("\u2013\u2014\u2212\u3001\uff0c\uff1a=|", "---,,:::", strict=True))
_NO_KINDS: frozenset[str] = frozenset()
_KINDS_OF_MARK = {mark: frozenset({mark}) for mark in ",:?()-/"} | {";": frozenset({"end"})}
MARKS = _NO_KINDS.union(*_KINDS_OF_MARK.values())


class Piece(NamedTuple):
    start: int
    end: int
    kinds: frozenset[str]  # none for a plain word; a punctuation mark is its own kind


def spellings(phrase: str) -> list[str]:
    """The tokens of a phrase in a cue file."""
    return [_spell(token) for token in _TOKEN_OF_A_CUE.findall(phrase)]


@lru_cache(maxsize=10_000)
def _spell(token: str) -> str:
    """Accents stay, as they alone tell the French "a" from "à" and the Spanish "si" from "sí"."""
    return _SAME_MARKS.get(token) or unicodedata.normalize("NFKC", token).casefold()


@dataclass(slots=True)
class Phrases:
    """A trie of words."""

    kinds: frozenset[str] = _NO_KINDS
    by_word: dict[str, "Phrases"] = field(default_factory=dict)
    by_beginning: dict[str, "Phrases"] = field(default_factory=dict)
    beginnings: tuple[str, ...] = ()

    def put(self, phrase: tuple[str, ...], kinds: frozenset[str]) -> None:
        """Give a phrase these kinds. "uncertain after" replaces "negated after", and leaves "negated before"."""
        node = self
        for word in phrase:
            children = node.by_beginning if word.endswith("*") else node.by_word
            key = word.removesuffix("*")
            if key not in children:
                children[key] = Phrases()
                node.beginnings = tuple(node.by_beginning)
            node = children[key]
        places = {kind.split()[-1] for kind in kinds} | {"false"}
        node.kinds = kinds | {kind for kind in node.kinds if kind.split()[-1] not in places}

    def cut(self, text: str, start: int, end: int) -> list[Piece]:
        """The pieces of text[start:end]. Of phrases that overlap the first wins, and then the longest."""
        tokens = list(_TOKEN.finditer(text, start, end))
        words = [_spell(token[0]) for token in tokens]
        pieces = []
        first = 0
        while first < len(words):
            stop, kinds = self._longest(words, first)
            if "false" in kinds:
                kinds = _NO_KINDS
            if stop <= first + 1:
                stop = first + 1
                kinds |= _KINDS_OF_MARK.get(words[first], _NO_KINDS)
            pieces.append(Piece(tokens[first].start(), tokens[stop - 1].end(), kinds))
            first = stop
        return pieces

    def _longest(self, words: list[str], at: int) -> tuple[int, frozenset[str]]:
        best = (at if self.kinds else 0, self.kinds)
        if at == len(words):
            return best
        word = words[at]
        if word not in self.by_word and not word.startswith(self.beginnings):
            return best
        children = [self.by_word[word]] if word in self.by_word else []
        if self.beginnings:
            children += [child for key, child in self.by_beginning.items() if word.startswith(key)]
        for child in children:
            stop, kinds = child._longest(words, at + 1)
            # The answer "no evidence" leaves its "no" a cue in "no evidence of".
            if stop == best[0] or (stop > best[0] and all(kind.endswith("answer") for kind in kinds)):
                best = (stop, kinds | best[1])
            elif stop > best[0]:
                best = (stop, kinds)
        return best
