"""A query, as a search reads it: plain words only rank, and the rest filters."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

from longnote.errors import InputError
from longnote.io.lance import FullTextQuery, MatchQuery
from longnote.tasks.search.terms import all_of, any_of, lookup, stems, terms_of_slot
from longnote.text.query import And, Finder, Mention, Node, Not, Term, holds, parse, terms_of, wanted_terms
from longnote.text.query.slots import LONGEST_ABBREVIATION, Slot
from longnote.text.status import STATUS_LANGUAGES, Status, statuses
from longnote.text.words import words

STATED = (Status.AFFIRMED, Status.UNCERTAIN)


class Question:
    def __init__(self, query: str, language: str, expand: Callable[[str], Sequence[str]]) -> None:
        """`expand` gives the words that a wildcard stands for."""
        tree = parse(query)
        self.language = language
        self.finders = {term: Finder(term, language) for term in terms_of(tree)}
        self._expand = expand

        wanted = _pruned(tree, lambda term: True)
        if wanted is None:
            raise InputError("The query only excludes. Add a word to look for, or use `longnote find`.")
        # What the ideal passage states. A stop word, or one that denies, counts only if there is nothing else.
        self.ideal = _pruned(wanted, self._is_telling) or wanted
        self.terms = terms_of(self.ideal)
        self._wanted = terms_of(wanted)

        parts = tree.parts if isinstance(tree, And) else (tree,)
        filtering = tuple(part for part in parts if not _is_plain(part))
        self.filter = And(filtering) if filtering else None
        # Every patient who passes the filter has one of these, if there are any.
        is_open = self.filter is None or holds(self.filter, lambda term: False)
        self.required = [] if is_open else wanted_terms(And(filtering))
        self.text = (
            " ".join(term.text.replace("*", " ") for term in self._wanted) if filtering else query.strip()
        )

    def places_in(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each mention of what the query looks for."""
        return sorted(mention[:2] for term in self.terms for mention in self.finders[term].mentions(text))

    def statuses(self, text: str, spans: Sequence[tuple[int, int]]) -> list[Status]:
        """In a language without cues, every mention is affirmed."""
        if spans and self.language in STATUS_LANGUAGES:
            return statuses(text, spans, self.language)
        return [Status.AFFIRMED] * len(spans)

    @cached_property
    def agreeing(self) -> dict[Term, set[Status]]:
        """The statuses that say of each term what the query does. "No fever" looks for its denial."""
        written = [term.text for term in self._wanted]
        starts = accumulate((len(text) + 1 for text in written), initial=0)
        spans = [(start, start + len(text)) for start, text in zip(starts, written, strict=False)]
        own = self.statuses(" ".join(written), spans)
        return {
            term: set(STATED) if status in STATED else {status}
            for term, status in zip(self._wanted, own, strict=True)
        }

    @cached_property
    def phrase(self) -> Finder | None:
        """For a query of several plain words, which are best found side by side."""
        if self.filter is not None or len(self._wanted) == 1:
            return None
        return Finder(Term(" ".join(term.text for term in self._wanted)), self.language)

    def is_as_typed(self, term: Term, mention: Mention) -> bool:
        """Whether a mention has the term's own inflection, and the capital that tells "Down" from "down"."""
        if term in self._names:
            return mention.form.startswith(term.text)
        return "*" in term.text or "".join(words(mention.form)).rstrip("+-") == self._spellings[term]

    def lookup(self, node: Node, as_typed: bool = False) -> FullTextQuery:
        """For the passages that may mention a term, or all that a tree without NOT asks for."""
        if isinstance(node, Term):
            return lookup([self._as_typed(node, slot) if as_typed else slot for slot in self._slots[node]])
        assert not isinstance(node, Not)
        parts = [self.lookup(part, as_typed) for part in node.parts]
        return all_of(parts) if isinstance(node, And) else any_of(parts)

    @cached_property
    def scoring(self) -> FullTextQuery:
        """A passage's BM25, by the stems of its words and by the query's very terms."""
        terms = {each for term in self.terms for slot in self._slots[term] for each in terms_of_slot(slot)}
        exact = MatchQuery(" ".join(sorted(terms)), "terms")
        return any_of([MatchQuery(self.text, "text"), exact])

    @cached_property
    def _slots(self) -> dict[Term, list[Slot]]:
        """Each term's slots, with a wildcard's words as its forms."""
        return {
            term: [
                replace(slot, forms=slot.forms.union(self._expand(slot.typed))) if slot.wildcard else slot
                for slot in finder.slots
                if slot.typed != "*"
            ]
            for term, finder in self.finders.items()
        }

    @cached_property
    def _spellings(self) -> dict[Term, str]:
        return {term: "".join(words(term.text)).rstrip("+-") for term in self.terms}

    @cached_property
    def _names(self) -> set[Term]:
        """The terms that only their capital tells from a stop word."""
        short = [term for term in self.terms if len(term.text) <= LONGEST_ABBREVIATION]
        return {term for term in short if term.text.istitle() and _is_stop_word(term, self.language)}

    def _as_typed(self, term: Term, slot: Slot) -> Slot:
        if term in self._names:
            return replace(slot, forms=frozenset([slot.typed.title()]))
        return slot if slot.wildcard else replace(slot, forms=frozenset([slot.typed]))

    def _is_telling(self, term: Term) -> bool:
        if not _is_plain(term) or term.text.isupper():
            return True
        after = len(term.text) + 1
        denies = self.statuses(f"{term.text} xxx", [(after, after + 3)]) == [Status.NEGATED]
        return not denies and not (term.text.islower() and _is_stop_word(term, self.language))


def _is_plain(node: Node) -> bool:
    return isinstance(node, Term) and not node.is_quoted and "*" not in node.text


def _is_stop_word(term: Term, language: str) -> bool:
    """Lance also gives no stem for a long word."""
    return term.text.isalpha() and len(stems(term.text, language, True)) > len(stems(term.text, language))


def _pruned(node: Node, is_kept: Callable[[Term], bool]) -> Node | None:
    """The tree without what it excludes, and without the terms that are not kept."""
    if isinstance(node, Term):
        return node if is_kept(node) else None
    if isinstance(node, Not):
        return None
    parts = [kept for part in node.parts if (kept := _pruned(part, is_kept))]
    return type(node)(tuple(parts)) if parts else None
