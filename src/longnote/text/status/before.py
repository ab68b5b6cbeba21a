"""Which cues reach a mention from its left. A cue reaches over a list, and stops where a new statement begins."""

from collections.abc import Iterator
from dataclasses import dataclass

from longnote.text.status.cues import Status
from longnote.text.status.sides import (
    AFTER,
    BEFORE,
    EDGE,
    ITEM_ENDS,
    JOINS,
    NEAR,
    NEXT,
    Kinds,
    Side,
    at,
    statuses_in,
)

_OF_A_NOUN = {Status.NEGATED, Status.UNCERTAIN}  # the others are said of a whole clause
_STATEMENTS = frozenset({"uncertain before", "uncertain near", "family before", "link"})


def statuses_before(left: Side, right: Side, has_predicate: bool) -> set[Status]:
    """`has_predicate` says that a cue after the mention already speaks of it."""
    return {*_adjacent(left), *_preceding(left, right, has_predicate)}


def _adjacent(left: Side) -> Iterator[Status]:
    """As in "non-smoker" and "not lethargic or agitated", and not in "node negative cancer"."""
    for place, kinds in enumerate(left):
        if kinds & NEXT and not _looks_back(left, place):
            yield from statuses_in(kinds, NEXT)
        is_listed = not kinds and place > 0 and "or" in left[place - 1]
        if not is_listed and not kinds & {"filler", "or"}:
            return


def _looks_back(left: Side, place: int) -> bool:
    """Whether a cue that can face either way has a subject, as in "the pain then resolved"."""
    outer = next((kinds for kinds in left[place + 1 :] if "filler" not in kinds), EDGE)
    return bool(left[place] & AFTER) and not outer


@dataclass(slots=True)
class _Way:
    """What lies between a mention and a cue on its left."""

    in_list: bool  # an "or" closes the list that holds the mention
    is_joined: bool = False  # by a comma or "and", with no such "or"
    left_the_item: bool = False
    has_verb: bool = False
    is_passive: bool = False  # "no opacity is seen to suggest"
    has_subject: bool = False
    has_reason: bool = False  # a link in the mention's own item
    has_new_verb: bool = False  # one that is not the cue's own
    is_cut: bool = False  # for a denial or a hedge

    def cross(self, kinds: Kinds, inner: Kinds, is_statement: bool) -> None:
        """Step over a piece. `inner` is its neighbour on the mention's side."""
        if kinds & JOINS:
            opens = is_statement or "opener" in inner or "-" in kinds
            self.is_cut |= bool(inner & _STATEMENTS) or (opens and not self.in_list)
            self.is_cut |= self.has_verb
            self.has_new_verb |= self.has_verb
            self.is_joined |= not self.in_list
            self.left_the_item = True
        elif "or" in kinds:
            self.in_list = True
            self.left_the_item = True
            self.has_verb = False  # "did not have a fever or report pain"
        elif "preposition" in kinds:
            self.is_cut |= not self.left_the_item or ("link" in kinds and not self.in_list)
        elif kinds & {"link", ":"}:
            self.is_cut = True
            self.has_reason |= "link" in kinds and not self.left_the_item
        elif "participle" in kinds:
            self.is_cut |= bool(inner & JOINS) and not self.in_list
        elif "verb" in kinds:
            self.has_verb = True
            self.is_passive = self.left_the_item and "participle" in inner
        elif "uncertain before" in kinds:
            self.left_the_item = True  # "no opacity in the lung to suggest pneumonia"
        elif not kinds:
            self.is_cut |= self.has_verb and not self.is_passive
            self.has_new_verb |= self.has_verb
        self.has_subject |= "subject" in kinds


def _preceding(left: Side, right: Side, has_predicate: bool) -> Iterator[Status]:
    """As in "no effusion or pneumothorax"."""
    undecided = set(statuses_in(BEFORE & frozenset().union(*left), BEFORE))
    is_field = ":" in at(right, 0)
    is_statement = has_predicate or is_field or _has_predicate(right)
    way = _Way(in_list=_closes_with_or(right))
    for place, kinds in enumerate(left):
        if not undecided or (way.is_cut and undecided <= _OF_A_NOUN):
            return
        outer = at(left, place + 1)
        inner = left[place - 1] if place else frozenset()
        if "end" in kinds or (is_field and ":" in kinds | outer and place < len(left) - 1):
            return
        if way.has_subject and kinds & JOINS and not way.in_list:
            return
        for status in statuses_in(kinds, BEFORE):
            if status == Status.FAMILY:
                # In "a man with a family history of gout was found to have", the verb is the man's.
                is_aside = any("preposition" in each for each in left[place + 1 : place + 3])
                reaches = not way.has_subject and not (is_aside and way.has_new_verb)
            elif status == Status.HYPOTHETICAL and not kinds & NEAR:
                # A cue with a verb, as "the differential includes", ends with its statement. "If" goes on.
                is_over = "verb" in kinds and (way.has_new_verb or (is_statement and way.is_joined))
                reaches = not way.has_reason and not is_over
            else:
                is_too_far = way.is_cut or (way.is_joined and kinds & NEAR)
                reaches = not is_too_far and not _is_complete(left, place)
            if reaches:
                undecided.discard(status)
                yield status
        # "Likely due to" and "denies:" lead to the mention.
        if not (outer & BEFORE and kinds & {"link", "preposition", ":", "-"}):
            way.cross(kinds, inner, is_statement)


def _is_complete(left: Side, place: int) -> bool:
    """Whether a cue has said its all, as in "fever: no, cough" and "was not identified in the ulcer"."""
    inner = left[place - 1] if place else frozenset()
    if "negated after" not in left[place]:
        return bool(inner & {",", "and", ")"})
    if left[place] & NEAR and (_looks_back(left, place) or "verb" in at(left, place + 1)):
        return True
    return bool(inner & {",", "and", ")", "link", "preposition"})


def _closes_with_or(right: Side) -> bool:
    for kinds in right:
        if "or" in kinds:
            return True
        if kinds & {"end", "verb", "subject", "and"} or kinds & BEFORE:
            break
        if "link" in kinds and "preposition" not in kinds:
            break
    return False


def _has_predicate(right: Side) -> bool:
    """As in "no fever, cough is worse". The "is seen" that ends a list belongs to all of it."""
    for place, kinds in enumerate(right):
        if "verb" in kinds:
            return not any("participle" in each for each in right[place : place + 3])
        if "opener" in kinds and "filler" not in kinds:
            return bool(at(right, place + 1))
        if kinds & ITEM_ENDS:
            break
    return False
