"""The terms of a note, of several kinds. They are hashed, so shards need no shared vocabulary."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher

from longnote.text.tokenisers import TOKENISER, tokeniser_named
from longnote.text.words import tokens, words

# A very long note keeps the terms with the lowest hashes. Two such notes then keep the same ones.
_MOST_TERMS = 2048

_DIGITS = re.compile(r"\d+")
_STEM = re.compile(r"([^\W\d_]{1,6})[^\W\d_]*")
_CAPITALISED = re.compile(r"[A-Z][^\W\d]*")
_LOWER = re.compile(r"[^\W\dA]+")
_LAYOUT = re.compile(r"[0a]? ?[^\w ]{1,6} ?[0aA]?|0 ?a")
_ABBREVIATION = re.compile(r"[A-Z].*[A-Z0-9]")


def _stems(text: str) -> list[str]:
    return _STEM.findall(text.lower())


def _phrases(text: str) -> set[str]:
    """Runs of two and three tokens, whatever their numbers."""
    written = tokens(_DIGITS.sub("0", text))
    runs = chain(pairwise(written), zip(written, written[1:], written[2:], strict=False))
    return set(map(" ".join, runs))


def _abbreviations(text: str) -> list[str]:
    return [word for word in tokens(text) if not word.islower() and _ABBREVIATION.search(word, 0, 32)]


def _layout(text: str) -> set[str]:
    """How signs, units and line breaks are set: "5 mg/dL" reads as "0 a/aA"."""
    return set(_LAYOUT.findall(_LOWER.sub("a", _CAPITALISED.sub("A", _DIGITS.sub("0", text)))))


class TermKind(NamedTuple):
    """A kind of term: how it is extracted from a text, and into how many columns it is hashed."""

    extract: Callable[[str], Iterable[str]]
    columns: int
    power: int = 2  # of the inverse document frequency, in a term's weight


KINDS = {
    "stems": TermKind(_stems, 2**20),
    "words": TermKind(words, 2**21),
    "phrases": TermKind(_phrases, 2**23),
    "abbreviations": TermKind(_abbreviations, 2**19),
    "layout": TermKind(_layout, 2**16, power=1),
}


def count_terms(texts: Sequence[str], kind: str, tokeniser: str = TOKENISER) -> sparse.csr_array:
    """Count the hashed terms of one kind, with a row for each text and a byte for each count.

    The tokeniser gives the words. The other kinds tell how a note is written, so they read it as it stands.
    """
    extract = tokeniser_named(tokeniser) if kind == "words" else KINDS[kind].extract
    hasher = FeatureHasher(KINDS[kind].columns, input_type="string", alternate_sign=False, dtype=np.float32)
    counts = hasher.transform(extract(unicodedata.normalize("NFC", text)) for text in texts)
    place_in_row = np.arange(counts.nnz) - counts.indptr[:-1].repeat(np.diff(counts.indptr))
    counts.data = (np.minimum(counts.data, 255) * (place_in_row < _MOST_TERMS)).astype(np.uint8)
    counts.eliminate_zeros()
    return sparse.csr_array(counts)
