"""The query language: `parse` makes a tree of a query, and a `Finder` finds one of its terms in texts."""

from longnote.text.query.finder import Finder, Mention
from longnote.text.query.parsing import parse
from longnote.text.query.tree import And, Node, Not, Or, Term, holds, terms_of, wanted_terms

__all__ = [
    "And",
    "Finder",
    "Mention",
    "Node",
    "Not",
    "Or",
    "Term",
    "holds",
    "parse",
    "terms_of",
    "wanted_terms",
]
