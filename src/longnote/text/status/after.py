"""Which cues reach a mention from its right."""

from collections.abc import Iterator
from itertools import dropwhile

from longnote.text.status.cues import Status
from longnote.text.status.sides import (
    AFTER,
    ANSWER,
    BEFORE,
    ITEM_ENDS,
    JOINS,
    NEXT,
    SUFFIX,
    Side,
    at,
    statuses_in,
    without_asides,
)

_FORWARD = BEFORE | NEXT
_STOPS = frozenset({",", "end", ")"})
_FIELD_MARKS = frozenset({":", "-", "?", "("})
_OF_A_LIST = frozenset({",", "/", "and", "or"})
_LONGEST_FIELD = 5
_MOST_WORDS_BEFORE_A_CUE = 7


def statuses_after(left: Side, right: Side) -> set[Status]:
    """`right` keeps its brackets, which may hold an answer."""
    following = _following(left, without_asides(right, "(", ")"))
    return {*statuses_in(at(right, 0), SUFFIX), *_answers(right), *_replies(left, right), *following}


def _answers(right: Side) -> Iterator[Status]:
    """As in "Pneumothorax: none" and "fever (denied)"."""
    for place, kinds in enumerate(right[:_LONGEST_FIELD]):
        if kinds & {",", "end", "verb", "link"}:
            return
        if kinds & _FIELD_MARKS:
            value = [kinds for kinds in right[place:] if not kinds & _FIELD_MARKS]
            before_a_field = any(":" in kinds for kinds in right[place + 3 : place + 5])
            after = at(value, 1)
            stands_alone = after & _STOPS or before_a_field or "(" in at(right, place + 2)
            if stands_alone or after & {"link", "preposition"}:
                yield from statuses_in(at(value, 0), ANSWER)
            if stands_alone or (":" in kinds and (after or not at(value, 0) & _FORWARD)):
                yield from statuses_in(at(value, 0), AFTER)
            return


def _replies(left: Side, right: Side) -> Iterator[Status]:
    """As in "Fever, chills: denied". Only a verb answers for a whole list, as "Carcinoma, margins: negative" shows."""
    rest = list(dropwhile(_OF_A_LIST.issuperset, right))
    is_reply = at(rest, 0) & {":", "-"} and "verb" in at(rest, 1) and "end" in at(rest, 2)
    after_a_bullet = left[:-1] if left and "-" in left[-1] else left
    if is_reply and all(map(_OF_A_LIST.issuperset, after_a_bullet)):
        yield from statuses_in(rest[1], ANSWER | AFTER)


def _following(left: Side, right: Side) -> Iterator[Status]:
    """As in "the effusion and pneumothorax have resolved"."""
    words = 0
    in_open_list = False
    has_verb = False
    for place, kinds in enumerate(right):
        if found := statuses_in(kinds, AFTER):
            after = at(right, place + 1)
            starts_item = place > 0 and right[place - 1] & JOINS
            # "Edema and absent pulses", "anemia likely from bleeding"
            has_object = "uncertain before" in kinds or ("negated before" in kinds and after <= {"filler"})
            looks_forward = (kinds & _FORWARD and starts_item) or (has_object and not has_verb)
            is_own = after & _STOPS or not looks_forward
            if is_own and (not in_open_list or (words == 0 and after & _STOPS)):
                yield from found
            return
        if kinds & {"end", "link", "subject", ":", "-"} or kinds & BEFORE:
            return
        if kinds & {",", "and", "or"}:
            if has_verb or ("or" not in kinds and _is_object(left)):
                return
            in_open_list = "," in kinds
            words = 0
        elif "verb" in kinds:
            has_verb = True
        elif "filler" not in kinds:
            words += 1
            if has_verb or words > _MOST_WORDS_BEFORE_A_CUE:
                return


def _is_object(left: Side) -> bool:
    """As "fever" is in "he had fever and cultures were negative"."""
    for kinds in left:
        if "verb" in kinds or {"link", "preposition"} <= kinds:
            return True
        if kinds & ITEM_ENDS:
            break
    return False
