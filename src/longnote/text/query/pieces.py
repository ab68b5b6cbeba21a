"""The pieces that a query is matched against: the words of `text.words`, some of them cut finer.

IL-6 is two pieces, so that "covid" finds COVID-19. In a script without spaces each character is one.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import regex

from longnote.text.words import UNSPACED, find_words, fold

HYPHENS = "-\u2010\u2011"

_CHUNK = re.compile(r"\S+")
_NAME_AND_NUMBER = re.compile(rf"(.+?)[{HYPHENS}](?=\d)")
_CHARACTERS = regex.compile(rf"{UNSPACED}\p{{M}}*+", regex.V1)
_SEAM = re.compile(rf"(?<!['\u2019][sS])[{HYPHENS}](?:[ \t]*\r?\n[ \t]*)?")
_AFTER_A_SIGN = re.compile(r" +\d")


class Piece(NamedTuple):
    text: str  # folded, and without its sign
    sign: str
    start: int
    end: int


def is_unspaced(text: str) -> bool:
    return not text.isascii() and bool(_CHARACTERS.match(text))


def can_join(text: str, first: Piece, second: Piece) -> bool:
    """Whether only a hyphen divides two pieces, so that they may be one word. Those of 2-3 are never 23."""
    if first.text[-1:].isdigit() and second.text[:1].isdigit():
        return False
    return bool(_SEAM.fullmatch(text, first.end - len(first.sign), second.start))


def pieces_of(text: str, start: int = 0) -> Iterator[Piece]:
    """The pieces from `start`, which must not lie within a run of characters without a space. It reads no further
    than it is asked to.
    """
    for chunk in _CHUNK.finditer(text, start):
        written = chunk[0]
        if written.isascii() and written.isalpha():
            yield Piece(written.lower(), "", *chunk.span())
        else:
            yield from _pieces_of_chunk(text, *chunk.span())


def _pieces_of_chunk(text: str, offset: int, limit: int) -> Iterator[Piece]:
    reading = _AFTER_A_SIGN.match(text, limit)  # which turns the sign of "CRP- 12" into a dash
    reached = offset
    for word in find_words(text[offset : reading.end() if reading else limit]):
        start = offset + word.start
        end = offset + word.end
        if start >= limit:
            return
        sign = word.text[len(word.unsigned) :]
        if is_unspaced(text[start]):
            for character in _CHARACTERS.finditer(text, max(start, reached), end):
                yield Piece(fold(character[0]), "", *character.span())
        elif name := _NAME_AND_NUMBER.match(text, start, end):
            folded = fold(name[1])
            yield Piece(folded, "", start, name.end(1))
            yield Piece(word.unsigned[len(folded) :], sign, name.end(), end)
        else:
            yield Piece(word.unsigned, sign, start, end)
        reached = end
