"""Cut a note into passages that fit a number of tokens, and end where a reader would pause."""

import re
from itertools import pairwise

import numpy as np

from longnote.encoders.inputs.sentences import BLANK_LINE, split_sentences
from longnote.schema import Indices

PASSAGE_RULES = 1  # part of the fingerprint: raise it when a change here moves a boundary
PASSAGE_TOKENS = 128  # by default, with the special tokens and the prompt

Span = tuple[int, int]


def passage_spans(text: str, token_starts: Indices, room: int, language: str) -> list[Span]:
    """Passages of at most `room` tokens, each of which starts where the one before it ends.

    One ends at a blank line if that leaves it half full, and else at the last sentence or word that fits.
    """
    paragraphs, sentences, words = _starts(text, language)
    cuts = [0]
    first_token = 0
    while first_token + room < len(token_starts):
        start = max(cuts[-1], int(token_starts[first_token]))
        half_full = max(start, token_starts[first_token + room // 2])
        # Several tokens may share a character, which no cut can part.
        full = max(int(token_starts[first_token + room]), start + 1)
        cut = _last(paragraphs, half_full, full) or _last(sentences, start, full) or _last(words, start, full)
        cuts.append(cut or full)
        first_token = int(np.searchsorted(token_starts, cuts[-1]))
    return list(pairwise([*(cut for cut in cuts if cut < len(text)), len(text)]))


def _starts(text: str, language: str) -> tuple[Indices, Indices, Indices]:
    """Where the paragraphs, the sentences and the words of a text start."""
    is_blank = np.strings.isspace(np.frombuffer(text.encode("utf-32-le"), "<U1"))
    written = np.flatnonzero(~is_blank)
    words = np.flatnonzero(is_blank[:-1] & ~is_blank[1:]) + 1
    # The splitter changes blanks and nothing else, so a sentence is found by counting the other characters.
    lengths = [len(sentence) - sentence.count(" ") for sentence in split_sentences(text, language)]
    before = np.cumsum(lengths, dtype=np.int64)
    sentences = written[before[before < len(written)]]
    paragraphs = np.array([found.end() for found in re.finditer(rf"{BLANK_LINE}\s*", text)], np.int64)
    return paragraphs, sentences, words


def _last(places: Indices, after: int, up_to: int) -> int | None:
    count = np.searchsorted(places, up_to, "right")
    return int(places[count - 1]) if count and places[count - 1] > after else None
