"""SQL macros that read dates and times from text, and put them on the corpus's clock."""

import re
from collections.abc import Sequence

import duckdb

from longnote.errors import InputError
from longnote.io.database import Database, literal, scalar

TO_END_OF_DAY = "INTERVAL '23:59:59'"
CLOCK_FIELDS = ("charttime", "storetime", "prediction_time")
TIME_FIELDS = (*CLOCK_FIELDS, "chartdate", "birth_date")

_HOURS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%n", " %I:%M %p", " %I:%M:%S %p")
# Spellings that can be read one way only: the year comes first, or the month is a word.
_DAYS = "%Y-%m-%d|%Y/%m/%d|%Y.%m.%d|%d %b %Y|%d %B %Y|%d-%b-%Y|%d%b%Y|%b %d, %Y|%B %d, %Y"
_CLEAR_FORMATS = [day + hour for day in _DAYS.split("|") for hour in _HOURS] + ["%d%b%Y:%H:%M:%S"]
_DAY_FIRST = [f"%d{sign}%m{sign}%Y{hour}" for sign in "/.-" for hour in _HOURS]
_MONTH_FIRST = [f"%m{sign}%d{sign}%Y{hour}" for sign in "/.-" for hour in _HOURS]

# Excel's counts of days from 1990 to 2039. SAS counts days too, but for it these lie after 2049.
_EXCEL_DAYS = r"""
if(regexp_full_match(written, '\d{5}([.,]\d+)?') AND left(written, 5) BETWEEN '32874' AND '51135',
    TIMESTAMP '1899-12-30' + to_seconds(round(try_cast(replace(written, ',', '.') AS DOUBLE) * 86400)), NULL)
"""

# An offset must not move a date, and a date without a time may mean any time of that day.
_MACROS = r"""
CREATE OR REPLACE MACRO as_written(value) AS list_any_value(
    [moment(form) FOR form IN [regexp_replace(value, '(:\d\d(\.\d+)?) ?[+-]\d\d(:?\d\d)?\s*$', '\1'), value]]);
CREATE OR REPLACE MACRO day_written(value) AS as_written(value)::DATE;
CREATE OR REPLACE MACRO is_a_day(value) AS
    if(contains(value, ':'), false, [instant = instant::DATE FOR instant IN [moment(value)]][1]);
CREATE OR REPLACE MACRO version_number(value) AS coalesce(try_cast(value AS DOUBLE), epoch(moment(value)));
CREATE OR REPLACE MACRO is_an_hour(value) AS
    regexp_full_match(value, '\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm]| ?[+-]\d\d(:?\d\d)?|Z)?');
CREATE OR REPLACE MACRO with_hour(day, hour) AS [
    if(is_an_hour(hour) AND NOT contains(date, ':'), date || ' ' || hour, NULL) FOR date IN [
        regexp_replace(regexp_replace(day, '[ T]0?0:00(:00(\.0+)?)?$', ''), '^(\d{4})(\d\d)(\d\d)$', '\1-\2-\3')]][1];
"""

_OFFSET = r"[+-]\d\d(:?\d\d)?"
# Other abbreviations name several zones: DuckDB would take BST for Bangladesh's, and AST for Alaska's.
_ZONE = rf"(?i:Z|{_OFFSET}|(UTC|GMT)([+-]\d\d?(:?\d\d)?)?|EST|MST|PST|CET|[A-Z]+/[\w/+-]+)"
_ENDS_IN_A_ZONE = rf":\d\d(\.\d+)? ?{_ZONE}$"
_ENDS_IN_A_WORD = r":\d\d(\.\d+)? *[A-Za-z]\S*$"

_EXPORT_AGAIN = "Export the table again from its source, and do not save it from Excel"
# No pattern can read these, so each has its own advice.
_UNREADABLE = {
    r"\d\d?:\d\d[.,]\d": f"has lost its date and hour, as Excel shows a time with a fraction. {_EXPORT_AGAIN}",
    "#+": f"is a row of #, as Excel shows a date that does not fit. {_EXPORT_AGAIN}",
    r"[1-7]\d{4}([.,]\d+)?": "is a count of days, which may be Excel's or SAS's. Give the column the format "
    "yyyy-mm-dd hh:mm:ss, and save it again",
    r"\d([.,]\d+)?[Ee]\+\d+": f"is a number that Excel has rounded. {_EXPORT_AGAIN}",
    r"-?(\d{9,11}|\d{13}|\d{15,})(\.\d+)?|-?\d{1,4}": "is a count and not a date. Export it as YYYY-MM-DD HH:MM:SS",
    r"[\d:.]*:[\d.]+( ?[AaPp][Mm])?": "is a time of day without a date. Export both in one column, or use the date's",
    r".*:\d\d(\.\d+)? [A-Z]{2,4}T": "ends in an abbreviation, which may stand for several zones. Export it with an "
    "offset, or read it as local time with a pattern for each one, as in --date-format '%Y-%m-%d %H:%M:%S BST'",
    r"\D*|0000.*": "is not a date. If it stands for a missing value, name it with --null",
}


def define_time_macros(database: Database, date_formats: Sequence[str] = ()) -> None:
    """Define moment, as_written, day_written, is_a_day, has_offset, with_hour and version_number."""
    # DuckDB's %f stops at six digits, where SQL Server writes seven and Oracle nine.
    patterns = list(
        dict.fromkeys(form for given in date_formats for form in (given, given.replace("%f", "%n")))
    )
    try:
        _define_moment(database, [_strptime([pattern]) for pattern in patterns])
    except duckdb.Error:
        raise InputError(
            "A --date-format is not a strptime pattern. Give one such as '%d/%m/%Y %H:%M'."
        ) from None
    ends_in_a_zone = f"regexp_matches(value, '{_ENDS_IN_A_ZONE}')"
    by_pattern = [f"try_strptime(value, {literal(p)}) IS NOT NULL" for p in patterns if "%z" in p.lower()]
    database.execute(
        f"CREATE OR REPLACE MACRO has_offset(value) AS {' OR '.join([ends_in_a_zone, *by_pattern])}"
    )
    database.execute(_MACROS)


def infer_day_order(database: Database, values: str) -> bool:
    """Teach `moment` dates such as 25/03/2021 if they can be read one way only, and return whether it did.

    `values` is a query for the column `written`, of all the table's times that `moment` cannot read.
    """
    readings = f"""
        (SELECT {_strptime(_DAY_FIRST)} AS day_first, {_strptime(_MONTH_FIRST)} AS month_first FROM ({values}))
    """
    only_day_first = scalar(database, f"SELECT count(day_first) FROM {readings} WHERE month_first IS NULL")
    only_month_first = scalar(database, f"SELECT count(month_first) FROM {readings} WHERE day_first IS NULL")
    is_ambiguous = scalar(database, f"SELECT count(*) FROM {readings} WHERE day_first <> month_first") > 0
    if only_day_first and only_month_first:
        return False
    if is_ambiguous and not only_day_first and not only_month_first:
        return False
    _define_moment(database, [_strptime(_DAY_FIRST if only_day_first else _MONTH_FIRST)])
    return True


def fits_two_ways(name: str, date_formats: Sequence[str]) -> str:
    """SQL for whether the given patterns read a column's value as different times."""
    readings = ", ".join(f"try_strptime({name}, {literal(given)})::TIMESTAMPTZ" for given in date_formats)
    return f"list_unique([time FOR time IN [{readings}] IF year(time) >= 1000]) > 1"


def define_clock(database: Database, is_utc: bool, zone: str | None) -> None:
    """Define on_clock(value), end_of_day(day) and latest(value) for a corpus in UTC, or else in local time."""
    to_utc = f"timezone({literal(zone)}, {{}})::TIMESTAMP" if zone else "{}"
    to_local = f"timezone({literal(zone)}, {{}}::TIMESTAMPTZ)" if zone else "{}"
    if is_utc:
        instant = f"if(has_offset(value), moment(value), {to_utc.format('moment(value)')})"
        # Where the zone is unknown, a day is over only when it is over everywhere.
        day_end = (
            to_utc.format(f"day + {TO_END_OF_DAY}") if zone else f"day + {TO_END_OF_DAY} + INTERVAL 12 HOUR"
        )
    else:
        instant = f"if(has_offset(value), {to_local.format('moment(value)')}, moment(value))"
        day_end = f"day + {TO_END_OF_DAY}"
    database.execute(f"""
        CREATE OR REPLACE MACRO on_clock(value) AS {instant if zone else "moment(value)"};
        CREATE OR REPLACE MACRO end_of_day(day) AS {day_end};
        CREATE OR REPLACE MACRO latest(value) AS if(is_a_day(value), end_of_day(moment(value)), on_clock(value))
    """)


def why_not_a_date(value: str, date_formats: Sequence[str]) -> str:
    """The cause and the fix for a value that `moment` cannot read. It does not quote the value."""
    for pattern, advice in _UNREADABLE.items():
        if re.fullmatch(pattern, value):
            return advice
    fault = "fits no --date-format that was given" if date_formats else "is not a clear date"
    return f"{fault}. Give its pattern (%y for a short year), as in --date-format '%d/%m/%Y %H:%M'"


def _strptime(patterns: Sequence[str]) -> str:
    return f"try_strptime(written, [{', '.join(map(literal, patterns))}])::TIMESTAMPTZ"


def _define_moment(database: Database, first_readings: list[str]) -> None:
    """A time with an offset becomes UTC, and any other stays as it is written."""
    readings = [
        *first_readings,
        rf"""if(regexp_matches(written, '^\d{{4}}[-/]')
                AND (NOT regexp_matches(written, '{_ENDS_IN_A_WORD}') OR regexp_matches(written, '{_ENDS_IN_A_ZONE}')),
            try_cast(regexp_replace(written, ' ([+-]\d\d:?\d\d)$', '\1') AS TIMESTAMPTZ), NULL)""",
        r"if(regexp_full_match(written, '(19|2\d)\d{6}'), try_strptime(written, '%Y%m%d'), NULL)",
        _EXCEL_DAYS,
        rf"if(regexp_matches(written, '\d'), {_strptime(_CLEAR_FORMATS)}, NULL)",
    ]
    # A list of one gives a value a name. Without it, each mention would repeat the work, and its planning.
    database.execute(f"""
        CREATE OR REPLACE MACRO moment(value) AS [
            parsed FOR parsed IN [coalesce({", ".join(readings)})::TIMESTAMP FOR written IN [trim(value)]]
            IF year(parsed) >= 1000  -- %Y takes 20 for the year 20
        ][1]
    """)
    database.execute("SELECT moment('2000-01-01')")
