"""Which of a sentence's cues reach a mention. A cue reaches over a list, and stops where a new statement begins.

`left` and `right` hold the kinds of the pieces on each side of the mention, nearest first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from longnote.text.status.cues import Status

Kinds = frozenset[str]
Side = Sequence[Kinds]


def _of_place(*places: str) -> dict[str, Status]:
    return {f"{status} {place}": status for status in Status for place in places}


_BEFORE = _of_place("before", "near")
_NEXT = _of_place("next")
_AFTER = _of_place("after")
_SUFFIX = _of_place("suffix")
_ANSWER = _of_place("answer")
_FORWARD = frozenset(_BEFORE | _NEXT)
_NEAR = frozenset(_of_place("near"))
_STATEMENTS = frozenset({"uncertain before", "uncertain near", "family before"})
_JOINS = frozenset({",", "and", "-"})
_STOPS = frozenset({",", "end", ")"})
_ITEM_ENDS = _JOINS | {"or", "end", "link", ":", "(", ")"}
_FIELD_MARKS = frozenset({":", "-", "?", "("})
_EDGE = frozenset({"end"})
_LONGEST_FIELD = 5
_MOST_WORDS_BEFORE_A_CUE = 7


def reaching(left: Side, right: Side) -> set[Status]:
    """The statuses that the sentence's cues give to the mention."""
    left = _without_asides(left, ")", "(")
    answers = set(_answers(right))
    right = _without_asides(right, "(", ")")
    predicates = answers | set(_following(left, right))
    predicates.update(_statuses(_at(right, 0), _SUFFIX))
    return {*predicates, *_adjacent(left), *_preceding(left, right, bool(predicates))}


def _statuses(kinds: Kinds, of_kind: dict[str, Status]) -> list[Status]:
    return [of_kind[kind] for kind in kinds if kind in of_kind]


def _at(side: Side, place: int) -> Kinds:
    return side[place] if place < len(side) else _EDGE


def _without_asides(side: Side, opening: str, closing: str) -> Side:
    """What is said in brackets stays there."""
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


def _adjacent(left: Side) -> Iterator[Status]:
    """As in "non-smoker" and "not lethargic or agitated", and not in "node negative cancer"."""
    for place, kinds in enumerate(left):
        if not _looks_back(left, place):
            yield from _statuses(kinds, _NEXT)
        is_listed = not kinds and place > 0 and "or" in left[place - 1]
        if not is_listed and not kinds & {"filler", "or"}:
            return


def _looks_back(left: Side, place: int) -> bool:
    """Whether a cue that can face either way has a subject, as in "the pain then resolved"."""
    outer = next((kinds for kinds in left[place + 1 :] if "filler" not in kinds), _EDGE)
    return bool(left[place] & _AFTER.keys()) and not outer


def _answers(right: Side) -> Iterator[Status]:
    """As in "Pneumothorax: none" and "fever (denied)"."""
    for place, kinds in enumerate(right[:_LONGEST_FIELD]):
        if kinds & {",", "end", "verb", "link"}:
            return
        if kinds & _FIELD_MARKS:
            value = [kinds for kinds in right[place:] if not kinds & _FIELD_MARKS]
            before_a_field = any(":" in kinds for kinds in right[place + 3 : place + 5])
            after = _at(value, 1)
            stands_alone = after & _STOPS or before_a_field or "(" in _at(right, place + 2)
            if stands_alone or after & {"link", "preposition"}:
                yield from _statuses(_at(value, 0), _ANSWER)
            if stands_alone or (":" in kinds and (after or not _at(value, 0) & _FORWARD)):
                yield from _statuses(_at(value, 0), _AFTER)
            return


def _following(left: Side, right: Side) -> Iterator[Status]:
    """As in "the effusion and pneumothorax have resolved"."""
    words = 0
    in_open_list = False
    has_verb = False
    for place, kinds in enumerate(right):
        if found := _statuses(kinds, _AFTER):
            after = _at(right, place + 1)
            starts_item = place > 0 and right[place - 1] & _JOINS
            # "Edema and absent pulses", "anemia likely from bleeding"
            has_object = "uncertain before" in kinds or ("negated before" in kinds and after <= {"filler"})
            looks_forward = (kinds & _FORWARD and starts_item) or (has_object and not has_verb)
            is_own = after & _STOPS or not looks_forward
            if is_own and (not in_open_list or (words == 0 and after & _STOPS)):
                yield from found
            return
        if kinds & {"end", "link", "subject", ":", "-"} or kinds & _BEFORE.keys():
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
        if kinds & _ITEM_ENDS:
            break
    return False


@dataclass(slots=True)
class _Way:
    """What lies between a mention and a cue on its left."""

    in_list: bool  # an "or" closes the list that holds the mention
    is_joined: bool = False  # by a comma or "and", with no such "or"
    left_the_item: bool = False
    has_verb: bool = False
    has_subject: bool = False
    has_reason: bool = False  # a link in the mention's own item
    has_new_verb: bool = False  # one that is not the cue's own
    is_cut: bool = False  # for a denial or a hedge

    def cross(self, kinds: Kinds, inner: Kinds, is_statement: bool) -> None:
        """Step over a piece. `inner` is its neighbour on the mention's side."""
        if kinds & _JOINS:
            opens = is_statement or "opener" in inner or "-" in kinds
            self.is_cut |= bool(inner & (_STATEMENTS | {"link"})) or (opens and not self.in_list)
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
            self.is_cut |= bool(inner & _JOINS) and not self.in_list
        elif "verb" in kinds:
            self.has_verb = True
        elif not kinds:
            self.is_cut |= self.has_verb
            self.has_new_verb |= self.has_verb
        self.has_subject |= "subject" in kinds


def _preceding(left: Side, right: Side, has_predicate: bool) -> Iterator[Status]:
    """As in "no effusion or pneumothorax"."""
    is_field = ":" in _at(right, 0)
    is_statement = has_predicate or is_field or _has_predicate(right)
    way = _Way(in_list=_closes_with_or(right))
    for place, kinds in enumerate(left):
        outer = _at(left, place + 1)
        inner = left[place - 1] if place else frozenset()
        if "end" in kinds or (is_field and ":" in kinds | outer and place < len(left) - 1):
            return
        if way.has_subject and kinds & _JOINS and not way.in_list:
            return
        for status in _statuses(kinds, _BEFORE):
            if status == Status.FAMILY:
                # In "a man with a family history of gout was found to have", the verb is the man's.
                is_aside = any("preposition" in each for each in left[place + 1 : place + 3])
                reaches = not way.has_subject and not (is_aside and way.has_new_verb)
            elif status == Status.HYPOTHETICAL and not kinds & _NEAR:
                reaches = not way.has_reason
            else:
                reaches = (
                    not way.is_cut and not _is_complete(left, place) and not (way.is_joined and kinds & _NEAR)
                )
            if reaches:
                yield status
        # "Likely due to" and "denies:" lead to the mention.
        if not (outer & _BEFORE.keys() and kinds & {"link", "preposition", ":", "-"}):
            way.cross(kinds, inner, is_statement)


def _is_complete(left: Side, place: int) -> bool:
    """Whether a cue has said its all, as in "fever: no, cough" and "was not identified in the ulcer"."""
    inner = left[place - 1] if place else frozenset()
    if "negated after" not in left[place]:
        return bool(inner & {",", "and", ")"})
    if left[place] & _NEAR and (_looks_back(left, place) or "verb" in _at(left, place + 1)):
        return True
    return bool(inner & {",", "and", ")", "link", "preposition"})


def _closes_with_or(right: Side) -> bool:
    for kinds in right:
        if "or" in kinds:
            return True
        if kinds & {"end", "verb", "subject", "and"} or kinds & _BEFORE.keys():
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
            return bool(_at(right, place + 1))
        if kinds & _ITEM_ENDS:
            break
    return False
