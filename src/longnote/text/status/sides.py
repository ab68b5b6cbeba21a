"""A side is what stands to the left or right of a mention: the kinds of each piece, nearest first."""

from collections.abc import Sequence
from functools import cache

from longnote.text.status.cues import Status

Kinds = frozenset[str]
Side = Sequence[Kinds]


def _of_place(*places: str) -> Kinds:
    return frozenset(f"{status} {place}" for status in Status for place in places)


BEFORE = _of_place("before", "near")
NEAR = _of_place("near")
NEXT = _of_place("next")
SUFFIX = _of_place("suffix")
AFTER = _of_place("after")
ANSWER = _of_place("answer")
JOINS = frozenset({",", "and", "-"})
ITEM_ENDS = JOINS | {"or", "end", "link", ":", "(", ")"}
EDGE = frozenset({"end"})


@cache
def statuses_in(kinds: Kinds, wanted: Kinds) -> tuple[Status, ...]:
    return tuple(Status(kind.split()[0]) for kind in kinds & wanted)


def at(side: Side, place: int) -> Kinds:
    return side[place] if place < len(side) else EDGE


def without_asides(side: Side, opening: str, closing: str) -> Side:
    """What is said in brackets stays there."""
    if closing not in frozenset().union(*side):
        return side
    kept: list[Kinds] = []
    opened: list[int] = []
    for kinds in side:
        if closing in kinds and opened:
            del kept[opened.pop() :]
            continue
        if opening in kinds:
            opened.append(len(kept))
        kept.append(kinds)
    return kept
