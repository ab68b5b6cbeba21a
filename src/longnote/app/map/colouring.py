"""What the patients can be coloured by, and the groups that each colouring has."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, product
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

UNKNOWN = ""  # the group of those who have no value

_MOST_VALUES = 1000  # a column with more tells patients apart, and groups none
_FEW_NUMBERS = 30  # so few whole numbers are each named
_LEAST_CODE = 10_000
_RANGES = ("#46327e", "#31688e", "#1fa187", "#73d056", "#e8c51c")
_GREY = "#9aa4ae"
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d5321e", "#56b4e9", "#6a3d9a", "#b5b81f"),
    *("#7f4f24", "#1d232a", "#f032e6", "#3cd04b", "#0b1f8f", "#ff8f7a", "#1fd3c6", "#800026"),
    *("#a98bff", "#4a6b12", "#f2d600", "#0c5f66", "#e6147a", "#c9a27a", "#4d5bff", "#ff6a00"),
)
_MARKERS = ("circle", "square", "triangle", "diamond")

# Words of a column's name.
_IDENTIFYING = re.compile(
    r"\b(ssn|social security|nhs|passport|licen[cs]e|drivers?|insurance (no|number|id)|e ?mail|street|addr(ess)?"
    r"|(tele|cell|home)?phone|tel|mobile|fax|zip ?(code)?|post(al)? ?code|lat(itude)?|lon(gitude)?|lng"
    r"|dob|birth ?(date|day)|maiden|(sur|first ?|last ?|middle ?)name|next of kin)\b"
)
_CODE = re.compile(r"\b(code|cd|id|key|no|icd|drg|cpt|snomed|loinc|site|ward|unit|type|class|category)\b")


class Group(NamedTuple):
    name: str
    colour: str
    marker: str


@dataclass(frozen=True)
class Colouring:
    """Both series are text, by patient id."""

    values: pd.Series
    groups: pd.Series  # a value, or the range that it lies in; its categories are in the legend's order
    is_ordered: bool = False

    @classmethod
    def by_value(cls, values: pd.Series) -> Self:
        names = pd.Series(sorted(values.dropna().unique(), key=_as_counted), dtype="str")
        numbers = _numbers(names)
        return cls(values, _grouped(values, names if numbers is None else names[numbers.sort_values().index]))

    @classmethod
    def by_range(cls, values: pd.Series) -> Self:
        """Fifths. A range is named by its first and last value as they are written, so no two share a name."""
        known = values[pd.to_numeric(values).dropna().sort_values().index]
        fifths = (pd.to_numeric(known).rank(method="min") - 1) * len(_RANGES) // max(len(known), 1)
        first = known.groupby(fifths).transform("first")
        last = known.groupby(fifths).transform("last")
        ranges = first.where(first == last, first + " to " + last)
        return cls(values, _grouped(ranges.reindex(values.index), ranges.drop_duplicates()), is_ordered=True)

    def legend(self) -> list[Group]:
        names = self.groups.cat.categories.drop(UNKNOWN)
        looks = list(product(_MARKERS, _COLOURS))
        if self.is_ordered:
            looks = [
                ("circle", _RANGES[step]) for step in np.linspace(0, len(_RANGES) - 1, len(names), dtype=int)
            ]
        named = [Group(name, colour, marker) for name, (marker, colour) in zip(names, cycle(looks))]
        return [*named, Group(UNKNOWN, _GREY, "circle")]


def colourings(patient_ids: pd.Index, registered: pd.DataFrame, notes: pd.DataFrame) -> dict[str, Colouring]:
    """By name. The first is the default, and is never a column of the registration that longnote does not know.

    Args:
        patient_ids: The patients to colour.
        registered: As `People` has it.
        notes: The `patient_id` and the labels of each note.
    """
    known = registered.reindex(patient_ids, columns=["sex", "age"])
    counts = notes["patient_id"].value_counts().rename(index=str).reindex(patient_ids, fill_value=0)
    found = {
        "sex": Colouring.by_value(known["sex"].map({1: "male", -1: "female"}).astype("str")),
        "age": Colouring.by_range(known["age"].map("{:g}".format, na_action="ignore").astype("str")),
    }
    for name in notes.columns.drop("patient_id"):
        usual = _usual(notes, name).reindex(patient_ids)
        found |= _of_column("usual note type" if name == "category" else f"usual {name}", usual)
    found["number of notes"] = Colouring.by_range(counts.astype("str"))
    found = {name: colouring for name, colouring in found.items() if colouring.values.count()}
    found = dict(sorted(found.items(), key=lambda item: item[1].groups.nunique() < 2))

    others = registered.drop(columns=["name", "mrn", "birth_date", "sex", "age"], errors="ignore")
    for name, values in others.reindex(patient_ids).astype("str").items():
        for title, colouring in _of_column(name, values):
            # Whatever its name, a column in which most patients have a value of their own identifies them.
            if 0 < 2 * (colouring.groups.cat.categories.size - 1) <= values.count():
                found.setdefault(title, colouring)
    return found


def _usual(notes: pd.DataFrame, label: str) -> pd.Series:
    """The most frequent value in each chart."""
    counts = (
        notes.groupby(["patient_id", label], observed=True).size().sort_values(ascending=False, kind="stable")
    )
    pairs = counts.index.to_frame(index=False).drop_duplicates("patient_id").astype("str")
    return pairs.set_index("patient_id")[label]


def _of_column(name: str, values: pd.Series) -> Iterator[tuple[str, Colouring]]:
    """Whole numbers that look like amounts may still be codes, so they are offered both ways."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    if _IDENTIFYING.search(words):
        return
    distinct = pd.Series(values.dropna().unique(), dtype="str")
    if not _CODE.search(words) and _are_amounts(distinct):
        yield name, Colouring.by_range(values)
        if len(distinct) <= _MOST_VALUES and distinct.str.isdigit().all():
            yield f"{name}, each value", Colouring.by_value(values)
    elif len(distinct) <= _MOST_VALUES:
        yield name, Colouring.by_value(values)


def _are_amounts(distinct: pd.Series) -> bool:
    """Whole numbers are codes if some have leading zeros, or all are long, or they are few."""
    numbers = _numbers(distinct)
    if numbers is None or distinct.str.match(r"0\d|\+").any():
        return False
    if (numbers % 1).any():
        return len(distinct) > len(_RANGES)
    return len(distinct) > _FEW_NUMBERS and numbers.min() < _LEAST_CODE


def _as_counted(name: str) -> str:
    """A key that puts Ward 2 before Ward 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())


def _numbers(values: pd.Series) -> pd.Series | None:
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    return numbers if np.isfinite(numbers).all() else None


def _grouped(values: pd.Series, names: pd.Series) -> pd.Series:
    return values.fillna(UNKNOWN).astype(pd.CategoricalDtype([*names[names != UNKNOWN], UNKNOWN]))
