"""The terms by which Lance finds a passage, and the queries for them.

A lookup finds every passage in which a mention starts, and few others. Only reading the note settles it.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from longnote.errors import InputError
from longnote.io.lance import BooleanQuery, FullTextQuery, MatchQuery, Occur, Table, lang_mapping, tokenize
from longnote.text.query.pieces import HYPHENS, can_join, pieces_of
from longnote.text.query.slots import LONGEST_ABBREVIATION, Slot

# Lance's options for the column `terms`, which holds them ready made.
AS_THEY_ARE: dict[str, Any] = {
    "base_tokenizer": "whitespace",
    "max_token_length": None,
    "lower_case": False,
    "ascii_folding": False,
    "stem": False,
    "remove_stop_words": False,
}
_LANCE_CODES = {"nl": "du", "el": "gr"}
_WITHOUT_A_STOP_LIST = ("Arabic", "Greek", "Romanian", "Tamil", "Turkish")

_CHUNK = re.compile(rf"\S+(?:(?<=[{HYPHENS}])[ \t]*\r?\n[ \t]*\S+)*")
# A phrase may run on into the next passage. So a passage also has the terms of the words just after it,
# and only a phrase's first words are looked up.
_RUN_ON = re.compile(r"(?:\W*+(?:[\u0e00-\u0eff\u3040-\u9fff]|\w++)){0,6}\S{0,6}")
_WORDS_LOOKED_UP = 3
_MOST_JOINED = 4  # pieces of a hyphenated word
_MOST_EXPANSIONS = 2000
_UNSCORED = 1e-6


def stemming(language: str, with_stop_words: bool = False) -> dict[str, Any]:
    """Lance's options for matching words by their stems, which only helps to rank."""
    name = lang_mapping.get(_LANCE_CODES.get(language, language))
    if name is None:
        return {"stem": False, "remove_stop_words": False}
    can_drop = not with_stop_words and name not in _WITHOUT_A_STOP_LIST
    return {"language": name, "stem": True, "remove_stop_words": can_drop}


def stems(text: str, language: str, with_stop_words: bool = False) -> list[str]:
    return [token.text for token in tokenize(text, **stemming(language, with_stop_words))]


def whole_notes(passages: pa.Table | pa.RecordBatch) -> dict[int, str]:
    """Each note's text by its key, put together from its passages."""
    columns = [passages[name].to_pylist() for name in ("key", "start", "text")]
    parts: dict[int, list[str]] = {}
    reached = 0
    for key, start, text in sorted(zip(*columns, strict=True)):
        if key not in parts:
            reached = 0
        parts.setdefault(key, []).append(" " * (start - reached) + text[max(reached - start, 0) :])
        reached = max(reached, start + len(text))
    return {key: "".join(texts) for key, texts in parts.items()}


def terms_column(passages: pa.Table | pa.RecordBatch) -> pa.Array:
    notes = whole_notes(passages)
    columns = [passages[name].to_pylist() for name in ("key", "start", "end")]
    terms = []
    for key, start, end in zip(*columns, strict=True):
        run_on = _RUN_ON.match(notes[key], end)
        chunks = _CHUNK.findall(notes[key], start, run_on.end() if run_on else end)
        terms.append(" ".join(map(_terms_of_chunk, chunks)))
    return pa.array(terms, pa.large_string())


@lru_cache(maxsize=100_000)
def _terms_of_chunk(chunk: str) -> str:
    """Each piece, also with its sign, with its capitals, and joined to those before its hyphen."""
    terms = []
    spellings: list[str] = []
    previous = None
    for piece in pieces_of(chunk):
        if previous is None or not can_join(chunk, previous, piece):
            spellings.clear()
        spellings = [piece.text, *(before + piece.text for before in spellings[: _MOST_JOINED - 1])]
        terms += spellings
        if piece.sign:
            terms += [spelling + piece.sign for spelling in spellings]
        written = chunk[piece.start : piece.end]
        if written[0].isupper() and piece.text.isalpha() and len(piece.text) <= LONGEST_ABBREVIATION + 1:
            terms.append(piece.text.title() if written[1:].islower() else piece.text.upper())
        previous = piece
    return " ".join(terms)


def expansions(wildcard: str, passages: Table) -> list[str]:
    """The words of the index that a wildcard stands for. Lance cannot list its terms, so this reads them all."""
    word = "[^ ]*".join(map(re.escape, wildcard.split("*")))
    found: set[str] = set()
    for batch in passages.search().select(["terms"]).limit(None).to_batches():
        holding = batch["terms"].filter(pc.match_substring_regex(batch["terms"], f"(?:^| ){word}(?: |$)"))
        terms = pc.unique(pc.list_flatten(pc.split_pattern(holding, " ")))
        found.update(terms.filter(pc.match_substring_regex(terms, f"^{word}$")).to_pylist())
        if len(found) > _MOST_EXPANSIONS:
            raise InputError(
                f"A wildcard stands for over {_MOST_EXPANSIONS:,} words. Give more letters, or use `longnote find`."
            )
    return sorted(found)


def terms_of_slot(slot: Slot) -> list[str]:
    return sorted(form.upper() if slot.in_capitals else form + slot.sign for form in slot.forms)


def lookup(slots: Sequence[Slot]) -> FullTextQuery:
    """For the passages that may mention a term. It adds next to nothing to their scores."""
    return all_of(_lookup_of_slot(slot) for slot in slots[:_WORDS_LOOKED_UP])


def _lookup_of_slot(slot: Slot) -> FullTextQuery:
    ways = [_any_term(terms_of_slot(slot))]
    if "*" in slot.typed.strip("*"):  # the text may have the star itself
        ways.append(all_of(_any_term([piece.text]) for piece in pieces_of(slot.typed)))
    places = [] if slot.wildcard else sorted({*slot.hyphens, slot.number_at or 0} - {0})
    for place in places:  # where the text has a space
        rest = [form[place:] + slot.sign for form in slot.forms]
        rest += [slot.typed[place:later] for later in places if later > place]
        ways.append(all_of([_any_term([slot.typed[:place]]), _any_term(rest)]))
    return any_of(ways)


def _any_term(terms: Iterable[str]) -> FullTextQuery:
    return MatchQuery(" ".join(terms), "terms", boost=_UNSCORED)


def all_of(queries: Iterable[FullTextQuery]) -> FullTextQuery:
    return _combined(Occur.MUST, list(queries))


def any_of(queries: Iterable[FullTextQuery]) -> FullTextQuery:
    return _combined(Occur.SHOULD, list(queries))


def _combined(occur: Occur, queries: list[FullTextQuery]) -> FullTextQuery:
    return queries[0] if len(queries) == 1 else BooleanQuery([(occur, query) for query in queries])
