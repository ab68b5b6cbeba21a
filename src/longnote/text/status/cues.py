"""The phrases that decide a status, and the files that list them. docs/find.md describes the format."""

import re
from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache
from itertools import product
from math import prod
from pathlib import Path

from longnote.errors import InputError, reason_of
from longnote.settings import PathLike
from longnote.text.status.phrases import Phrases, spellings
from longnote.text.words import fold


class Status(StrEnum):
    AFFIRMED = "affirmed"
    UNCERTAIN = "uncertain"
    NEGATED = "negated"
    HYPOTHETICAL = "hypothetical"
    FAMILY = "family"


_LANGUAGES = Path(__file__).with_name("languages")
STATUS_LANGUAGES = tuple(sorted(path.stem for path in _LANGUAGES.glob("*.txt")))

_PLACES = ("before", "near", "next", "suffix", "after", "answer", "heading")
_CUED = [status for status in Status if status != Status.AFFIRMED]
_OTHERS = (
    "request heading",
    "other heading",
    "false",
    "end",
    "link",
    "preposition",
    "and",
    "or",
    "verb",
    "participle",
    "subject",
    "patient",
    "opener",
    "filler",
)
_KINDS = {*_OTHERS, *(f"{status} {place}" for status in _CUED for place in _PLACES)}
_MOST_FORMS = 10_000


class Cues:
    """A language's phrases. Headings stand apart, since they are plain words within a sentence."""

    def __init__(self) -> None:
        self.in_sentences = Phrases()
        self.headings = Phrases()

    def add(self, entries: list[tuple[str, list[str]]]) -> None:
        """Add the phrases of one file."""
        kinds_of: dict[tuple[bool, tuple[str, ...]], set[str]] = {}
        for kind, words in entries:
            for form in (words, [fold(word) or word for word in words]):  # accents are often left out
                kinds_of.setdefault((kind.endswith("heading"), tuple(form)), set()).add(kind)
        for (is_heading, phrase), kinds in kinds_of.items():
            (self.headings if is_heading else self.in_sentences).put(phrase, frozenset(kinds))


def load_cues(language: str, cue_file: PathLike | None = None) -> Cues:
    """The cues of a language with those of a user's file. Raises an InputError if they cannot serve."""
    if cue_file is None and language not in STATUS_LANGUAGES:
        raise InputError(
            f"longnote can tell a mention's status in {', '.join(STATUS_LANGUAGES)}, and not in '{language}'. "
            "Give that language's cues in a cue file."
        )
    if cue_file is None:
        return _load(language, "", "")
    try:
        content = Path(cue_file).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the cue file {cue_file}: {reason_of(error)}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The cue file {cue_file} is not UTF-8 text. Save it as such.") from None
    return _load(language, str(cue_file), content)


@lru_cache(maxsize=8)
def _load(language: str, name: str, content: str) -> Cues:
    cues = Cues()
    added = list(_parse(name, content))
    if language in STATUS_LANGUAGES:
        path = _LANGUAGES / f"{language}.txt"
        cues.add(list(_parse(path.name, path.read_text(encoding="utf-8"))))
    elif not any(kind.startswith(Status.NEGATED) for kind, _ in added):
        raise InputError(
            f"longnote has no cues of its own for '{language}', and the cue file {name} has none that negate. "
            "List some under [negated before] or [negated after]."
        )
    cues.add(added)
    return cues


def _parse(name: str, content: str) -> Iterator[tuple[str, list[str]]]:
    """Each form of each phrase, with its kind. Errors quote nothing, as the file could be a note."""
    kind = None
    for number, written in enumerate(content.splitlines(), 1):
        line = written.partition("#")[0].strip()
        where = f"Line {number} of the cue file {name}"
        if line.startswith("["):
            kind = " ".join(line.lower().removeprefix("[").removesuffix("]").split())
            if kind not in _KINDS:
                raise InputError(
                    f"{where} names no kind of cue. A kind stands alone on its line, in square brackets. It is a "
                    f"status ({', '.join(_CUED)}) and a place ({', '.join(_PLACES)}), "
                    f"or one of: {', '.join(_OTHERS)}."
                )
        elif line and kind is None:
            raise InputError(f"{where} has no kind. Put a line such as [negated before] above it.")
        elif kind:
            for phrase in filter(str.strip, line.split(",")):
                yield from ((kind, form) for form in _forms(phrase, where))


def _forms(phrase: str, where: str) -> list[list[str]]:
    """Spell out the choices (`is|was`) and optional words (`(any)`) of a phrase."""
    choices = []
    for word in phrase.split():
        optional = re.fullmatch(r"\((.*\w.*)\)", word)
        options = (optional[1] if optional else word).split("|")
        if not all(re.fullmatch(r"\([+-]\)|[^()*]+|[^()*]*\w\w\*", option) for option in options):
            raise InputError(
                f"{where} has a misplaced |, * or bracket. Write `is|was` for a choice, `(any)` for one "
                "optional word, and `resolv*` for a word's beginning of two letters or more."
            )
        choices.append([*options, ""] if optional else options)
    if prod(map(len, choices)) > _MOST_FORMS:
        raise InputError(f"{where} has a phrase of more than {_MOST_FORMS:,} forms. Give it fewer choices.")
    forms = [spellings(" ".join(chosen)) for chosen in product(*choices)]
    if not all(forms):
        raise InputError(f"{where} has a phrase that could be empty. Give it a word that is not optional.")
    return forms
