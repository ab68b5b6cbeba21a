"""Find the registered names in a note, and tell the patient's from a relative's or a clinician's."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from longnote.matcher.inputs.traits import RELATIVES
from longnote.schema import Indices

_MASKED = re.compile(r"\[[^\]\n]{0,80}\]|<[^>\n]{0,40}>")
_MARKS = re.compile("[\u0300-\u036f]|(?<=\\w)['\\u2019](?=\\w\\w)")
_PLAIN = str.maketrans("øØłŁđĐı", "oOlLdDi")  # these have no accent to take off
_TOKEN = re.compile(r"[^\W\d_][^\W_]*")
_BETWEEN = re.compile(r"[ \t]*[,^-]?[ \t]*|\r?\n")
_NO_NAME = re.compile(
    r"x+|unknown|unk|redacted|masked|name|patient|test|null|none|nan?|baby|boy|girl|male|female"
    r"|mrs?|ms|dr|jr|sr|ii+|de|du|da|del|der|van|von|la|le|el|al"
)

_CLINICIANS = (
    "dr|doctor|prof|professor|nurse|attending|physician|surgeon|resident|intern|fellow|pcp|provider|author"
    "|pathologist|radiologist|therapist|consultant|clinician|pharmacist|interpreter|chaplain|worker|docteur|врач|доктор"
)
_OTHERS = unicodedata.normalize("NFKD", f"{_CLINICIANS}|{RELATIVES}|contact|proxy|kin|guardian|cc")
_OTHERS = _MARKS.sub("", _OTHERS)
_TITLE = r"(?:mrs?|ms|miss|mme|madame|monsieur)\b\.?"
_OTHER_BEFORE = re.compile(
    rf"\b(?:(?:{_OTHERS})(?:['\u2019]s)?(?: name| is)?|by|par|with|dr\.|prof\.)[\s:,(-]*(?:{_TITLE} *)?$",
    re.IGNORECASE,
)
_OTHER_AFTER = re.compile(
    rf",? *(?:M\.?D|D\.?O|R\.?N|NP|PA|PhD|MBBS|LCSW|PharmD)\b(?!\.?B)"
    rf"|(?i:(?: *\(|,? (?:is )?(?=(?:his|her|the patient\S*) ))(?:(?:his|her|the patient\S*) )?(?:{_OTHERS})\b)"
)
_PATIENT_BEFORE = re.compile(
    rf"\b(?:(?:patiente?|pt|name|nom|re|пациент(?:ка)?|фио)[ \t]*:|{_TITLE})\s*$", re.IGNORECASE
)
_PATIENT_AFTER = re.compile(
    r"(?:,|\s+is|\s+was|,\s+who\s+is)\s+(?:an?\s+)?(?:\w+\s+)?\d+\W{0,2}(?:y|month|week|day|ans)",
    re.IGNORECASE,
)

# How much of a name a mention gives.
ONE_NAME, WITH_INITIAL, FULL = 1, 2, 3


def _plain(text: str) -> str:
    """Without masks, accents and the apostrophes within words."""
    return _MARKS.sub("", unicodedata.normalize("NFKD", _MASKED.sub("_", text))).translate(_PLAIN)


def _name_words(name: str) -> list[str]:
    words = _TOKEN.findall(_plain(name).casefold())
    return [word for word in words if len(word) > 1 and not _NO_NAME.fullmatch(word)]


class Mention(NamedTuple):
    words: frozenset[str]
    patients: Indices  # the rows of all who have this name
    detail: int
    is_subject: bool  # as in "Patient: Lee" or "Lee is a 60-year-old"


@dataclass(frozen=True)
class NameIndex:
    """For each word of a registered name, the patients who have it."""

    words: dict[str, int]  # an initial is a word of one letter
    given: sparse.csr_array  # (words, patients)
    family: sparse.csr_array

    @classmethod
    def of(cls, rows: Indices, given: Iterable[str], family: Iterable[str], whole: Iterable[str]) -> Self:
        words: dict[str, int] = {}
        pairs: tuple[list[tuple[int, int]], ...] = ([], [])
        for row, first, last, name in zip(rows, given, family, whole, strict=True):
            if name and not (first and last):
                # "Lee, Ann" and HL7's "Lee^Ann" show their order. Otherwise each word may be either.
                last, first = (re.split(r"[,^]", name, maxsplit=1) * 2)[:2]
            firsts = _name_words(first)
            for found, names in zip(
                pairs, ([*firsts, *(word[0] for word in firsts)], _name_words(last)), strict=True
            ):
                found += [(words.setdefault(word, len(words)), row) for word in names]
        shape = len(words), rows.max() + 1
        return cls(
            words,
            *(
                sparse.csr_array((np.ones(len(found), bool), np.array(found, int).reshape(-1, 2).T), shape)
                for found in pairs
            ),
        )

    def mentions(self, text: str) -> list[Mention]:
        """The names in a note that may be its patient's."""
        text, found = _plain(text) if self.words else "", []
        for run in self._runs(text):
            start, end = run[0].start(), run[-1].end()
            before, after = text[max(start - 48, 0) : start], text[end : end + 48]
            if _OTHER_BEFORE.search(before) or _OTHER_AFTER.match(after):
                continue
            is_subject = bool(_PATIENT_BEFORE.search(before) or _PATIENT_AFTER.match(after))
            words = [token[0].casefold() for token in run]
            patients, detail = self._patients(words)
            # One word alone is too often an eponym or a colour, as in "Foley" or "white".
            if len(patients) and (
                detail == FULL or is_subject or (detail == WITH_INITIAL and text[start].isupper())
            ):
                found.append(
                    Mention(frozenset(word for word in words if len(word) > 1), patients, detail, is_subject)
                )
        return found

    def _runs(self, text: str) -> Iterator[list[re.Match[str]]]:
        """The stretches of registered words and capital initials."""
        run: list[re.Match[str]] = []
        for token in _TOKEN.finditer(text):
            word = token[0]
            if not (word.isupper() if len(word) == 1 else word.casefold() in self.words):
                continue
            if run:
                gap = text[run[-1].end() : token.start()]
                gap = gap.removeprefix(".") if len(run[-1][0]) == 1 else gap
                gap = re.sub(r"^ (?:(?:de|du|da|del|der|van|von|la|le) )+$", " ", gap, flags=re.IGNORECASE)
                if not _BETWEEN.fullmatch(gap) or ("\n" in gap and len(run) > 1):
                    yield run
                    run = []
            run.append(token)
        yield from [run] if run else []

    def _patients(self, words: list[str]) -> tuple[Indices, int]:
        """Those who have the most of these words, provided that the others do not make it another's name."""
        names = list(dict.fromkeys(word for word in words if len(word) > 1))
        initials = [word for word in words if len(word) == 1]
        is_whole = len(names) > 1
        pairs = [
            (first, last) for first in (names if is_whole else initials) for last in names if first != last
        ]
        found = [
            np.intersect1d(
                self._having(self.given, first), self._having(self.family, last), assume_unique=True
            )
            for first, last in pairs
        ]
        if any(map(len, found)):
            patients, counts = np.unique(np.concatenate(found), return_counts=True)
            return patients[counts == counts.max()], FULL if is_whole else WITH_INITIAL
        if not names or (initials and not is_whole):
            return np.empty(0, int), ONE_NAME
        # Given names alone, as in "Mary Jane", or family names alone.
        found = [
            reduce(np.intersect1d, (self._having(kind, word) for word in names))
            for kind in (self.given, self.family)
        ]
        return np.union1d(*found), ONE_NAME

    def _having(self, kind: sparse.csr_array, word: str) -> Indices:
        row = self.words.get(word)
        return kind.indices[:0] if row is None else kind.indices[kind.indptr[row] : kind.indptr[row + 1]]
