"""Turn a note into HTML in which some stretches are marked. All of the note stays text."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import groupby

from markupsafe import Markup

Places = Iterable[tuple[int, int]]

_WORD = re.compile(r"\d+(?:[.,]\d+)?\b|\w+")


def marked(text: str, places: Mapping[str, Places]) -> Markup:
    """`places` gives each CSS class its stretches. Where they overlap, the later class wins."""
    kinds: list[str | None] = [None] * len(text)
    for kind, spans in places.items():
        for start, end in spans:
            kinds[start:end] = [kind] * len(kinds[start:end])
    pieces, start = [], 0
    for name, run in groupby(kinds):
        piece, start = text[start : (end := start + len(list(run)))], end
        pieces.append(piece if name is None else Markup('<mark class="{}">{}</mark>').format(name, piece))
    return Markup().join(pieces)


def places_of(words: Collection[str], text: str) -> Places:
    """Where the text has any of these words, which are in lower case."""
    return [found.span() for found in _WORD.finditer(text) if found[0].lower() in words]
