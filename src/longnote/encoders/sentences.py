"""Cut a note into sentences."""

import re
from importlib.metadata import version

import sentencex

# Part of every fingerprint. Raise the last number when a change here moves a boundary.
SPLITTER = f"sentencex {version('sentencex')}, rules 1"

_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")


def split_sentences(text: str, language: str = "en") -> list[str]:
    """A blank line always ends a sentence. A single line break is a space, as notes are hard-wrapped."""
    paragraphs = _BLANK_LINE.split(text.replace("\r\n", "\n").replace("\r", "\n"))
    return [
        sentence
        for paragraph in paragraphs
        for piece in sentencex.segment(language, " ".join(paragraph.split()))
        if (sentence := piece.strip())
    ]
