"""The words of clinical text, each in one spelling.

- A sign belongs to its word: HER2+, ER-/PR-, Rh(-), 3+. A hyphen between words and a dash do not.
- A number is one word, and its unit is another: 1.4, and 500mg as 500 mg.
- A short name keeps its number, and an abbreviation loses its dots: IL-6 is il6, and b.i.d. is bid.
- Case, accents, ligatures and a possessive's ending make no difference. No word is too common to be kept.
- A script without spaces gives each pair of neighbouring characters, so that any phrase in it can be found.

Saved models depend on these rules. To change one, see `tokenisers`.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import regex

UNSPACED = (
    r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc\uff70]&&[\p{L}\p{Nl}]]"
)
_LETTER = rf"[[\p{{L}}\p{{Nl}}]--{UNSPACED}]"
_INVISIBLE = r"[\u00ad\u200c\u200d\u2060]"  # a soft hyphen, and the joiners
_INNER = rf"[{_LETTER}\p{{M}}\p{{N}}{_INVISIBLE}]"
_HYPHEN = r"[\-\u2010\u2011]"
_MINUS = r"[\-\u2010-\u2013\u207b\u2212\uff0d]"
_PLUS = r"[+\u207a\uff0b]"

_WORD = regex.compile(
    rf"""
    (?P<unspaced> (?:{UNSPACED}\p{{M}}*+)++ )
    | (?P<body>
        \d++ (?:[.,]\d++)*+ | (?<![\w.)\]]) \.\d++ | \p{{No}}++         # 12, 1.4, .5, ½
        | (?<=\d) [xX] (?=\d)                                           # of 2x3
        | {_LETTER} (?:\.{_LETTER}(?!{_INNER}))++                       # b.i.d
        | {_LETTER}{{1,5}}+ {_HYPHEN} \d{{1,3}}+ (?![.,/]\d) {_INNER}*+   # IL-6, but not the reading in BP-120/80
        | {_LETTER} {_INNER}*+ (?:(?<=\d)\.\d++)?                       # HbA1c, E11.9
    )
    (?:
        ['\u2019] [sS] (?!{_INNER})
        | [(\uff08] (?P<bracketed> {_PLUS}++ | {_MINUS} ) [)\uff09]
        | (?P<plus> {_PLUS}++ ) (?! \d | /?{_MINUS} )
        | (?P<minus> {_MINUS} ) (?! {_INNER} | {UNSPACED} | {_MINUS} | [(\[<>] | \.\d | /{_PLUS} )
    )?
    """,
    regex.VERBOSE | regex.V1,
)
_CHUNK = re.compile(r"\S+")
# Words that need only lower case, or a number, between punctuation.
_PLAIN = re.compile(
    r"[(\[]?([a-zA-Z\u0410-\u044f]++(?:-[a-zA-Z\u0410-\u044f]++)*+[0-9]*+|[0-9]++(?:[.,][0-9]++)*+)[%)\].,:;]*+"
)
_DASH_BEFORE_A_READING = re.compile(r"-(?= +\d)")
_TOKEN = re.compile(r"\w+|[^\w\s]")
_CHARACTER = regex.compile(r".\p{M}*")
_IS_PLUS = regex.compile(_PLUS).match
_IS_INNER = regex.compile(_INNER, regex.V1).match
# The breve of the Cyrillic short i makes another letter, and is no accent.
_IGNORED = regex.compile(rf"(?!(?<=\u0438)\u0306)[\u0300-\u036f]|{_INVISIBLE}|{_HYPHEN}|\s|(?<=\p{{L}})\.")

# The hyphen after these waits for a later word, as in "pre- and postoperative".
_PREFIXES = frozenset({"bi", "co", "de", "in", "low", "mid", "non", "one", "pre", "re", "sub", "two", "uni"})
_LONGEST_IN_ANY_CASE = 3
_LONGEST_MARKER = 6

_MOST_REMEMBERED = 100_000
_LONGEST_REMEMBERED = 32


class Word(NamedTuple):
    """A word, and the characters of the text that it stands for."""

    text: str
    start: int
    end: int
    is_abbreviation: bool  # written as ALL or IgA are, and not as "all" or "All"

    @property
    def unsigned(self) -> str:
        return self.text.rstrip("+-")


def words(text: str) -> list[str]:
    """The words of a text, in order."""
    found: list[str] = []
    for chunk in _blank_dashes(text).split():
        if chunk.isalpha() and chunk.isascii():
            found.append(chunk.lower())
        else:
            found += _WORDS_OF_CHUNK[chunk]
    return found


def find_words(text: str) -> Iterator[Word]:
    """The same words as `words` gives, with their places."""
    for chunk in _CHUNK.finditer(_blank_dashes(text)):
        yield from _split_chunk(chunk[0], chunk.start())


def tokens(text: str) -> list[str]:
    """Runs of letters and digits, and each punctuation mark, as written. They serve models of style and order."""
    return _TOKEN.findall(text)


def fold(word: str) -> str:
    """The one spelling of a word that has no sign."""
    if word.isascii() and word.isalnum():
        return word.lower()
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", word).casefold())
    return unicodedata.normalize("NFC", _IGNORED.sub("", decomposed))


def _blank_dashes(text: str) -> str:
    """The dash in "CRP- 12" is no sign. This is the only rule that looks past a space."""
    return _DASH_BEFORE_A_READING.sub(" ", text.replace("\u2013 ", "- "))


def _split_chunk(chunk: str, offset: int) -> Iterator[Word]:
    """The words of a run of characters without a space."""
    for found in _WORD.finditer(chunk):
        start = offset + found.start()
        body = found["body"]
        if body is None:
            yield from _character_pairs(found[0], start)
        elif spelling := fold(body):
            sign = _sign(found) if found.end() > found.end("body") else ""
            is_unused = not sign and (found["plus"] or found["minus"])
            end = start + len(body if is_unused else found[0])
            spelling = "0" + spelling if body[0] == "." else spelling
            yield Word(spelling + sign, start, end, _is_abbreviation(body))


def _character_pairs(run: str, offset: int) -> Iterator[Word]:
    spans = [character.span() for character in _CHARACTER.finditer(run)]
    pairs = [(first[0], second[1]) for first, second in pairwise(spans)]
    for start, end in pairs or spans:
        yield Word(fold(run[start:end]), offset + start, offset + end, False)


def _sign(found: regex.Match[str]) -> str:
    """The sign after a word, unless it more likely joins two words or is a dash."""
    if found["bracketed"]:
        return "+" if _IS_PLUS(found["bracketed"]) else "-"
    if found["plus"]:
        joins_words = _IS_INNER(found.string, found.end()) and not _is_marker(found["body"])
        return "" if joins_words else "+"
    return "-" if found["minus"] and _is_marker(found["body"]) else ""


def _is_marker(written: str) -> bool:
    """Whether a word looks like the name of something that is positive or negative: Rh, cd20, HBsAg."""
    if not written[0].isalpha() or written.lower() in _PREFIXES:
        return False
    if len(written) <= _LONGEST_IN_ANY_CASE or any(map(str.isdigit, written)):
        return True
    return len(written) <= _LONGEST_MARKER and _is_abbreviation(written)


def _is_abbreviation(written: str) -> bool:
    return written[1:] != written[1:].lower()


class _WordsOfChunk(dict[str, tuple[str, ...]]):
    """Most chunks recur, and most others are a plain word or a number. Neither kind needs the whole pattern."""

    def __missing__(self, chunk: str) -> tuple[str, ...]:
        if plain := _PLAIN.fullmatch(chunk):
            found = tuple(plain[1].lower().split("-"))
        else:
            found = tuple([word.text for word in _split_chunk(chunk, 0)])
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        if len(chunk) <= _LONGEST_REMEMBERED:
            self[chunk] = found
        return found


_WORDS_OF_CHUNK = _WordsOfChunk()
