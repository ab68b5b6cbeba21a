"""Read numbers as spreadsheets and registries write them: with commas, groups of thousands and bounds."""

import re

import numpy as np
import pandas as pd

_DECIMAL_COMMA = r"^(-?\d+),(\d{1,2}|\d{4,})$"  # with three digits it may as well mark thousands
_WRITTEN_NUMBER = r"[-+]?[\d,.]*\d([eE][-+]?\d+)?"
_SPACE_BETWEEN_THOUSANDS = r"(?<=\d)[ '’](?=\d{3}(\D|$))"  # noqa: RUF001
_YEARS = r"(?: ?(?:y|yrs?|years?(?: old)?))?"
_NUMBER = r"(-?[\d,.]*\d)"
_BOUNDS = (
    rf"(?:[<>]=?|=[<>]|[≤≥]|over|under|above|below|(?:less|greater|more|older) than) ?{_NUMBER}{_YEARS}",
    rf"{_NUMBER}{_YEARS} ?(?:\+|(?:or|and)[ _](?:older|over|above|more|less)|_or_older){_YEARS}",
)
_WITH_A_UNIT = rf"^{_NUMBER} ?(%|[^\W\d][^\s\d]*)$"
_NEAR_A_THOUSAND = 300


def as_numbers(values: pd.Series) -> pd.Series:
    """The values as finite numbers, and NaN for anything else. Each is read without regard to the others."""
    text = values.astype("string").str.replace(_DECIMAL_COMMA, r"\1.\2", regex=True)
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers))


def is_mostly_numbers(values: pd.Series) -> bool:
    """By distinct values, so that one word for "unknown" does not count for much, however often it comes."""
    distinct = _without_spaces(values.dropna().drop_duplicates())
    return bool(distinct.str.fullmatch(_WRITTEN_NUMBER).sum() >= 0.75 * len(distinct))


def without_bounds(values: pd.Series) -> pd.Series:
    """Each bound, such as > 89, <2.0 or 90+, as its number."""
    text = values.astype("string")
    for bound in _BOUNDS:
        text = text.str.replace(rf"(?i)^(?:aged? )?{bound}$", r"\1", regex=True)
    return text


def without_unit(values: pd.Series, units: str) -> pd.Series:
    """Numbers without their unit, if the column has only one and it matches this pattern."""
    parts = values.astype("string").str.extract(_WITH_A_UNIT)
    found = parts[1].dropna().str.lower().str.removesuffix("s").unique()
    if len(found) != 1 or not re.fullmatch(units, found[0]):
        return values
    return parts[0].fillna(values).astype("str").rename(values.name)


def is_mostly_measurements(values: pd.Series) -> bool:
    """Whether most values are like 72 kg. Stages such as 1A have no space, and do not count."""
    return bool(values.dropna().str.fullmatch(rf"{_NUMBER} [^\s\d]\S*").mean() >= 0.75)


def with_decimal_points(values: pd.Series, mark_if_unclear: str | None = None) -> pd.Series:
    """Rewrite a column's numbers with a decimal point, and nothing between the thousands.

    The whole column tells whether 1,826 is under 2 or near 2,000. If it could be either, `mark_if_unclear` is
    taken for the decimal mark; without that, such values stay as they are.
    """
    text = _without_spaces(values)
    numbers = text[text.str.fullmatch(_WRITTEN_NUMBER).fillna(False)]
    mark = _decimal_mark(numbers, mark_if_unclear)
    if mark is not None:
        separator = "," if mark == "." else "."
        numbers = numbers.str.replace(separator, "").str.replace(mark, ".")
    return numbers.reindex(values.index).fillna(values).astype("str")


def _without_spaces(values: pd.Series) -> pd.Series:
    text = values.astype("string").str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    return text.str.replace(_SPACE_BETWEEN_THOUSANDS, "", regex=True)


def _decimal_mark(numbers: pd.Series, if_unclear: str | None) -> str | None:
    """None if the column uses both marks, or does not tell."""
    possible = [mark for mark in ".," if _fit(numbers, mark).all()]
    if len(possible) < 2:
        return possible[0] if possible else None
    is_marked = numbers.str.contains("[.,]")
    if not is_marked.any():
        return "."
    # Every marked value is now like 1,826 or 1.826.
    has_comma = numbers.str.contains(",")
    if has_comma.any() and numbers.str.contains(".", regex=False).any():
        return None
    whole = as_numbers(numbers[~is_marked]).abs()
    as_decimals = as_numbers(numbers[is_marked].str.replace(",", ".")).abs()
    if _NEAR_A_THOUSAND <= whole.max() < 1000 and whole.median() > as_decimals.max():
        return "." if has_comma.any() else ","
    if not has_comma.any():
        return "."
    # A stray 1,200 among whole numbers is not a sign of decimal commas.
    return if_unclear if (whole > 0).sum() <= len(as_decimals) else None


def _fit(numbers: pd.Series, mark: str) -> pd.Series:
    """Whether each number is well formed if this is the decimal mark."""
    separator = "," if mark == "." else "."
    whole_part = rf"(\d*|[1-9]\d{{0,2}}([{separator}]\d{{3}})+)"
    return numbers.str.fullmatch(rf"[-+]?{whole_part}([{mark}]\d+)?([eE][-+]?\d+)?")
