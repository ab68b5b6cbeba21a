"""Cut a note into sentences."""

import re
from importlib.metadata import version

import sentencex

# Part of every fingerprint. Raise the last number when a change here moves a boundary.
SPLITTER = f"sentencex {version('sentencex')}, rules 1"

BLANK_LINE = r"\n[^\S\n]*\n"
_FRENCH_TITLE = re.compile(r"\b(M|MM|Mr|Mme|Mlle|Dr|Pr)\.$")  # sentencex ends a sentence after these


def split_sentences(text: str, language: str = "en") -> list[str]:
    """Split a note into sentences.

    A blank line always ends a sentence. A single line break is a space, as notes are hard-wrapped.
    """
    paragraphs = re.split(BLANK_LINE, text.replace("\r\n", "\n").replace("\r", "\n"))
    return [sentence for paragraph in paragraphs for sentence in _split_paragraph(paragraph, language)]


def _split_paragraph(paragraph: str, language: str) -> list[str]:
    sentences: list[str] = []
    for piece in filter(None, map(str.strip, sentencex.segment(language, " ".join(paragraph.split())))):
        if language == "fr" and sentences and _FRENCH_TITLE.search(sentences[-1][-8:]):
            sentences[-1] += " " + piece
        else:
            sentences.append(piece)
    return sentences
