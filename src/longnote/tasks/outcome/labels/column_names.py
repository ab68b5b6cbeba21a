"""What the name of a column of labels suggests that it holds."""

import re

_UNITS = {"day", "days", "week", "weeks", "month", "months", "mos", "year", "years", "yrs"}
_UNIT_NAMES = {unit: unit.removesuffix("s") + "s" for unit in (*_UNITS, "hour", "hours")}
_UNIT_NAMES |= {"hrs": "hours", "mos": "months", "yrs": "years"}
_TIME_WORDS = _UNITS | {"time", "duration", "date", "dt"}
_FOLLOW_UP = re.compile(r"follow|surv|contact|^(fu|fup|tt[defpr]|aval|(s|fu|os|pfs|dfs|rfs|event)time)$")
_LINKING_WORDS = {"to", "of", "in", "until", "last", "up", "or", "at", "overall", "total", "observed"}
_EVENT = re.compile(
    r"^(event|died|dead|death|decease|expire|mortal|vital|alive|surviv|relaps|recur|progress|fail|readmi)"
    r"|censor|cnsr|^(cens|fustat|os|pfs|pfi|dfs|dfi|dss|rfs|efs)$"
)
_OTHER_OUTCOME = re.compile(r"^(outcome|label|target|response|los|discharge|disposition)$")
_WINDOW = re.compile(r"(^| )\d+ (h|hrs?|hours?|d|days?|w|wks?|weeks?|m|mos?|months?|y|yrs?|years?)( |$)")
_OPPOSITE_OF_EVENT = re.compile(
    r"cnsr|(?<!un)(?<!not )cens[ou]r|zensiert|\b(cens|alive|living|survived|survivor)\b|\b(free|survival)$"
    r"|^(no|non|without) (event|death|relapse|recurrence|progression)|^puf vital status$"
)
_STEM_LETTERS = 5


def words_of(name: str) -> list[str]:
    """In lower case, whether the name is written as os_days, OS.days or osDays."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def suggests_an_outcome(name: str) -> bool:
    """Whether it is named like something that is known only afterwards: an event, its time or a stay's length."""
    words = words_of(name)
    is_named_so = any(_OTHER_OUTCOME.match(word) for word in words) or {"length", "stay"} <= set(words)
    return is_named_so or _suggests_an_event(name) or _suggests_follow_up(name) or _is_bare_time(name)


def suggests_no_event(name: str) -> bool:
    """Whether a 1 may well mean that the event did not happen, as in CDISC's CNSR."""
    return bool(_OPPOSITE_OF_EVENT.search(" ".join(words_of(name))))


def suggests_codes(name: str) -> bool:
    """Whether its numbers name things, and measure nothing."""
    return words_of(name)[-1:] in (["id"], ["code"], ["zip"])


def unit_of(name: str) -> str | None:
    """The unit that a time's name gives, such as days for os_days. That of time_5_years is only its window."""
    words = words_of(name)
    units = {_UNIT_NAMES[word] for word in words if word in _UNIT_NAMES}
    return units.pop() if len(units) == 1 and not _WINDOW.search(" ".join(words)) else None


def times_of(label: str, others: list[str], is_only_label: bool) -> list[str]:
    """The columns that are named like the time to this label's event, likeliest first.

    A label that names its own window, as died_90d does, has none.
    """
    if _WINDOW.search(" ".join(words_of(label))):
        return []
    times = [name for name in others if _suggests_a_time(name)]
    found = [name for name in times if _stems(name) & _stems(label)]
    if _suggests_an_event(label):
        found += [name for name in times if _is_bare_time(name) or _suggests_an_event(name)]
    if _suggests_an_event(label) or is_only_label:
        found += [name for name in times if _suggests_follow_up(name)]
    return list(dict.fromkeys(found))


def _suggests_an_event(name: str) -> bool:
    words = words_of(name)
    return words == ["status"] or any(_EVENT.search(word) for word in words)


def _suggests_follow_up(name: str) -> bool:
    return any(_FOLLOW_UP.search(word) for word in words_of(name))


def _suggests_a_time(name: str) -> bool:
    words = set(words_of(name))
    return "age" not in words and (bool(words & _TIME_WORDS) or _suggests_follow_up(name))


def _is_bare_time(name: str) -> bool:
    """Such as days or time_in_months, but not icu_days."""
    words = set(words_of(name)) - _LINKING_WORDS
    return bool(words) and words <= _TIME_WORDS


def _stems(name: str) -> set[str]:
    words = set(words_of(name)) - _TIME_WORDS - _LINKING_WORDS
    return {word[:_STEM_LETTERS] for word in words if not word.isdigit()}
