"""Turn a note into HTML in which some stretches are marked. All of the note stays text."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import groupby

from markupsafe import Markup

from longnote.text.query import Finder, parse, wanted_terms
from longnote.text.words import find_words

Places = Iterable[tuple[int, int]]

# Of a description. They would light up the whole chart.
_FILLERS = {"a", "an", "and", "at", "by", "for", "in", "is", "of", "on", "or", "the", "to", "was", "with"}


def marked(text: str, places: Mapping[str, Places]) -> Markup:
    """`places` gives each CSS class its stretches. Where they overlap, the later class wins."""
    kinds: list[str | None] = [None] * len(text)
    for kind, spans in places.items():
        for start, end in spans:
            kinds[start:end] = [kind] * len(kinds[start:end])
    stretches = []
    start = 0
    for name, run in groupby(kinds):
        stretch = text[start : start + len(list(run))]
        start += len(stretch)
        if name is not None:
            stretch = Markup('<mark class="{}">{}</mark>').format(name, stretch)
        stretches.append(stretch)
    return Markup().join(stretches)


def marking(query: str, language: str) -> Callable[[str], Markup]:
    """A function that marks each mention of what the query asks for."""
    terms = wanted_terms(parse(query))
    telling = [term for term in terms if term.is_quoted or term.text not in _FILLERS]
    finders = [Finder(term, language) for term in telling or terms]

    def mark(text: str) -> Markup:
        mentions = [mention for finder in finders for mention in finder.mentions(text)]
        return marked(text, {"query": [(mention.start, mention.end) for mention in mentions]})

    return mark


def places_of(words: Collection[str], text: str) -> Places:
    """Where the text has any of these words, which are spelled as `text.words` gives them."""
    return [(word.start, word.end) for word in find_words(text) if word.text in words]
