"""A corpus keeps its times in UTC if they had offsets, and otherwise in local time. The two never mix unseen."""

from longnote.corpus.tables.reader import Table
from longnote.corpus.tables.times import CLOCK_FIELDS, define_clock
from longnote.errors import InputError

_GIVE_THE_ZONE = (
    "Give the zone of the times without one, as in --time-zone America/New_York or --time-zone UTC."
)


def settle_clock(table: Table, zone: str | None, corpus_is_utc: bool | None = None) -> bool:
    """Define the macros that put a table's times on the corpus's clock, and return whether that is UTC.

    Without a corpus, the table chooses the clock.
    """
    is_utc = corpus_is_utc is not False
    if zone is None:
        is_utc = _clock_without_zone(table, corpus_is_utc)
    define_clock(table.database, is_utc, zone)
    return is_utc


def _clock_without_zone(table: Table, corpus_is_utc: bool | None) -> bool:
    with_offset = _first_time(table, "has_offset({name})")
    # A note's bare date can wait until that day is over everywhere. A cut-off has no such safe side.
    is_local = "NOT has_offset({name}) AND ('{name}' = 'prediction_time' OR NOT is_a_day({name}))"
    local = _first_time(table, is_local) if with_offset or corpus_is_utc else None
    if with_offset and local:
        others = "others" if local == with_offset else f"some in {local}"
        raise InputError(
            f"Some times in {with_offset} have an offset, and {others} have none. {_GIVE_THE_ZONE}"
        )
    if local:
        raise InputError(
            f"The corpus's times are in UTC, and those in {local} have no offset. {_GIVE_THE_ZONE}"
        )
    if with_offset and corpus_is_utc is False:
        raise InputError(
            f"The times in {with_offset} have an offset, and the corpus's had none. {_GIVE_THE_ZONE}"
        )
    return bool(with_offset or corpus_is_utc)


def _first_time(table: Table, condition: str) -> str | None:
    """The first column and file with a time that meets the condition."""
    for name in table.present(CLOCK_FIELDS):
        query = f"SELECT min(part) FROM {table.schema.table} WHERE reason IS NULL AND {condition.format(name=name)}"
        number = table.database.execute(query).fetchall()[0][0]
        if number is not None:
            part = table.parts[number]
            return f"'{part.columns.fields[name]}' of {part.path}"
    return None
