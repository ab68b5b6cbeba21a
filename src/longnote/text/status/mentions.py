"""Settle each mention's status from its sentence and its section."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import lru_cache, partial
from operator import attrgetter

from longnote.settings import PathLike
from longnote.text.status.after import statuses_after
from longnote.text.status.before import statuses_before
from longnote.text.status.cues import Status, load_cues
from longnote.text.status.sections import Sections
from longnote.text.status.sentences import sentence_around
from longnote.text.status.sides import without_asides

# "If no fever" denies nothing, "no family history of gout" gives it to no relative.
_PRECEDENCE = (Status.HYPOTHETICAL, Status.NEGATED, Status.FAMILY, Status.UNCERTAIN)
_DENIALS = {"negated before", "negated near"}
_REACH = 60  # words and marks on either side
_START = attrgetter("start")
_END = attrgetter("end")


def statuses(
    text: str, spans: Iterable[tuple[int, int]], language: str, cue_file: PathLike | None = None
) -> list[Status]:
    """The status of each mention text[start:end]. Words within a mention are no cues for it."""
    cues = load_cues(language, cue_file)
    cut = lru_cache(maxsize=64)(partial(cues.in_sentences.cut, text))
    sections = Sections(text, cues)

    def status_of(start: int, end: int) -> Status:
        sentence = sentence_around(text, start, end)
        pieces = cut(*sentence)
        first = bisect_right(pieces, start, key=_END)
        stop = bisect_left(pieces, end, key=_START)
        before = pieces[max(0, first - _REACH) : first]
        if first < stop and pieces[first].start < start:  # the "no" of "no change" does deny "change"
            before += cut(pieces[first].start, start)
        left = without_asides([piece.kinds for piece in reversed(before)], ")", "(")
        right = [piece.kinds for piece in pieces[stop : stop + _REACH]]
        is_marked_present = text.endswith("(+)", start, end)  # as in "fever(+) cough(-)"
        found = set() if is_marked_present else statuses_after(left, right)
        found |= statuses_before(left, without_asides(right, "(", ")"), has_predicate=bool(found))
        if first < stop and pieces[first].start == start and pieces[first].kinds & _DENIALS:
            found.discard(Status.NEGATED)  # "no fever, no distress" states "no distress"
        for kind in sections.kinds_above(start, sentence[0], left):
            if kind == "request heading":
                found.add(Status.HYPOTHETICAL if Status.UNCERTAIN in found else Status.UNCERTAIN)
            else:
                found.add(Status(kind.split()[0]))
        return next((status for status in _PRECEDENCE if status in found), Status.AFFIRMED)

    return [status_of(start, end) for start, end in spans]
