"""The heading that a mention stands under, such as "Family history:" or "Return if:"."""

import re

import regex

from longnote.text.status.cues import Cues
from longnote.text.status.phrases import MARKS
from longnote.text.status.sentences import breaks_line
from longnote.text.status.sides import BEFORE, Kinds, Side

_REACH = 1200  # characters from a heading to its section's last mention
_LONGEST_LABEL = 160
_LONGEST_TITLE = 60

_CANDIDATE = regex.compile(r":(?!\d)|(?<![.,;:])\n", regex.REVERSE)
_LABEL_START = re.compile(r"[\n\r.:;!?]")
_CAPITALS = re.compile(r"\b[A-Z][A-Z /]+\Z")
_LINE_BREAK = re.compile(r"[\n\r]")
_END_OF_LINE = re.compile(r"[* \t]{0,80}[\n\r]")
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_ITEM = re.compile(r"\s*(?:[-*+\u2022\u2013\u00b7]|\d{1,2}[.)]\s)")
_LONGEST_ITEM = 5  # words, of one without a bullet


class Sections:
    """The headings of one text. Each is read once, and only if a mention is near it."""

    def __init__(self, text: str, cues: Cues) -> None:
        self._text = text
        self._cues = cues
        self._kinds_at: dict[int, Kinds | None] = {}

    def kinds_above(self, start: int, sentence_start: int, left: Side) -> Kinds:
        """The kinds of the heading, or of the cue that leads into a list, whose section holds a mention."""
        for found in _CANDIDATE.finditer(self._text, max(0, start - _REACH), start):
            if found.start() not in self._kinds_at:
                self._kinds_at[found.start()] = self._read_label(found.start())
            kinds = self._kinds_at[found.start()]
            if kinds is None:
                continue
            is_held = kinds and self._holds(found.end(), start, kinds)
            if is_held and not self._has_moved_on(found.end(), sentence_start, left, kinds):
                return kinds
            break
        return frozenset()

    def _read_label(self, place: int) -> Kinds | None:
        """The kinds of the label that ends here, or None if it is no heading."""
        label = _LABEL_START.split(self._text[max(0, place - _LONGEST_LABEL) : place].rstrip("\r"))[-1]
        is_line = self._text[place] == "\n"
        if is_line and not self._is_title(label, place):
            return None
        capitals = None if is_line else _CAPITALS.search(label[-40:])
        for name in (label, capitals[0]) if capitals else (label,):
            words = [piece.kinds for piece in self._cues.headings.cut(name, 0, len(name))]
            words = [kinds for kinds in words if not kinds & MARKS]
            if len(words) == 1 and words[0]:
                return words[0] - {"other heading"}
        if is_line:
            return frozenset() if label.startswith("#") else None
        kinds = [piece.kinds for piece in self._cues.in_sentences.cut(label, 0, len(label))]
        if _ITEM.match(label) or any("family before" in each for each in kinds[:2]):
            return None  # a line within a section
        if any("hypothetical before" in each for each in kinds):
            return frozenset({"hypothetical before"})
        said = [each for each in kinds if "filler" not in each]
        return said[-1] & BEFORE if said else frozenset()

    def _is_title(self, label: str, place: int) -> bool:
        """Whether a label without a colon has its line to itself, unlike a word at which a line was wrapped."""
        line = _LINE_BREAK.split(self._text[max(0, place - _LONGEST_LABEL) : place].rstrip())[-1]
        return len(line) <= _LONGEST_TITLE and line.strip() == label.strip() and not line.islower()

    def _is_inline(self, first: int) -> bool:
        """Whether the section starts on the line of its heading."""
        return self._text[first - 1] == ":" and not _END_OF_LINE.match(self._text, first)

    def _holds(self, first: int, start: int, kinds: Kinds) -> bool:
        """Whether the layout keeps `start` in the section that begins at `first`."""
        is_inline = self._is_inline(first)
        body = self._text[first:start].lstrip("*").lstrip()
        if _BLANK_LINE.search(body):
            return False
        first = start - len(body)
        breaks = [found.end() for found in _LINE_BREAK.finditer(self._text, first, start)]
        line = next((place for place in reversed(breaks) if breaks_line(self._text, place - 1)), first)
        is_item = bool(_ITEM.match(self._text, line))
        if not kinds & BEFORE:
            return line == first or not is_inline or is_item
        written = _LINE_BREAK.split(self._text[line : start + _LONGEST_TITLE])[0]
        is_short = len(written.split()) <= _LONGEST_ITEM and "." not in body + written
        return not is_inline and (is_item or (is_short and not _ITEM.match(self._text, first)))

    def _has_moved_on(self, first: int, sentence_start: int, left: Side, kinds: Kinds) -> bool:
        """Whether a later sentence has left the section, as it may where a note has lost its line breaks."""
        said = frozenset().union(*left)
        if "family heading" in kinds and "patient" in said:
            return True
        if sentence_start <= first or not self._is_inline(first) or "verb" not in said:
            return False
        earlier = self._cues.in_sentences.cut(self._text, first, sentence_start)
        is_of_a_relative = "subject" in said and any("family before" in piece.kinds for piece in earlier)
        return not is_of_a_relative
