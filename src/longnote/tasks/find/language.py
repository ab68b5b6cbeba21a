"""Settle the language of a corpus, since English cues would take every French denial for a finding."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import regex

from longnote.corpus.parts import Corpus
from longnote.tasks.find.settings import LanguageSettings
from longnote.text.status import STATUS_LANGUAGES, load_cues
from longnote.text.words import words

UNKNOWN = "another language"

# Frequent words, without their accents, that the other languages and English abbreviations hardly use.
_TELLING = {
    "en": "the and of with was is for to has were are",
    "fr": "le les des du et une est avec dans pour sans sur pas",
    "es": "el los las y una con por sin del fue",
    "pt": "com uma nao foi em dos das ao sem",
    "it": "il di che della delle nella gli alla senza dell",
    "de": "der die und mit von bei eine keine kein ist nicht",
    "nl": "het een van geen niet bij voor zijn werd",
    "no": "og ikke ingen til har ved etter",
    "da": "og ikke ingen til har ved efter",
    "sv": "och inte ingen inga att har vid",
    "id": "dan yang dengan tidak pada dari",
    "ru": "на не по при для что после",
}
_LEAST_SHARE = 0.03  # of all words; a bare list of findings, in any language, has none
_FEWEST_TELLING = 3  # so that "LE edema" alone makes no note French
_NOTES_READ = 40
_CHARACTERS_A_NOTE = 2000
_OTHER_SCRIPT = regex.compile(r"[\p{L}--\p{Latin}]", regex.V1)
_ACCENTED = regex.compile(r"[\p{Latin}--\p{ASCII}]", regex.V1)
_ACCENTED_SHARE = 0.08  # of all words; English has accents in a few names
_FEWEST_ACCENTED = 5


@dataclass(frozen=True)
class Language:
    """What gives words their forms, and mentions their statuses."""

    code: str
    cue_file: str | None = None

    @classmethod
    def of(cls, corpus: Corpus, settings: LanguageSettings) -> Self:
        language = cls(settings.language or likely_language(corpus.sample(_NOTES_READ)), settings.cues)
        if language.has_statuses:
            load_cues(language.code, language.cue_file)  # refuses a faulty file before any work
        return language

    @property
    def has_statuses(self) -> bool:
        return self.code in STATUS_LANGUAGES or self.cue_file is not None


def likely_language(texts: Iterable[str]) -> str:
    """English, unless the texts show another language."""
    sample = " ".join(text[:_CHARACTERS_A_NOTE] for text in texts)
    counts = Counter(word for word in words(sample) if word.isalpha())
    seen = {
        code: [counts[word] for word in telling.split() if word in counts]
        for code, telling in _TELLING.items()
    }
    best = max(seen, key=lambda code: sum(seen[code]))
    if len(seen[best]) >= _FEWEST_TELLING and sum(seen[best]) > _LEAST_SHARE * counts.total():
        return best
    in_other_scripts = sum(count for word, count in counts.items() if _OTHER_SCRIPT.match(word))
    accented = sum(1 for word in sample.split() if _ACCENTED.search(word))
    has_many_accents = accented >= max(_FEWEST_ACCENTED, _ACCENTED_SHARE * counts.total())
    return UNKNOWN if has_many_accents or in_other_scripts > counts.total() / 2 else "en"
