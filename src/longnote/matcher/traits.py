"""The sex, the age and the side of the body that a note states, in English or French."""

import math
import re

# Not in capitals: HE is a stain, and HER2 a gene.
_MALE = re.compile(
    r"\b(?:[Hh]e|[Hh]is(?! bundle)|him|[Mm]an|[Mm]ale|[Bb]oy|[Gg]entleman|Mr|(?i:sex: +m)"
    r"|[Hh]omme|[Gg]arçon|masculin|[âa]gé|(?:[Ll]e|[Uu]n|du|[Cc]e) patient)\b|\d ?(?:yo|y/o|y\.o\.) ?M\b"
)
_FEMALE = re.compile(
    r"\b(?:[Ss]he|[Hh]er(?!-?2)|[Ww]oman|[Ff]emale|[Gg]irl|[Ll]ady|Mrs|Ms|(?i:sex: +f)"
    r"|[Ff]emme|[Ff]ille(?:tte)?|féminin|[âa]gée|[Pp]atiente|Mme)\b|\d ?(?:yo|y/o|y\.o\.) ?F\b"
)
_AGE = re.compile(
    r"(?<![\d.])(\d{1,3})(?:\.\d)?\W{0,2}(?:(year|yr|month|week|day)s?\W{1,2}(?:old|of age)|y[/.]?o)\b"
    r"|\b(?:[âa]gée?|patiente?|homme|femme|fille|garçon|enfant)\s+de\s+(\d{1,3})\s+(an|mois|jour)",
    re.IGNORECASE,
)
_LEFT, _RIGHT = re.compile(r"\b(?:[Ll]eft|gauche)\b"), re.compile(r"\b(?:[Rr]ight|droite?)\b")
_YEARS_IN = {"month": 1 / 12, "mois": 1 / 12, "week": 1 / 52, "day": 1 / 365, "jour": 1 / 365}


def stated_sex(text: str) -> float:
    """The sex that a note implies, from -1 (female) to 1 (male). A relative's pronouns weaken it."""
    return _balance(_MALE, _FEMALE, text)


def stated_side(text: str) -> float:
    """The side of the body that a note is about, from -1 (only the right) to 1 (only the left)."""
    return _balance(_LEFT, _RIGHT, text)


def _balance(one: re.Pattern[str], other: re.Pattern[str], text: str) -> float:
    for_one, for_other = len(one.findall(text)), len(other.findall(text))
    return (for_one - for_other) / (for_one + for_other + 1)


def stated_age(text: str) -> float:
    """The first age in the note, in years, or NaN."""
    if (found := _AGE.search(text)) is None:
        return math.nan
    return int(found[1] or found[3]) * _YEARS_IN.get((found[2] or found[4] or "").lower(), 1)
