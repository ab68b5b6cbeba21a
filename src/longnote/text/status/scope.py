"""Which of a sentence's cues reach a mention.

A cue reaches over a list, and stops where another clause begins. Each function takes the pieces on either side of
the mention, nearest first.
"""

from collections.abc import Iterator, Sequence

from longnote.text.status.cues import Status

Kinds = frozenset[str]
Side = Sequence[Kinds]

_BEFORE = {f"{status} before": status for status in Status}
_NEXT = {f"{status} next": status for status in Status}
_AFTER = {f"{status} after": status for status in Status}
_ANSWER = {f"{status} answer": status for status in Status}
_HEDGES = frozenset({"uncertain before", "uncertain next"})
_JOINS = frozenset({",", "and", "-"})
_ITEM_ENDS = _JOINS | {"or", "end", "link", ":", "(", ")"}
_FIELD_MARKS = frozenset({":", "-", "?", "("})
_SLIGHT = frozenset({"filler", "verb"})
_OF_A_CLAUSE = (Status.FAMILY, Status.HYPOTHETICAL)  # the others are said of a noun and its list
_MOST_WORDS_BEFORE_A_CUE = 7


def reaching(left: Side, right: Side) -> set[Status]:
    """The statuses that the sentence's cues give to the mention."""
    left = _without_asides(left, ")", "(")
    found = {*_answers(right), *_following(left, _without_asides(right, "(", ")"))}
    return found | {*_adjacent(left), *_preceding(left, right, has_predicate=bool(found))}


def _statuses(kinds: Kinds, of_kind: dict[str, Status]) -> list[Status]:
    return [of_kind[kind] for kind in kinds if kind in of_kind]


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
    """As in "not in distress" and "non-smoker"."""
    for place, kinds in enumerate(left):
        if not _is_answer(left, place):
            yield from _statuses(kinds, _NEXT)
        if "filler" not in kinds:
            return


def _answers(right: Side) -> Iterator[Status]:
    """As in "Pneumothorax: none" and "fever (denied)"."""
    for place, kinds in enumerate(right[:5]):
        if kinds & _FIELD_MARKS:
            rest = [kinds for kinds in right[place:] if not kinds <= _FIELD_MARKS or not kinds]
            if rest:
                stands_alone = (
                    len(rest) == 1 or rest[1] & {",", "end", ")"} or _starts_field(right[place + 2 :])
                )
                if stands_alone or ":" in kinds:
                    yield from _statuses(rest[0], _AFTER)
                if stands_alone:
                    yield from _statuses(rest[0], _ANSWER)
            return
        if kinds & {",", "end", "verb"}:
            return


def _starts_field(right: Side) -> bool:
    return any(":" in kinds for kinds in right[1:3]) and not right[0]


def _is_answer(left: Side, place: int) -> bool:
    """Whether the "no" here is that of "Fever: no, cough"."""
    follows_a_field = place + 1 < len(left) and left[place + 1] & _FIELD_MARKS
    return bool(follows_a_field and place and left[place - 1] & {",", ")"})


def _preceding(left: Side, right: Side, has_predicate: bool) -> Iterator[Status]:
    """As in "no effusion or pneumothorax"."""
    is_field = bool(right) and ":" in right[0]
    is_list = _has_or(right)
    has_verb = _has_verb(right)
    is_cut = False  # from a denial or a hedge
    joined = False
    has_subject = False
    verb_at = None
    for place, kinds in enumerate(left):
        if "end" in kinds or (is_field and ":" in kinds):
            return
        for status in _statuses(kinds, _BEFORE):
            if _is_answer(left, place) or (is_field and place + 1 < len(left) and ":" in left[place + 1]):
                return
            # In "he had no fever and the cough was mild", each has its own verb.
            is_own_clause = joined and has_verb and ("verb" in kinds or _has_verb(left[place + 1 :]))
            if status in _OF_A_CLAUSE or not (is_cut or is_own_clause):
                yield status
        if kinds & _JOINS:
            if has_subject:
                return
            opens = place > 0 and left[place - 1] & (_HEDGES | {"opener"})
            is_apart = opens or has_predicate or is_field or "-" in kinds
            is_cut = is_cut or verb_at is not None or bool(is_apart and not is_list)
            joined = joined or not is_list
        elif "or" in kinds:
            is_list = True
        elif (
            "link" in kinds
            or (not kinds and verb_at is not None)
            or (":" in kinds and place + 1 < len(left) and not _statuses(left[place + 1], _BEFORE))
        ):
            is_cut = True
        if "verb" in kinds and not _is_listed(left, place):
            verb_at = place
        has_subject = has_subject or "subject" in kinds


def _is_listed(left: Side, place: int) -> bool:
    return place + 1 < len(left) and "or" in left[place + 1]


def _has_or(right: Side) -> bool:
    """Whether the mention is in a list that an "or" closes."""
    for kinds in right:
        if "or" in kinds:
            return True
        if kinds & {"end", "link", "verb", "subject", "negated before", "uncertain before"}:
            break
    return False


def _has_verb(side: Side) -> bool:
    """Whether a verb stands between the mention and the end of its item."""
    for kinds in side:
        if "verb" in kinds:
            return True
        if kinds & _ITEM_ENDS:
            break
    return False


def _following(left: Side, right: Side) -> Iterator[Status]:
    """As in "the effusion and pneumothorax have resolved"."""
    words = 0
    awaits_conjunction = False
    has_verb = False
    for place, kinds in enumerate(right):
        found = _statuses(kinds, _AFTER)
        # In "edema and absent pulses", the cue belongs to the next word.
        takes_next = _statuses(kinds, _NEXT | _BEFORE) and place + 1 < len(right) and not right[place + 1]
        is_alone = place == 1 and len(right) == 2
        if found and (is_alone or not awaits_conjunction) and not (takes_next and words):
            yield from found
        if found or kinds & {"end", "link", "subject", ":", "-"} or _statuses(kinds, _BEFORE):
            return
        if kinds & {",", "and", "or"}:
            if has_verb or ("or" not in kinds and _has_verb(left)):
                return
            awaits_conjunction = "," in kinds
            words = 1
        elif "verb" in kinds:
            has_verb = True
        elif not kinds & _SLIGHT:
            words += 1
            if has_verb or words > _MOST_WORDS_BEFORE_A_CUE:
                return
