"""Take from charts whatever would match two notes without their meaning: copies, templates, names and numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

_FEWEST_TEMPLATE_PATIENTS = 5
_TEMPLATE_SHARE = 0.05
_COMMON_WORD_SHARE = 0.1
_MOST_CAPITALISED = (
    0.3  # of the words. German and text in capitals have more, and there capitals mark no names
)

_SENTENCE_END = re.compile(r"(?<=[.!?]\s)|(?<=[\n\u3002])")
_DIGITS = re.compile(r"\d+")
_LETTERS = re.compile(r"[^\W\d_]{2,}")
# A word of letters, or a run of letters and digits with any hyphens, slashes and dots within it.
_WORD = re.compile(r"[^\W\d_]+(?![^\W_]|-\d)|[^\W_]+(?:[-/.][^\W_]+)*")
_RECORD_NUMBER = re.compile(r"\d(?:\D?\d){4}")
_INTRODUCED = re.compile(
    r"\b(?:(?:mrs?|ms|mme|dr)\b\.?|(?:name|nom|patient|фио) ?:) *(\w+)(?:,? (\w+))?", re.IGNORECASE
)
_CAPITALS_IN_A_ROW = re.compile(r"\b([^\W\d_a-z]{2,}),? +(?=([^\W\d_a-z]{2,})\b)")


@dataclass(frozen=True)
class Cleaner:
    """Cleans charts, given what many patients' notes have in common."""

    templates: frozenset[int]  # the keys of sentences
    lower_case: frozenset[str]  # words that are written so, and are hence no names
    common: frozenset[str]
    capitals_mark_names: bool

    @classmethod
    def fit(cls, charts: Iterable[Sequence[str]], drops_templates: bool) -> Self:
        """Count the patients who have each sentence and each word."""
        sentences: Counter[int] = Counter()
        words: Counter[str] = Counter()
        patients = 0
        for notes in charts:
            patients += 1
            if drops_templates:
                sentences.update({_key(sentence) for note in notes for sentence in _SENTENCE_END.split(note)})
            words.update({word for note in notes for word in _LETTERS.findall(note)})
        template_from = max(_FEWEST_TEMPLATE_PATIENTS, patients * _TEMPLATE_SHARE)
        common_from = max(_FEWEST_TEMPLATE_PATIENTS, patients * _COMMON_WORD_SHARE)
        lower_case = frozenset(word for word in words if word.islower())
        capitalised = sum(count for word, count in words.items() if word.lower() not in lower_case)
        return cls(
            frozenset(key for key, count in sentences.items() if count >= template_from),
            lower_case,
            frozenset(word.lower() for word, count in words.items() if count >= common_from),
            capitalised <= _MOST_CAPITALISED * words.total(),
        )

    def __call__(self, notes: Sequence[str]) -> list[str]:
        """A chart as texts that share no sentence, name or record number. A lone note is cut in two.

        Each such thing stays where it first stands, so that a word mistaken for a name is still learned.
        """
        parts = self._own_sentences(notes)
        texts = ["".join(part) for part in (_halves(parts[0]) if len(parts) == 1 else parts)]
        unseen = dict.fromkeys(self._identifiers(texts), True)

        def once(word: re.Match[str]) -> str:
            name = word[0].lower()
            if name not in unseen:
                return word[0]
            is_first = unseen[name]
            unseen[name] = False
            return word[0] if is_first else ""

        return list(filter(None, (_WORD.sub(once, text).strip() for text in texts)))

    def _own_sentences(self, notes: Sequence[str]) -> list[list[str]]:
        seen: set[int] = set()
        parts = []
        for note in notes:
            kept = []
            for sentence in _SENTENCE_END.split(note):
                key = _key(sentence)
                if key not in seen and key not in self.templates and sentence.strip():
                    kept.append(sentence)
                seen.add(key)
            if kept:
                parts.append(kept)
        return parts

    def _identifiers(self, texts: Sequence[str]) -> set[str]:
        """The chart's likely names, dates and record numbers, in lower case."""
        text = "\n".join(texts)
        words = set(_WORD.findall(text))
        numbers = {word.lower() for word in words if _RECORD_NUMBER.search(word)}
        names = {word.lower() for word in chain(*_INTRODUCED.findall(text))}
        if self.capitals_mark_names:
            # One word in capitals is more likely an abbreviation.
            in_capitals = [word for word in chain(*_CAPITALS_IN_A_ROW.findall(text)) if word.isupper()]
            capitalised = [word for word in words if _is_capitalised(word)]
            names |= {word.lower() for word in [*in_capitals, *capitalised]} - self.lower_case
        return numbers | (names - self.common)


def _halves(sentences: list[str]) -> list[list[str]]:
    """Cut a note in two: between its sentences, or between the words of its only one."""
    parts = sentences if len(sentences) > 1 else re.findall(r"\S+\s*", sentences[0])
    return [parts[: len(parts) // 2], parts[len(parts) // 2 :]]


def _is_capitalised(word: str) -> bool:
    """As Lee and McCoy are, and IgG is not."""
    return word.isalpha() and (word.istitle() or (word[0].isupper() and word[-2:].islower()))


def _key(sentence: str) -> int:
    """The same for a sentence that was copied and given new numbers, within this process."""
    return hash(_DIGITS.sub("0", " ".join(sentence.lower().split())))
