"""Read a time to an event: whether it happened, and when it did or follow-up ended."""

import logging
import re

import pandas as pd

from longnote.corpus.labels import as_binary
from longnote.errors import InputError
from longnote.tasks.outcome.labels.column_names import suggests_no_event, unit_of
from longnote.tasks.outcome.labels.numerals import (
    as_numbers,
    is_mostly_numbers,
    with_decimal_points,
    without_bounds,
    without_unit,
)
from longnote.tasks.outcome.labels.values import (
    as_categories,
    as_times,
    checked_numbers,
    refuse_codes,
    refuse_placeholders,
    refuse_strays,
    shown,
)

log = logging.getLogger(__name__)

_VITAL_STATUS = {"dead": 1, "deceased": 1, "died": 1, "death": 1, "expired": 1}
_VITAL_STATUS |= {"alive": 0, "living": 0, "survived": 0}
_EVENT_STATUS = _VITAL_STATUS | {"event": 1, "no event": 0, "censored": 0, "censor": 0}
_EVENT_STATUS |= {"lost to follow-up": 0, "lost to follow up": 0}
# Longer or foreign phrases are clear only as a pair: beside "dead of other causes", "dead of disease" is not.
_DEAD = re.compile(r"(patient )?(dead|died|deceased|décédée?|verstorben|fallecid[oa])\b")
_ALIVE = re.compile(r"(patient )?(alive|living|vivante?|lebend|viv[oa])\b")
_RECURRED = re.compile(r"(recur|progress|relaps)")
_FREE = re.compile(r"(disease|progression|recurrence|relapse)[- ]?free$|censored$")
_UNITS = "hour|day|week|month|year"
_CODE_AND_WORDS = r"^(?:(?P<code>\d+) *[-:=.)] *(?=[^\d ]))?(?P<words>.*)$"  # such as 1:DECEASED
# Examples without a time are left out. That biases a study if it befalls one side much more than the other.
_LARGEST_GAP, _FEWEST_FOR_A_GAP = 0.25, 5


def as_status(values: pd.Series, meanings: dict[str, int] = _VITAL_STATUS) -> pd.Series:
    """As `as_binary`, and also 1 for Dead or 1:DECEASED, and 0 for Alive or 0:LIVING."""
    codes, words = _codes_and_words(values)
    by_code = as_binary(codes)
    by_words = words.map(meanings).astype(float).fillna(as_binary(words))
    if words.nunique() == 2 and by_words.count() < words.count():
        by_words = words.map(_pair_of_meanings(*words.dropna().unique())).astype(float).fillna(by_words)
    if codes.nunique() > 2:  # then the words alone cannot say which of them count
        return by_code
    if (by_code - by_words).abs().eq(1).any():
        return by_words
    return by_words.fillna(by_code)


def read_events(values: pd.Series, event_values: tuple[str, ...]) -> pd.Series:
    """1 where the event happened, and 0 where follow-up ended first."""
    if event_values:
        return _named_events(values, event_values)
    refuse_placeholders(values)
    advice = "Use 1 for an event and 0 for none, or name each value that means the event with --event-value."
    events = refuse_strays(values, as_status(values, _EVENT_STATUS), "binary", advice)
    is_in_words = _codes_and_words(values.dropna())[1].isin(_EVENT_STATUS).all()
    if suggests_no_event(str(values.name)) and not is_in_words:
        raise InputError(
            f"The name '{values.name}' suggests that it marks those who were censored, and not the events. "
            f"Name the value that means the event ({shown(values.sort_values())}) with --event-value."
        )
    return events


def read_times(
    values: pd.Series, starts: pd.Series, date_formats: tuple[str, ...], zone: str | None
) -> pd.Series:
    """Durations as they are, and dates as days after the `starts`, which are in UTC if there is a `zone`."""
    refuse_placeholders(values)
    values = without_unit(values, _UNITS)
    if _are_durations(values):
        # No study follows everyone for thousands of units and writes them all as 1,826.
        times = checked_numbers(with_decimal_points(values, mark_if_unclear=","))
        refuse_codes(values, times, known=[0])
        return times
    dates = as_times(values, date_formats, zone)
    advice = "Write durations as numbers of one unit. For other dates, give --date-format."
    refuse_strays(values, dates, "a number or a date", advice)
    if starts.isna().any():
        raise InputError(
            f"'{values.name}' holds dates, so the labels need a prediction_time to count the days from."
        )
    if zone:  # a day counts from local midnight, and has no extra hour in autumn
        starts = starts.dt.tz_localize("UTC").dt.tz_convert(zone).dt.tz_localize(None)
    return (dates - starts) / pd.Timedelta(days=1)


def time_unit(values: pd.Series, given: str | None) -> str | None:
    """The unit of what `read_times` makes of these values: as they say, as is given, or as their name says."""
    if _are_durations(without_unit(values, _UNITS)):
        written = values.str.lower().str.extract(f"({_UNITS})", expand=False).dropna()
        own = written.iloc[0] + "s" if len(written) else None
    else:
        own = "days"
    if own and given and own != given:
        raise InputError(
            f"The times of '{values.name}' are read as {own}, not {given}. Leave out --time-unit."
        )
    return own or given or unit_of(str(values.name))


def known_follow_up(events: pd.Series, times: pd.Series) -> pd.Series:
    """Which rows have both an event's status and a time. It refuses gaps that would bias the study."""
    is_known = events.notna() & (times >= 0)
    _refuse_one_sided_gaps(events, times)
    if not events[is_known].any():
        raise InputError(f"No row has both an event in '{events.name}' and its time in '{times.name}'.")
    if not (events == 0).any() and (events.isna() & times.notna()).any():
        raise InputError(
            f"'{events.name}' is 1 or empty, so only those with the event would be studied. "
            "Write 0 where follow-up ended without it."
        )
    ended_before = (times < 0).sum()
    if ended_before:
        log.info(f"{ended_before:,} examples are left out of '{events.name}', as their time is negative.")
    return is_known


def usual_horizon(events: pd.Series, times: pd.Series) -> float:
    """About the median time of the events, leaving out those at time 0."""
    later = times[(events == 1) & (times > 0)]
    if later.empty:
        raise InputError(f"Every event has a time of 0 in '{times.name}'. Give another --time-column.")
    rounded = float(f"{later.median():.2g}")
    return rounded if rounded <= later.max() else float(later.median())


def _pair_of_meanings(first: str, second: str) -> dict[str, int]:
    """Which of two phrases is the event, if that is clear."""
    for event, other in ((first, second), (second, first)):
        is_denied = other in (f"no {event}", f"not {event}")
        is_death = _DEAD.match(event) and (is_denied or _ALIVE.match(other))
        is_recurrence = (
            _RECURRED.match(event) and not _FREE.match(event) and (is_denied or _FREE.match(other))
        )
        if is_death or is_recurrence:
            return {event: 1, other: 0}
    return {}


def _codes_and_words(values: pd.Series) -> tuple[pd.Series, pd.Series]:
    text = as_categories(values).str.replace(r"^(\d+) ?\((\D+)\)$", r"\1:\2", regex=True)
    text = text.str.replace(r"^(\D+?) ?\((\d+)\)$", r"\2:\1", regex=True)
    parts = text.str.extract(_CODE_AND_WORDS)
    return parts["code"], parts["words"].rename(values.name)


def _named_events(values: pd.Series, event_values: tuple[str, ...]) -> pd.Series:
    is_event = pd.Series(False, values.index)
    for wanted in event_values:
        one = pd.Series([wanted])
        matches = as_categories(values).isin(as_categories(one))
        matches |= as_numbers(values).isin(as_numbers(one).dropna())
        matches |= as_binary(values).isin(as_binary(one).dropna())
        if not matches.any():
            raise InputError(
                f"No row has {shown(one)} in '{values.name}'. Give --event-value one of: {shown(values)}."
            )
        is_event |= matches
    refuse_placeholders(values)
    return is_event.astype(float).where(values.notna()).rename(values.name)


def _are_durations(values: pd.Series) -> bool:
    return is_mostly_numbers(without_bounds(values)) and not _are_compact_dates(values)


def _are_compact_dates(values: pd.Series) -> bool:
    written = values.dropna().astype("string")
    return len(written) > 0 and bool(written.str.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d").all())


def _refuse_one_sided_gaps(events: pd.Series, times: pd.Series) -> None:
    censored = times[events == 0]
    is_filled_in = not (censored > 0).any()  # an export may write 0 or -1 for an empty cell
    censored_gaps = censored.isna() | is_filled_in
    event_gaps = times[events == 1].isna()
    sides = {"without": (censored_gaps, event_gaps), "with": (event_gaps, censored_gaps)}
    for side, (own, other) in sides.items():
        is_many = own.all() or own.sum() >= _FEWEST_FOR_A_GAP
        if is_many and own.mean() - other.mean() > _LARGEST_GAP:
            raise InputError(
                f"'{times.name}' gives no time for {own.sum():,} of the {len(own):,} rows {side} the event, and "
                "leaving them out would bias the study. Give the time of the event as --time-column, and the "
                "time at which the others were last seen as --censor-time-column."
            )
