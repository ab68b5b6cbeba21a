"""Read the values of a labels table's column, which arrive as text, and refuse those that do not belong."""

import re
import shlex
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from longnote.corpus.tables.times import define_clock, define_time_macros, infer_day_order
from longnote.errors import InputError, is_label
from longnote.io.database import open_database
from longnote.io.storage import memory_folder
from longnote.tasks.outcome.labels.numerals import as_numbers

# How registries, SAS and Excel say that a value is not known. TCGA puts any such remark in square brackets.
_PLACEHOLDER = re.compile(
    r"\[[a-z]+( [a-z]+){0,3}\]|'?--+|[.?]+|#[a-z/0]+[!?]"
    r"|[(<]?(unknown|unk|missing|blank|blank\(s\)|pending|unavailable|undetermined|no data|na|n\.a\."
    r"|not[ _](available|applicable|reported|recorded|known|stated|evaluated|assessed|documented|collected|done))"
    r"[)>]?",
    re.IGNORECASE,
)
_SYMBOLS = re.compile(r"[][()<>≤≥=+,'%]")
_LONGEST_SHOWN, _MOST_SHOWN = 40, 5
_CODES_FOR_UNKNOWN = (999, 9999, 99999, 999999)
_NEGATIVE_CODES = (-1, -9, -99)
FEWEST_NUMBERS = 13  # fewer distinct values, such as grades 1 to 4 and X, may be categories


def as_categories(values: pd.Series) -> pd.Series:
    """The values in one spelling, whatever their case and however their accents are encoded."""
    return values.astype("string").str.normalize("NFKC").str.casefold()


def as_times(values: pd.Series, date_formats: tuple[str, ...], zone: str | None) -> pd.Series:
    """The values as local times, read as the notes' times are, and NaT for anything else."""
    with memory_folder() as folder, open_database(folder) as database:
        database.from_arrow(pa.table({"written": pa.array(values, pa.string())})).create("times")
        define_time_macros(database, date_formats)
        if not date_formats:
            infer_day_order(database, "FROM times WHERE moment(written) IS NULL")
        define_clock(database, is_utc=False, zone=zone)
        times = database.sql("SELECT on_clock(written) AS time FROM times ORDER BY rowid").to_arrow_table()[
            "time"
        ]
    return times.to_pandas().set_axis(values.index)


def is_placeholder(values: pd.Series) -> pd.Series:
    """Whether each value only says that it is not known, as [Not Available] does."""
    return values.isin([value for value in values.dropna().unique() if _PLACEHOLDER.fullmatch(value)])


def without_placeholders(values: pd.Series) -> pd.Series:
    return values.mask(is_placeholder(values))


def refuse_placeholders(values: pd.Series) -> None:
    """A label must not be learned from, or lost to, a word that means "unknown" unless the user says so."""
    found = values[is_placeholder(values)]
    if len(found):
        raise InputError(
            f"In the column '{values.name}', {len(found):,} rows hold {shown(found)}, which is no value. "
            f"To count them as missing, give {null_flags(found)}."
        )


def refuse_strays(values: pd.Series, parsed: pd.Series, expected: str, advice: str) -> pd.Series:
    """Return `parsed`, unless it lacks a value that was written."""
    strays = values[values.notna() & parsed.isna()]
    if len(strays):
        raise InputError(
            f"The column '{values.name}' is not {expected}: {len(strays):,} rows hold values such as "
            f"{shown(strays)}. {advice}"
        )
    return parsed


def checked_numbers(values: pd.Series) -> pd.Series:
    """The values as numbers. Anything else is refused, with advice that loses no value which is known."""
    refuse_placeholders(values)
    numbers = as_numbers(values)
    strays = values[numbers.isna()].dropna()
    if strays.str.contains(r"\d").any():
        advice = "Write each as one number, with a decimal point, no unit and nothing between the thousands."
    else:
        advice = f"If these mean that it is unknown, give {null_flags(strays)}."
    return refuse_strays(values, numbers, "a number", advice)


def refuse_codes(values: pd.Series, numbers: pd.Series, known: Sequence[float] = ()) -> None:
    """Refuse a 999 or a -1 that lies apart from all other numbers, since registries mean "unknown" by it.

    `known` are numbers that the column is known to be able to hold.
    """
    is_large = numbers.abs().isin(_CODES_FOR_UNKNOWN)
    is_negative = numbers.isin(_NEGATIVE_CODES)
    others = pd.Series([*numbers[~is_large & ~is_negative].dropna(), *known], dtype=float)
    is_code = is_large & (numbers.abs() > 3 * others.abs().max())
    if (others > 0).all() and (known or others.nunique() >= FEWEST_NUMBERS):
        is_code |= is_negative
    codes = values[is_code]
    if len(codes):
        raise InputError(
            f"In the column '{values.name}', {len(codes):,} rows hold {shown(codes)}, far from every other value. "
            f"If that is a code for unknown, give {null_flags(codes)}."
        )


def shown(values: pd.Series) -> str:
    """The first few different values, hiding any that could be prose."""
    return ", ".join(value if _may_be_shown(value) else "(not shown)" for value in _first_few(values))


def null_flags(values: pd.Series) -> str:
    """The flags that make these values missing, ready for a shell."""
    words = [shlex.quote(value) for value in _first_few(values) if _may_be_shown(value)]
    flags = [f"--null={word}" if word.startswith("-") else f"--null {word}" for word in words]
    return " ".join(flags) or "--null for each"


def _first_few(values: pd.Series) -> list[str]:
    return list(values.dropna().unique()[:_MOST_SHOWN])


def _may_be_shown(value: str) -> bool:
    has_no_words = value.isprintable() and not re.search(r"\w", value)
    is_plain = has_no_words or is_label(_SYMBOLS.sub("", value).strip()) or _PLACEHOLDER.fullmatch(value)
    return bool(is_plain) and len(value) <= _LONGEST_SHOWN
