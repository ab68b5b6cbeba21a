"""A query's words and quoted phrases, and the places in a text that hold them."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from longnote.io.lance import lang_mapping, tokenize

_QUOTED = re.compile(r'["“„«]([^"“”„«»]+)["”“»]')
_WORD = re.compile(r"[^\W_]+")
_LANCE_CODES = {"nl": "du", "el": "gr"}
_WITHOUT_A_STOP_LIST = ("Arabic", "Greek", "Romanian", "Tamil", "Turkish")
WORD_BY_WORD = {"stem": False, "remove_stop_words": False}


def word_forms(language: str, with_stop_words: bool = False) -> dict[str, Any]:
    """Lance's options for matching all forms of a word. A language that it has no rules for is matched as written."""
    name = lang_mapping.get(_LANCE_CODES.get(language, language))
    can_drop = not with_stop_words and name not in _WITHOUT_A_STOP_LIST
    return {"language": name, "stem": True, "remove_stop_words": can_drop} if name else WORD_BY_WORD


@dataclass(frozen=True, repr=False)
class Query:
    written: str
    language: str

    @cached_property
    def text(self) -> str:
        return unicodedata.normalize("NFC", _QUOTED.sub(r" \1 ", self.written)).strip()

    @cached_property
    def phrases(self) -> list[str]:
        quoted = _QUOTED.findall(unicodedata.normalize("NFC", self.written))
        return [phrase for phrase in quoted if _WORD.search(phrase)]

    def stems(self, text: str, with_stop_words: bool = False) -> list[str]:
        """The words of a text as the index knows them."""
        return [token.text for token in tokenize(text, **word_forms(self.language, with_stop_words))]

    def absent_from(self, texts: list[str]) -> list[str]:
        """The query's words that none of these texts holds in any form."""
        present = set(self.stems(" ".join(texts)))
        return [word for word in dict.fromkeys(_WORD.findall(self.text)) if set(self.stems(word)) - present]

    def places_in(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each word of a text that the query has in some form."""
        wanted, words = set(self.stems(self.text)), list(_WORD.finditer(text))
        is_wanted = {word: not wanted.isdisjoint(self.stems(word)) for word in {found[0] for found in words}}
        return [found.span() for found in words if is_wanted[found[0]]]
