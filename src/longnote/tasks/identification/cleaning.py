"""Remove the text that gives a patient away without saying anything about them."""

import re
from collections import Counter

from longnote.encoders.sentences import split_sentences

_MARK = re.compile(r"\[\*\*[^\[\]]*\*\*\]")


def without_marks(text: str) -> str:
    return _MARK.sub(" ", text)


def without_copies(chart: list[str], language: str) -> list[str]:
    """Drop a sentence from every note that shares it. Keeping its first use would mark the first note."""
    notes = [split_sentences(text, language) for text in chart]
    uses = Counter(sentence for note in notes for sentence in {s.casefold() for s in note})
    return ["\n\n".join(sentence for sentence in note if uses[sentence.casefold()] == 1) for note in notes]
