"""Parse a query. NOT binds most tightly, then words side by side (or AND), and OR least."""

import re
from collections.abc import Callable
from functools import cache
from threading import Lock
from typing import NoReturn

import pyparsing as pp

from longnote.errors import InputError
from longnote.text.query.tree import And, Node, Not, Or, Term, terms_of
from longnote.text.words import words

_QUOTES = '"“”„«»'
_END = rf"(?![^\s(){_QUOTES}])"
_SIGN = r"\((?:\++|[-\u2010-\u2013\u2212])\)"  # of Rh(-)
_WORD = rf"[^\s(){_QUOTES}]+(?:{_SIGN}[^\s(){_QUOTES}]*)*"
_INITIAL = r"(?:[A-Za-z]\. +(?=[a-z]))?"  # C. diff is one name
_LEADING_MINUS = rf"-(?=[^\W\d]|[*({_QUOTES}])"  # but not that of -2.5
_OPERATOR = re.compile(rf"\b(?:AND|OR|NOT)\b|(?<![^\s(]){_LEADING_MINUS}")
_BRACKET = re.compile(rf"(?P<sign>{_SIGN})|[()]")
_SHORTEST_SENTENCE = 6  # words
_SHOWN_AROUND = 35
_BUSY = Lock()  # pyparsing's first call of an action is not safe among threads


def parse(query: str) -> Node:
    """The tree of a query. Raises InputError, with a message that points at the place."""
    query = re.sub(r"\s", " ", query)  # pyparsing skips only ASCII's blanks
    if len(query.split()) >= _SHORTEST_SENTENCE and not _OPERATOR.search(query):
        query = _BRACKET.sub(lambda found: found["sign"] or " ", query)  # in prose, one may be left open
    try:
        with _BUSY:
            found = _grammar().parse_string(query, parse_all=True)
    except pp.ParseBaseException as error:
        raise InputError(_pointing(query, error.loc, error.msg)) from None
    except RecursionError:
        raise InputError("The query has too many brackets within brackets.") from None
    if not found:
        raise InputError("The query holds no word.")
    tree: Node = found[0]
    return tree


class ProseError(InputError):
    """The query can rank notes, but it does not say who is to count."""


def parse_criteria(query: str) -> Node:
    """`parse` for a cohort. As a word, the "not" of `gout not allopurinol` would require what it should exclude."""
    tree = parse(query)
    for term in terms_of(tree):
        if not term.is_quoted and term.text.upper() in ("AND", "OR", "NOT"):
            raise ProseError(
                f"Write {term.text.upper()} in capitals. To find the word itself, or a phrase that holds it, "
                "put that in double quotes."
            )
    return tree


@cache
def _grammar() -> pp.ParserElement:
    """Punctuation that stands alone gives no token, so that a sentence is a query too."""
    and_, or_, not_ = (pp.Regex(name + _END).suppress() for name in ("AND", "OR", "NOT"))
    phrase = pp.Regex(rf"[{_QUOTES}][^{_QUOTES}]*[{_QUOTES}]").set_parse_action(_phrase)
    open_quote = pp.Char(_QUOTES).set_parse_action(_refusal("this quotation mark is never closed"))
    word = ~(and_ | or_ | not_) + pp.Regex(_INITIAL + _WORD).set_parse_action(_word)

    either = pp.Forward()
    operand = pp.Forward()
    closed = pp.Suppress("(") + pp.Opt(either) + pp.Suppress(")")
    open_bracket = pp.Literal("(").set_parse_action(_refusal("this bracket is never closed"))
    negation = ((not_ | pp.Regex(_LEADING_MINUS).suppress()) + operand).set_parse_action(_negation)
    stray = _stray_operator()
    operand <<= negation | phrase | open_quote | closed | open_bracket | word

    both = (operand + pp.ZeroOrMore(pp.Opt(and_) + operand)).set_parse_action(_joining(And))
    either <<= (both + pp.ZeroOrMore(or_ + both)).set_parse_action(_joining(Or)) + pp.Opt(stray) | stray
    unopened = pp.Literal(")").set_parse_action(_refusal("this bracket was never opened"))
    return pp.Opt(either) + pp.Opt(unopened)


def _stray_operator() -> pp.ParserElement:
    def refuse(query: str, place: int, found: pp.ParseResults) -> NoReturn:
        side = "after it" if found[0] == "NOT" else "on each side"
        reason = f'{found[0]} needs a word {side}. To find the word itself, write "{found[0]}" in quotes'
        raise pp.ParseFatalException(query, place, reason)

    return pp.Regex(rf"(?:AND|OR|NOT){_END}").set_parse_action(refuse)


def _refusal(reason: str) -> Callable[[str, int, pp.ParseResults], NoReturn]:
    def refuse(query: str, place: int, found: pp.ParseResults) -> NoReturn:
        raise pp.ParseFatalException(query, place, reason)

    return refuse


def _phrase(query: str, place: int, found: pp.ParseResults) -> list[Term]:
    return _term(query, place, Term(" ".join(found[0][1:-1].split()), is_quoted=True))


def _word(query: str, place: int, found: pp.ParseResults) -> list[Term]:
    return _term(query, place, Term(" ".join(found[0].split()).rstrip(".,;:!?")))


def _term(query: str, place: int, term: Term) -> list[Term]:
    before, star, after = term.text.partition("*")
    if star and not words(before) and not after.lstrip("*")[:1].isalnum():
        raise pp.ParseFatalException(query, place, "a * needs letters beside it, as in pneumothora*")
    return [term] if words(term.text) else []


def _negation(query: str, place: int, found: pp.ParseResults) -> Not:
    if not found:
        raise pp.ParseFatalException(query, place, "there is no word to exclude here")
    return Not(found[0])


def _joining(kind: type[And | Or]) -> Callable[[pp.ParseResults], list[Node]]:
    def join(found: pp.ParseResults) -> list[Node]:
        parts = [inner for part in found for inner in (part.parts if isinstance(part, kind) else [part])]
        return [kind(tuple(parts))] if len(parts) > 1 else parts

    return join


def _pointing(query: str, place: int, reason: str) -> str:
    start = max(0, place - _SHOWN_AROUND)
    shown = "".join(each if each.isprintable() else " " for each in query[start : place + _SHOWN_AROUND])
    caret = " " * (place - start) + "^"
    return f"The query cannot be read at character {place + 1}: {reason}.\n  {shown}\n  {caret}"
