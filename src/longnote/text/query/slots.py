"""What a term asks for, word by word."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from longnote.text.query.inflections import inflections
from longnote.text.query.pieces import Piece, can_join, is_unspaced, pieces_of
from longnote.text.query.tree import Term

# While a term is split into words, a letter that no note uses stands for its *.
_STAR = "\u01c2"
_STARS = re.compile(r"\*+")
_NUMBER_BESIDE_A_STAR = re.compile(rf"[\d.]+{_STAR}|{_STAR}\.?\d")
_NAME_BEFORE_A_NUMBER = re.compile(r"[^\W\d]{2,5}(?=\d)")
_POSSESSIVE = re.compile(r"['\u2019][sS]$")
LONGEST_ABBREVIATION = 5


@dataclass(frozen=True, repr=False)
class Slot:
    """One word of a term. In a text, hyphens may divide it, as in "x-ray" or at the end of a line."""

    typed: str  # folded, with * for a wildcard
    forms: frozenset[str]
    sign: str = ""  # without one, any sign will do
    in_capitals: bool = False
    hyphens: frozenset[int] = frozenset()  # the places of the query's own, where a space will do too
    number_at: int | None = None  # where "CA 125" has the space that CA125 lacks
    follows_a_stop: bool = False

    @cached_property
    def wildcard(self) -> re.Pattern[str] | None:
        return re.compile(".*".join(map(re.escape, self.typed.split("*")))) if "*" in self.typed else None

    @cached_property
    def beginnings(self) -> frozenset[str]:
        return frozenset(form[:end] for form in self.forms for end in range(1, len(form)))


def slots_of(term: Term, language: str) -> list[Slot]:
    text = _STARS.sub(_STAR, term.text)
    runs = _runs(text)
    is_phrase = len(runs) > 1
    is_shouted = text.isupper() and " " in text
    slots = []
    for before, run in zip([None, *runs], runs, strict=False):
        typed = "".join(piece.text for piece in run).replace(_STAR, "*")
        written = _POSSESSIVE.sub("", text[run[0].start : run[-1].end])
        is_abbreviation = written.isalpha() and written.isupper() and len(typed) <= LONGEST_ABBREVIATION
        in_capitals = (
            is_abbreviation and "*" not in typed and not (is_phrase and (is_shouted or len(typed) == 1))
        )
        if "*" in typed or (term.is_quoted and not is_phrase):
            forms = frozenset([typed])
        elif in_capitals:
            forms = frozenset([typed, typed + "s"] if len(typed) > 1 else [typed])
        else:
            forms = inflections(typed, language, with_verbs=not term.is_quoted)
        name = _NAME_BEFORE_A_NUMBER.match(typed)
        slot = Slot(
            typed,
            forms,
            sign=run[-1].sign,
            in_capitals=in_capitals,
            hyphens=frozenset(accumulate(len(piece.text) for piece in run[:-1])),
            number_at=name.end() if name else None,
            follows_a_stop=before is not None
            and bool(re.search("[.!?]", text[before[-1].end : run[0].start])),
        )
        slots.append(slot)
    return slots


def _runs(text: str) -> list[list[Piece]]:
    """The pieces of a term, grouped into its words."""
    runs: list[list[Piece]] = []
    for piece in _pieces_with_stars(text):
        if runs and _is_hyphenated(text, runs[-1][-1], piece):
            runs[-1].append(piece)
        else:
            runs.append([piece])
    return runs


def _pieces_with_stars(text: str) -> list[Piece]:
    """A star stays with the number beside it, as in E11.* or 250*. Beside a script without spaces it is needless."""
    pieces: list[Piece] = []
    for piece in pieces_of(text):
        last = pieces[-1] if pieces else None
        gap = text[last.end : piece.start] if last else " "
        if last and gap in ("", ".") and _NUMBER_BESIDE_A_STAR.search(last.text[-1] + gap + piece.text[0]):
            pieces[-1] = Piece(last.text + gap + piece.text, piece.sign, last.start, piece.end)
        else:
            pieces.append(piece)
    if any(is_unspaced(piece.text) for piece in pieces):
        return [piece for piece in pieces if piece.text != _STAR]
    return pieces


def _is_hyphenated(text: str, first: Piece, second: Piece) -> bool:
    if _STAR in first.text + second.text:
        return second.text[0].isdigit() and can_join(text, first, second)
    return can_join(text, first, second)
