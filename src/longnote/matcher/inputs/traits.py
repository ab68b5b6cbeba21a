"""The sex, the age and the side of the body that a note states, in English, French or Russian."""

# ruff: noqa: RUF001 - Cyrillic letters

import math
import re

RELATIVES = (
    "wife|husband|spouse|partner|mother|mom|father|dad|parent|son|daughter|brother|sister|sibling|twin|cousin|aunt"
    "|uncle|niece|nephew|grand(?:mother|father|son|daughter)|friend|neighbou?r|roommate|relative|caregiver|donor"
    "|épouse|mari|mère|père|fils|frère|sœur|жена|муж|мать|отец|сын|дочь|брат|сестра"
)
_NOT_THE_PATIENT = rf"(?! (?:{RELATIVES}|infant|newborn|neonate|baby|fetus|child|pattern)s?\b)"

# A description, as in "Sex: M" or "a 60-year-old white man", settles it.
_DESCRIBED = re.compile(
    r"\b(?:sex|gender|sexe|пол) *: *(?:(?P<male>m|male|masculin|м|муж\w*)|f|female|féminin|ж|жен\w*)\b"
    r"|(?:\bold|\d ?y[/.]?o\.?),? (?:[\w-]+,? ){0,3}?(?:(?P<man>male|man|boy|gentleman)|female|woman|girl|lady)\b"
    rf"{_NOT_THE_PATIENT}|\d ?(?:yo|y/o|y\.o\.) ?(?:(?P<m>m)|f)\b",
    re.IGNORECASE,
)

# Russian marks the sex in the past tense and in participles.
_DID = (
    "принимал|отмечал|отметил|заметил|получал|заболел|болел|переболел|проходил|использовал|применял|пропил|связывал"
    "|сдавал|сдал|почувствовал|похудел|набрал|бросил|закончил|прекратил|увидел|обнаружил|курил|измерял|отменил"
    "|госпитализирован|осмотрен|консультирован|направлен|обследован|выписан|оперирован|прооперирован|вынужден"
)
_DID_TO_SELF = (
    "обратил|обращал|лечил|наблюдал|находил|обследовал|занимал|пользовал|консультировал|проснул|явил"
)
# Not in capitals: HE is a stain, and HER2 a gene.
_MALE = re.compile(
    r"\b(?:[Hh]e|[Hh]is(?! bundle)|him|[Mm]an|[Mm]ale|[Bb]oy|[Gg]entleman|Mr"
    r"|[Hh]omme|[Gg]arçon|masculin|[âa]gé|(?:[Ll]e|[Uu]n|du|[Cc]e) patient)\b"
)
_FEMALE = re.compile(
    r"\b(?:[Ss]he|[Hh]er(?!-?2)|[Ww]oman|[Ff]emale|[Gg]irl|[Ll]ady|Mrs|Ms"
    r"|[Ff]emme|[Ff]ille(?:tte)?|féminin|[âa]gée|[Pp]atiente|Mme)\b"
)
_RUSSIAN = re.compile(
    rf"\b(?:({_DID}|(?:{_DID_TO_SELF})ся|перен[её]с|прош[её]л|болен|себя больным|пациент|мужчина|простат\w+)"
    rf"|(?:{_DID})а|(?:{_DID_TO_SELF})ась|перенесла|прошла|больна|себя больной|пациентк\w+|женщина"
    r"|менстр\w+|беременн\w+|менопауз\w+|гинеколог\w*|родов|матки)\b"
)
_CYRILLIC = re.compile("[а-я]")

_AGE = re.compile(
    r"(?<![\d.])(\d{1,3})(?:\.\d)?\W{0,2}(?:(year|yr|month|week|day)s?\W{1,2}(?:old|of age)|y[/.]?o)\b"
    rf"{_NOT_THE_PATIENT}"
    r"|\b(?:[âa]gée?|patiente?|homme|femme|fille|garçon|enfant)\s+de\s+(\d{1,3})\s+(an|mois|jour)"
    r"|\b(?:age|âge|возраст) *: *(\d{1,3})\b *(month|week|day)?",
    re.IGNORECASE,
)
_OF_A_RELATIVE = re.compile(rf"\b(?:{RELATIVES})\b[^.\n]*$", re.IGNORECASE)
_LEFT = re.compile(r"\b(?:left|gauche|слева|лев[оыау]\w{1,2})\b")
_RIGHT = re.compile(r"\b(?:right|droite?|справа|прав[оыау]\w{1,2})\b")
_YEARS_IN = {"month": 1 / 12, "mois": 1 / 12, "week": 1 / 52, "day": 1 / 365, "jour": 1 / 365}
_OPENING = 4000  # characters, in which a note describes its patient


def stated_sex(text: str) -> float:
    """The sex that a note implies, from -1 (female) to 1 (male). A relative's pronouns weaken it."""
    if found := _of_the_patient(_DESCRIBED, text[:_OPENING]):
        return 1 if any(found.groups()) else -1
    male = len(_MALE.findall(text))
    female = len(_FEMALE.findall(text))
    if _CYRILLIC.search(text):
        forms = _RUSSIAN.findall(text.lower())
        male += len(forms) - forms.count("")
        female += forms.count("")
    return _balance(male, female)


def stated_side(text: str) -> float:
    """The side of the body that a note is about, from -1 (only the right) to 1 (only the left)."""
    return _balance(*(len(side.findall(text.lower())) for side in (_LEFT, _RIGHT)))


def stated_age(text: str) -> float:
    """The first age that the note gives its patient, in years, or NaN."""
    if (found := _of_the_patient(_AGE, text[:_OPENING])) is None:
        return math.nan
    return int(found[1] or found[3] or found[5]) * _YEARS_IN.get(
        (found[2] or found[4] or found[6] or "").lower(), 1
    )


def places_of_sex(text: str, sex: float) -> list[tuple[int, int]]:
    """The start and end of each stretch of a note that speaks of this sex."""
    described = [found for found in _DESCRIBED.finditer(text) if any(found.groups()) == (sex > 0)]
    russian = [found for found in _RUSSIAN.finditer(text.lower()) if bool(found[1]) == (sex > 0)]
    return [found.span() for found in [*described, *russian, *(_MALE if sex > 0 else _FEMALE).finditer(text)]]


def places_of_age(text: str) -> list[tuple[int, int]]:
    """Where the note gives its patient's age, if it does."""
    return [found.span()] if (found := _of_the_patient(_AGE, text[:_OPENING])) else []


def _of_the_patient(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    """The first match that does not follow a relative, as in "her brother, a 50-year-old man"."""
    matches = pattern.finditer(text)
    return next(
        (m for m in matches if not _OF_A_RELATIVE.search(text, max(m.start() - 40, 0), m.start())), None
    )


def _balance(one: int, other: int) -> float:
    return (one - other) / (one + other + 1)
