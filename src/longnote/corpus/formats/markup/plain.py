"""Write formatted text as plain text, without running a number into its exponent or making mg of µg."""

from collections.abc import Iterable
from itertools import groupby
from typing import Literal, NamedTuple

Position = Literal["baseline", "super", "sub"]

_NO_EXPONENTS = {"st", "nd", "rd", "th", "er", "re", "e", "ème", "®", "™", "°", "º", "ª"}

# The Symbol font draws Greek letters and signs in the places of other characters.
_SYMBOLS = dict(
    zip(
        "abcdefghiklmnopqrstuwxyzDFGLPQSWXY\xa3\xa5\xab\xac\xad\xae\xaf\xb3\xb4\xb7\xb8\xb9\xbb\xd6",
        "αβχδεφγηικλμνοπθρστυωξψζΔΦΓΛΠΘΣΩΞΨ≤∞↔←↑→↓≥×•÷≠≈√",  # noqa: RUF001
        strict=True,
    )
)
_SYMBOL_FONT = str.maketrans(_SYMBOLS)
# Word also writes them from U+F020 on.
_SYMBOL_FONT |= {0xF000 + code: _SYMBOLS.get(chr(code), chr(code)) for code in range(0x20, 0x100)}


class Run(NamedTuple):
    """A stretch of visible text in one format."""

    text: str
    position: Position = "baseline"


def from_symbol_font(text: str) -> str:
    """The characters that the Symbol font shows for this text."""
    return text.translate(_SYMBOL_FONT)


def join_runs(runs: Iterable[Run]) -> str:
    """Join the runs, as in `x10^9/L`, `m^2`, `2nd` and `SpO2`."""
    pieces: list[str] = []
    for position, group in groupby((run for run in runs if run.text), key=lambda run: run.position):
        text = "".join(run.text for run in group)
        if pieces:
            pieces.append(_separator(pieces[-1], text, position))
        pieces.append(text)
    return "".join(pieces)


def _separator(before: str, text: str, position: Position) -> str:
    if position == "super" and text.strip() and text.strip().lower() not in _NO_EXPONENTS:
        has_base = not before[-1].isspace() or before.rstrip(" ")[-1:].isdigit()
        return "^" if has_base else ""
    if before[-1].isdigit() and text[0].isdigit():
        return "_" if position == "sub" else " "
    return ""
