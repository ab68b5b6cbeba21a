"""The query language: `parse` makes a tree of a query, and a `Finder` finds one of its terms in texts."""

from longnote.text.query.finder import Finder, Mention
from longnote.text.query.parsing import ProseError, parse, parse_criteria
from longnote.text.query.tree import And, Node, Not, Or, Term, holds, terms_of, wanted_terms

__all__ = [
    "And",
    "Finder",
    "Mention",
    "Node",
    "Not",
    "Or",
    "ProseError",
    "Term",
    "holds",
    "parse",
    "parse_criteria",
    "terms_of",
    "wanted_terms",
]
