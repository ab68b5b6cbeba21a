"""Whether the sex and age that a note states fit a patient, as registered or as the chart's other notes have it."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from longnote.matcher.inputs.traits import stated_age, stated_sex

AGREES = -1
SILENT = 0
CONFLICTS = 1

_CLEAR_SEX = 0.6  # a description, or two pronouns and none against
_SAME_AGE = 1.5  # years apart, at most
_OTHER_AGE = 3  # years apart, more than
_OLDEST = 89  # de-identification hides any age above it
_DAYS_IN_A_YEAR = 365.25


class Traits(NamedTuple):
    """A sex and an age, as numbers or as arrays."""

    sex: Any  # from -1 (female) to 1 (male); 0 if unknown
    age: Any  # in years; NaN if unknown

    @classmethod
    def of_note(cls, text: str) -> Self:
        return cls(stated_sex(text), stated_age(text))

    @classmethod
    def of_chart(cls, texts: Iterable[str], days: ArrayLike, day: float) -> Self:
        """What these notes, written on `days`, imply on `day`. Days count from 1970, and are NaN if unknown."""
        stated = np.array([cls.of_note(text) for text in texts], float).reshape(-1, 2)
        ages = age_on(day, stated[:, 1], days)
        ages = ages[~np.isnan(ages)]
        return cls(np.sign(stated[:, 0].sum()), np.median(ages) if len(ages) else np.nan)


class TraitOutcomes(NamedTuple):
    """`AGREES`, `SILENT` or `CONFLICTS`, for each trait."""

    sex: NDArray[np.int8]
    age: NDArray[np.int8]


def compare_traits(stated: Traits, expected: Traits) -> TraitOutcomes:
    """Compare what notes state with what is expected of their patients at the same time. Arrays broadcast."""
    sex = -clear_sex(stated.sex) * np.sign(expected.sex)
    gap = np.abs(np.minimum(stated.age, _OLDEST) - np.minimum(expected.age, _OLDEST))
    age = np.select([gap <= _SAME_AGE, gap > _OTHER_AGE], [AGREES, CONFLICTS], SILENT)
    return TraitOutcomes(np.asarray(sex, np.int8), np.asarray(age, np.int8))


def clear_sex(sex: ArrayLike) -> NDArray[np.floating]:
    """1 or -1 where a note leaves no doubt, and else 0."""
    return np.sign(sex) * (np.abs(sex) >= _CLEAR_SEX)


def age_on(day: ArrayLike, age: ArrayLike, stated_on: ArrayLike) -> NDArray[np.floating]:
    """The age on `day` of someone who was `age` on another. If either day is unknown, no time has passed."""
    return np.add(age, np.nan_to_num(np.subtract(day, stated_on)) / _DAYS_IN_A_YEAR)


def registered_age(day: ArrayLike, birth_day: ArrayLike, age: ArrayLike) -> NDArray[np.float64]:
    """The age on `day` as a note would give it: in whole years, but for infants. Without both days it is `age`."""
    years = np.subtract(day, birth_day) / _DAYS_IN_A_YEAR
    return np.where(np.isnan(years), age, np.where(years < 2, years, np.floor(years)))
