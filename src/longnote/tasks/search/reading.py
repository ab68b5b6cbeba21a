"""Read what a passage says of a query's terms. It is read within its note, where the "no" may stand."""

from collections import defaultdict
from enum import IntEnum
from itertools import takewhile
from typing import NamedTuple

from longnote.tasks.search.question import STATED, Question
from longnote.text.query import Term, holds
from longnote.text.query.pieces import pieces_of
from longnote.text.status import Status

_MARGIN = 200  # characters around a passage, for the rest of a word or a phrase that it cuts


class Fit(IntEnum):
    """How well a passage fits. Each ranks above all the later ones, whatever the scores."""

    SIDE_BY_SIDE = 0  # as the next, and in one phrase
    AS_TYPED = 1  # it states all that the query asks for, in the same forms and with the same denials
    WHOLE = 2
    PART = 3  # it states more of the terms than it denies
    MIXED = 4
    DENIAL = 5  # each mention is negated, hypothetical or of a relative
    NO_WORD = 6


class Reading(NamedTuple):
    fit: Fit
    status: str | None  # the first in the order of `Status` that any mention has


def read_passage(question: Question, note: str, start: int, end: int) -> Reading:
    first = start
    while first > max(start - _MARGIN, 0) and not note[first - 1].isspace():
        first -= 1
    pieces = list(takewhile(lambda piece: piece.start < end + _MARGIN, pieces_of(note, first)))
    mentions = [
        (term, mention)
        for term in question.terms
        for mention in question.finders[term].mentions_among(note, pieces)
        if start <= mention.start < end
    ]
    if not mentions:
        return Reading(Fit.NO_WORD, None)
    found = question.statuses(note, [mention[:2] for _, mention in mentions])
    is_as_typed: dict[Term, bool] = defaultdict(bool)  # of the terms that it states
    for (term, mention), status in zip(mentions, found, strict=True):
        if status in question.agreeing[term]:
            is_as_typed[term] |= question.is_as_typed(term, mention)
        elif status in STATED:
            is_as_typed.setdefault(term, False)
    denied = {term for term, _ in mentions} - set(is_as_typed)
    fit = _fit(question, is_as_typed, len(denied))
    if fit == Fit.AS_TYPED and question.phrase and question.phrase.mentions_among(note, pieces):
        fit = Fit.SIDE_BY_SIDE
    return Reading(fit, min(found, key=list(Status).index).value)


def _fit(question: Question, stated: dict[Term, bool], denied: int) -> Fit:
    if holds(question.ideal, lambda term: stated.get(term, False)):
        return Fit.AS_TYPED
    if holds(question.ideal, stated.__contains__):
        return Fit.WHOLE
    if len(stated) > denied:
        return Fit.PART
    return Fit.MIXED if stated else Fit.DENIAL


def is_mentioned(question: Question, term: Term, note: str, must_state: bool = False) -> bool:
    spans = [mention[:2] for mention in question.finders[term].mentions(note)]
    return any(status in STATED for status in question.statuses(note, spans)) if must_state else bool(spans)
