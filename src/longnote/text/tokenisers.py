"""Tokenisers by name. A model is saved with the name of its own, and a cached result is keyed by it.

What a name gives never changes. New rules for `words` get a new name, and the old rules stay here under theirs.
"""

import re
import unicodedata
from collections.abc import Callable

from longnote.errors import InputError
from longnote.text.words import words

TOKENISER = "clinical-1"  # for whatever is fitted now
# Of the outcome models and the matchers that were saved without a name.
ALPHANUMERIC = "alphanumeric"
WITH_DECIMALS = "alphanumeric-with-decimals"

_ALPHANUMERIC = re.compile(r"\w+")
_WITH_DECIMALS = re.compile(r"\d+(?:[.,]\d+)?\b|\w+")


def _alphanumeric(text: str) -> list[str]:
    plain = text.lower()
    if not plain.isascii():
        decomposed = unicodedata.normalize("NFKD", plain)
        plain = "".join(character for character in decomposed if not unicodedata.combining(character))
    return _ALPHANUMERIC.findall(plain)


def _with_decimals(text: str) -> list[str]:
    return _WITH_DECIMALS.findall(text.lower())


_TOKENISERS = {TOKENISER: words, ALPHANUMERIC: _alphanumeric, WITH_DECIMALS: _with_decimals}


def tokeniser_named(name: str) -> Callable[[str], list[str]]:
    if name not in _TOKENISERS:
        raise InputError(
            f"The model was fitted with the tokeniser '{name}' of a later longnote. Upgrade longnote."
        )
    return _TOKENISERS[name]
