"""Who a note says that it is about, and how well that fits a registered patient."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from longnote.matcher.inputs.conflicts import AGREES, CONFLICTS, Traits, compare_traits, registered_age
from longnote.matcher.inputs.rows import NoteRows
from longnote.matcher.inputs.traits import stated_age, stated_sex
from longnote.matcher.registration.names import FULL, Mention
from longnote.matcher.registration.table import Registration, record_key
from longnote.schema import Floats, Indices, Scores

TRAITS = ("sex", "age", "birth date")
# How a note points at another patient, from the weakest.
NOT_AT_ALL, BY_BIRTH_DATE, BY_INITIAL, BY_MENTION, BY_PART_OF_NAME, BY_NAME, BY_RECORD = range(7)
MOST_POINTED = 4

_BIRTH_DATE = re.compile(
    r"\b(?:d\.?o\.?b\b\.?|date of birth|birth ?date|born(?: on)?|née? le|date de naissance|дата рождения)[\s:]*"
    r"(\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2,4}|[a-z]{3,9}\.? \d{1,2},? \d{4})\b",
    re.IGNORECASE,
)
_RECORD = re.compile(
    r"\b(?:mrn|mr ?#|(?:medical record|record|unit|hospital) (?:number|no\b|#)|ipp\b)[\s:#.]*([a-z]{0,3}-?\d[\w-]*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Stated(NoteRows):
    """The traits that notes state."""

    sex: Floats
    age: Floats
    birth_date: Indices  # two readings, as YYMMDD, since day and month may be either way round; -1 is none
    day: Scores  # of the note

    @classmethod
    def read(cls, texts: Sequence[str], day: Scores) -> Self:
        return cls(
            np.array([stated_sex(text) for text in texts], np.float32),
            np.array([stated_age(text) for text in texts], np.float32),
            np.array([_birth_date(text) for text in texts]).reshape(-1, 2),
            day,
        )

    def against(self, registration: Registration, patients: Indices) -> NDArray[np.int8]:
        """Whether each of `TRAITS` agrees, for each note and its row of `patients`, in which -1 is none."""
        stated = Traits(self.sex[:, None], self.age[:, None])
        registered = Traits(registration.sex[patients], self.age_of(registration, patients))
        born = registration.birth_key[patients]
        has_dates = (self.birth_date[:, :1] >= 0) & (born >= 0)
        is_same_date = (born == self.birth_date[:, :1]) | (born == self.birth_date[:, 1:])
        outcomes = [
            *compare_traits(stated, registered),
            np.where(is_same_date, AGREES, CONFLICTS) * has_dates,
        ]
        return (np.stack(outcomes, axis=-1) * (patients >= 0)[..., None]).astype(np.int8)

    def age_of(self, registration: Registration, patients: Indices) -> Scores:
        """The patients' ages at the time of each note, or else as registered."""
        return registered_age(self.day[:, None], registration.birth_day[patients], registration.age[patients])


@dataclass(frozen=True)
class Identities(NoteRows):
    """The registered patients whom notes name."""

    names_own: NDArray[np.bool_]
    pointed: Indices  # the other patients who fit best, if it names any; -1 is none
    how: Indices
    is_ambiguous: NDArray[np.bool_]  # more fit as well than `pointed` holds

    @classmethod
    def read(cls, texts: Sequence[str], stated: Stated, registration: Registration, own: Indices) -> Self:
        count = len(texts)
        found = cls(
            np.zeros(count, bool),
            np.full((count, MOST_POINTED), -1),
            np.zeros(count, int),
            np.zeros(count, bool),
        )
        has_conflict = (stated.against(registration, own[:, None]) == CONFLICTS).any(axis=(1, 2))
        for row, text in enumerate(texts):
            mentions = [*_records(text, registration), *registration.names.mentions(text)]
            # Without a registered name, the patient's own cannot be told from another's.
            mentions = [
                each for each in mentions if own[row] >= 0 and registration.could_name(own[row], each)
            ]
            best = max(mentions, key=_strength, default=None)
            found.names_own[row] = any(
                own[row] in each.patients and not _is_part_of(each, best) for each in mentions
            )
            if best is not None and not found.names_own[row]:
                others, found.how[row] = best.patients, _strength(best)
            elif has_conflict[row] and stated.birth_date[row, 0] >= 0:
                others, found.how[row] = registration.born_on(stated.birth_date[row]), BY_BIRTH_DATE
                others = others[others != own[row]]
                if best is not None:  # a namesake, or no one
                    others = np.intersect1d(others, best.patients)
            else:
                continue
            misfit = stated[np.array([row])].against(registration, others[None])[0].sum(axis=1)
            others = others[misfit == misfit.min(initial=len(TRAITS))]
            found.pointed[row, : len(others)], found.is_ambiguous[row] = (
                others[:MOST_POINTED],
                len(others) > MOST_POINTED,
            )
        found.how[found.pointed[:, 0] < 0] = NOT_AT_ALL
        return found


def _strength(mention: Mention) -> int:
    if not mention.words:
        return BY_RECORD
    if mention.is_subject:
        return BY_NAME if mention.detail == FULL else BY_PART_OF_NAME
    return BY_MENTION if mention.detail == FULL else BY_INITIAL


def _is_part_of(mention: Mention, other: Mention | None) -> bool:
    """As "Mr Lee" is of "Tom Lee". It then says nothing for Ann Lee."""
    return other is not None and mention.detail < FULL and mention.words < other.words


def _records(text: str, registration: Registration) -> list[Mention]:
    rows = (registration.records.get(record_key(number)) for number in _RECORD.findall(text))
    return [Mention(frozenset(), np.array([row]), FULL, True) for row in rows if row is not None]


def _birth_date(text: str) -> list[int]:
    if found := _BIRTH_DATE.search(text):
        is_iso = re.match(r"\d{4}", found[1])
        with suppress(ValueError, OverflowError):
            dates = [
                parser.parse(found[1], default=datetime.min, dayfirst=first and not is_iso)
                for first in (False, True)
            ]
            return [date.year % 100 * 10_000 + date.month * 100 + date.day for date in dates]
    return [-1, -1]
