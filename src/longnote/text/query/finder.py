"""Find the mentions of one term."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from longnote.text.query.pieces import Piece, can_join, pieces_of
from longnote.text.query.prefilter import pattern_of, starts_a_word
from longnote.text.query.slots import Slot, slots_of
from longnote.text.query.tree import Term

_SPACE = re.compile(r"\s|$")
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n|[\u3002\uff01\uff1f]")  # or a stop that never ends an abbreviation
_STOP = re.compile(r"[.!?]\S*\s")
_DENYING_SIGN = re.compile(r"\([-\u2013\u2212]\)\Z")
_LONGEST_INITIALS = 2  # of "C. Diff" or "St. John", where the dot ends no sentence
_SHORTEST_NAME = 4  # in lower case, "covid 19" is a name and "her 2" is not


class Mention(NamedTuple):
    start: int
    end: int
    form: str  # as written, with one space for each run of white space


class _Attempt(NamedTuple):
    """A mention that has been matched in part."""

    start: int
    slot: int
    spelled: str  # as much of that slot's word as has been read


class Finder:
    """Finds a term in texts. Make one for each term, and keep it."""

    def __init__(self, term: Term, language: str = "en") -> None:
        self.slots = slots_of(term, language)

    @cached_property
    def prefilter(self) -> str:
        """An RE2 pattern, for `regexp_matches`, that matches every text in which the term is mentioned."""
        return ("(?:^|[^A-Za-z])" if starts_a_word(self.slots) else "") + pattern_of(self.slots)

    @cached_property
    def _candidate(self) -> re.Pattern[str]:
        return re.compile(pattern_of(self.slots))

    def mentions(self, text: str) -> list[Mention]:
        """The mentions in a text, in order. None overlaps another. Only the places that might be one are read."""
        return _distinct(text, self._around_candidates(text))

    def mentions_among(self, text: str, pieces: Iterable[Piece]) -> list[Mention]:
        """The same, for a caller who has `pieces_of(text)` already."""
        return _distinct(text, self._spans(text, pieces, len(text)))

    def _around_candidates(self, text: str) -> Iterator[tuple[int, int]]:
        needs_a_gap = starts_a_word(self.slots)
        place = 0
        while place < len(text) and (candidate := self._candidate.search(text, place)):
            start = candidate.start()
            place = start + 1
            before = text[start - 1 : start]
            if needs_a_gap and before.isascii() and before.isalpha():
                continue
            space = _SPACE.search(text, place)
            place = space.start() if space else len(text)
            while start and not text[start - 1].isspace():
                start -= 1
            yield from self._spans(text, pieces_of(text, start), place)

    def _spans(self, text: str, pieces: Iterable[Piece], limit: int) -> Iterator[tuple[int, int]]:
        """The mentions that start before `limit`."""
        attempts: list[_Attempt] = []
        previous = Piece("", "", 0, 0)
        first = self.slots[0]
        openings = None if first.wildcard else first.forms | first.beginnings
        for piece in pieces:
            if not attempts and openings and piece.text not in openings and piece.end < limit:
                continue
            going_on = [each for each in attempts if self._may_go_on(each, text, previous, piece)]
            if piece.start < limit:
                going_on.append(_Attempt(piece.start, 0, ""))
            attempts = []
            for start, number, spelled in going_on:
                slot = self.slots[number]
                star = "*" if spelled and text[previous.end : piece.start] == "*" else ""
                word = spelled + star + piece.text
                if slot.wildcard or word in slot.beginnings:
                    attempts.append(_Attempt(start, number, word))
                if not _fills(slot, word, text, piece):
                    continue
                if number + 1 < len(self.slots):
                    attempts.append(_Attempt(start, number + 1, ""))
                else:
                    yield start, _end_of(slot, text, piece)
            if not attempts and piece.end >= limit:
                return
            previous = piece

    def _may_go_on(self, attempt: _Attempt, text: str, previous: Piece, piece: Piece) -> bool:
        slot = self.slots[attempt.slot]
        gap = text[previous.end : piece.start]
        if not attempt.spelled:
            return not _parts_sentences(gap, previous, text[piece.start], slot.follows_a_stop)
        if slot.wildcard and "*" in attempt.spelled + gap:  # the text has the query's own, as in TPMT*3A
            return gap in ("", "*") and slot.typed.startswith(attempt.spelled + gap + piece.text)
        if slot.wildcard:
            return len(gap) == 1 and piece.text[:1].isdigit() and can_join(text, previous, piece)
        if can_join(text, previous, piece):
            return not slot.in_capitals
        if len(attempt.spelled) == slot.number_at:
            name = text[previous.start : previous.end]
            is_a_name = name.isupper() or len(name) >= _SHORTEST_NAME or slot.number_at in slot.hyphens
            return is_a_name and gap.isspace() and not _BLANK_LINE.search(gap)
        return len(attempt.spelled) in slot.hyphens and gap.isspace() and not _BLANK_LINE.search(gap)


def _fills(slot: Slot, word: str, text: str, last: Piece) -> bool:
    if not (slot.wildcard.fullmatch(word) if slot.wildcard and "*" not in word else word in slot.forms):
        return False
    if slot.sign and slot.sign != last.sign:
        return False
    return not slot.in_capitals or _is_in_capitals(text[last.start : last.end], is_plural=word != slot.typed)


def _end_of(slot: Slot, text: str, last: Piece) -> int:
    """Unless the query has it too, the sign of "fever(-)" is left outside, where it can deny the mention."""
    sign = None if slot.sign else _DENYING_SIGN.search(text, last.start, last.end)
    return sign.start() if sign else last.end


def _is_in_capitals(written: str, is_plural: bool) -> bool:
    """DVTs is the plural of DVT, but AIDS is not that of AID."""
    name = re.split(r"['\u2019]", written)[0].rstrip("+-()")
    return name.removesuffix("s").isupper() and name.endswith("s") == is_plural


def _parts_sentences(gap: str, previous: Piece, following: str, is_stop_expected: bool) -> bool:
    if _BLANK_LINE.search(gap):
        return True
    if is_stop_expected or following.islower() or not _STOP.search(gap):
        return False
    return len(previous.text) > _LONGEST_INITIALS or not previous.text.isalpha()


def _distinct(text: str, spans: Iterable[tuple[int, int]]) -> list[Mention]:
    """Of those that overlap, the first and longest."""
    mentions: list[Mention] = []
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not mentions or start >= mentions[-1].end:
            mentions.append(Mention(start, end, " ".join(text[start:end].split())))
    return mentions
