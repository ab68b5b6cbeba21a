"""A parsed query. `str` of a node writes it out, with the brackets that show how it was read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_
from typing import Any


@dataclass(frozen=True, repr=False)
class Term:
    """A word, a word with wildcards, or a phrase."""

    text: str
    is_quoted: bool = False

    def __str__(self) -> str:
        return f'"{self.text}"' if self.is_quoted else self.text


@dataclass(frozen=True, repr=False)
class Not:
    part: "Node"

    def __str__(self) -> str:
        return f"NOT {_bracketed(self.part)}"


@dataclass(frozen=True, repr=False)
class And:
    parts: tuple["Node", ...]

    def __str__(self) -> str:
        return " ".join(map(_bracketed, self.parts))


@dataclass(frozen=True, repr=False)
class Or:
    parts: tuple["Node", ...]

    def __str__(self) -> str:
        return " OR ".join(map(_bracketed, self.parts))


Node = Term | Not | And | Or


def terms_of(node: Node) -> list[Term]:
    """The distinct terms, in the query's order."""
    return list(dict.fromkeys(term for term, _ in _leaves(node, is_wanted=True)))


def wanted_terms(node: Node) -> list[Term]:
    """The distinct terms that the query asks for, without those that it only excludes."""
    return list(dict.fromkeys(term for term, is_wanted in _leaves(node, is_wanted=True) if is_wanted))


def holds(node: Node, has: Callable[[Term], Any]) -> Any:
    """Whether the query is true, given whether each term is there. `has` may give a bool, or an array of them."""
    if isinstance(node, Term):
        return has(node)
    if isinstance(node, Not):
        return holds(node.part, has) ^ True
    return reduce(and_ if isinstance(node, And) else or_, [holds(part, has) for part in node.parts])


def _leaves(node: Node, is_wanted: bool) -> list[tuple[Term, bool]]:
    if isinstance(node, Term):
        return [(node, is_wanted)]
    if isinstance(node, Not):
        return _leaves(node.part, not is_wanted)
    return [leaf for part in node.parts for leaf in _leaves(part, is_wanted)]


def _bracketed(node: Node) -> str:
    return f"({node})" if isinstance(node, And | Or) else str(node)
