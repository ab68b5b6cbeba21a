"""Tables as CSV and LaTeX, and their numbers as text."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

_NEGATIVE_NUMBER = re.compile(r"-[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?")
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "±": r"$\pm$",
}


def to_csv(table: pd.DataFrame) -> str:
    """A table as CSV. Text that a spreadsheet would take for a formula gets an apostrophe."""
    inert = table.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(_inert))
    return str(inert.rename(columns=_inert).to_csv(index=False))


def _inert(value: Any) -> Any:
    may_be_a_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if may_be_a_formula and not _NEGATIVE_NUMBER.fullmatch(value) else value


def to_latex(table: pd.DataFrame) -> str:
    """A `tabular` for the booktabs package, from a table of text."""

    def escape(text: Any) -> str:
        return str(text).translate(str.maketrans(_LATEX))

    return str(table.map(escape).rename(columns=escape).style.hide(axis="index").to_latex(hrules=True))


def number(value: Any, digits: int = 3) -> str:
    """Format a number, and a missing one as blank."""
    return "" if pd.isna(value) else f"{value:,.{digits}f}"


def significant(value: float) -> str:
    """Format a number with three significant digits, or all before its point, and a missing one as blank."""
    return number(value, 0) if pd.isna(value) or abs(value) >= 100 else f"{value:.3g}"


def with_interval(
    table: pd.DataFrame, name: str, low: str, high: str, text: Callable[[float], str]
) -> list[str]:
    """Format three columns as "value (low to high)", leaving out what is missing."""
    return [
        ("" if pd.isna(value) else text(value))
        + ("" if pd.isna(lower) else f" ({text(lower)} to {text(upper)})")
        for value, lower, upper in table[[name, low, high]].to_numpy(float)
    ]


def mean_and_spread(table: pd.DataFrame, name: str, digits: int = 3) -> list[str]:
    """The column `name` with `name_std`, as mean ± std. One seed has no spread."""
    pairs = zip(table[name], table[f"{name}_std"], strict=True)
    return [" ± ".join(filter(None, [number(mean, digits), number(std, digits)])) for mean, std in pairs]


def intervals(lows: pd.Series, highs: pd.Series) -> list[str]:
    """Format each pair of bounds as "low to high", and a missing one as blank."""
    return ["" if pd.isna(low) else f"{low:.3f} to {high:.3f}" for low, high in zip(lows, highs, strict=True)]


def differences(comparisons: pd.DataFrame, title: str) -> dict[str, Any]:
    """Two columns of text: each comparison's `difference`, under this title, and its interval."""
    return {
        title: comparisons["difference"].map("{:+.3f}".format),
        "95% interval": intervals(comparisons["ci_low"], comparisons["ci_high"]),
    }


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def as_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows as dictionaries, with None for a missing value, as JSON and templates need."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
