"""A regular expression that matches raw text wherever a term is mentioned, and seldom elsewhere.

It keeps to the syntax that RE2 (in DuckDB and Arrow) and Python's `re` share.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import chain, groupby, takewhile

from longnote.text.query.pieces import HYPHENS
from longnote.text.query.slots import Slot
from longnote.text.words import fold

# What `fold` drops from a word, and a hyphen at the end of a line.
_DROPPED = (
    rf"(?:[.{chr(0x300)}-{chr(0x36F)}{chr(0xAD)}{chr(0x200C)}{chr(0x200D)}{chr(0x2060)}]|[{HYPHENS}]\s*)*"
)
_BETWEEN_WORDS = "(?:[^0-9A-Za-z\u0410-\u044f\u4e00-\u9fa5]|['\u2019][sS])*"
_REST_OF_A_WORD = "[^ ]*"
_NO_LETTER = "(?:[^A-Za-z]|$)"
# Marks may be stored in any order, or within their letter.
_ANY_MARK = r"[^\x00-\x7f]?"
_FOLDABLE = (range(0x20000), range(0x2F800, 0x2FA20))


def pattern_of(slots: list[Slot]) -> str:
    """It matches from within the first word of a mention."""
    pattern = _BETWEEN_WORDS.join(map(_word, slots))
    pattern = pattern.removeprefix(_REST_OF_A_WORD + _DROPPED)
    return pattern + (_NO_LETTER if _is_letter(slots[-1].typed[-1]) else "")


def starts_a_word(slots: list[Slot]) -> bool:
    """Whether no ASCII letter can stand just before the match."""
    return _is_letter(slots[0].typed[0])


def _is_letter(character: str) -> bool:
    return character.isascii() and character.isalpha()


def _word(slot: Slot) -> str:
    forms = [_steps(form, slot) for form in sorted(slot.forms)]
    shared = [steps[0] for steps in takewhile(lambda steps: len(set(steps)) == 1, zip(*forms, strict=False))]
    endings = ["".join(steps[len(shared) :]) for steps in forms]
    return "".join(shared) + (f"(?:{'|'.join(endings)})" if len(forms) > 1 else "")


def _steps(form: str, slot: Slot) -> list[str]:
    """A pattern for each character of a form, with what may come before it."""
    letters: list[str] = []
    may_part = set()
    for place, character in enumerate(form):
        if place in slot.hyphens or place == slot.number_at:
            may_part.add(len(letters))
        is_implied = place == 0 and form.startswith("0.")  # ".5" is read as 0.5
        letters += [] if is_implied else _decomposed(character)
    spelling = "".join(letters)
    capitals = len(_decomposed(slot.typed)) if slot.in_capitals else 0
    steps = []
    for place in range(len(spelling)):
        before = _BETWEEN_WORDS if place in may_part else _DROPPED
        steps.append((before if place else "") + _character(spelling, place, place < capitals))
    return steps


def _character(spelling: str, place: int, is_capital: bool) -> str:
    """A ligature stands for several characters. It matches the first, so the others are optional."""
    character = spelling[place]
    if character == "*":
        return _REST_OF_A_WORD
    if unicodedata.combining(character):
        return _ANY_MARK
    written = set() if is_capital and _is_letter(character) else {character}
    is_optional = False
    for source, folded in _sources()[character]:
        for offset in [offset for offset, each in enumerate(folded) if each == character]:
            before = zip(reversed(folded[:offset]), reversed(spelling[:place]), strict=False)
            after = zip(folded[offset:], spelling[place:], strict=False)
            if "*" in spelling or all(ours == theirs for ours, theirs in chain(before, after)):
                written.add(source)
                is_optional |= offset > 0 and place > 0 and spelling[place - 1] in (folded[offset - 1], "*")
    return _one_of(written) + ("?" if is_optional else "")


def _one_of(characters: Iterable[str]) -> str:
    ranges = []
    for _, group in groupby(enumerate(sorted(characters)), lambda item: ord(item[1]) - item[0]):
        run = [re.escape(character) for _, character in group]
        ranges.append(f"{run[0]}-{run[-1]}" if len(run) > 2 else "".join(run))
    return f"[{''.join(ranges)}]"


def _decomposed(folded: str) -> str:
    return re.sub("[.\u0300-\u036f]", "", unicodedata.normalize("NFD", folded))


@cache
def _sources() -> dict[str, list[tuple[str, str]]]:
    """For each character, the others whose folded spelling has it, each with that spelling."""
    sources = defaultdict(list)
    for source in map(chr, chain(*_FOLDABLE)):
        if source.casefold() == source and unicodedata.is_normalized("NFKD", source):
            continue
        if unicodedata.category(source)[0] in "LMN":
            folded = _decomposed(fold(source))
            for character in set(folded):
                sources[character].append((source, folded))
    return sources
