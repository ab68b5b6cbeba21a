"""Find the values that were damaged on their way into a table, and say what to do about each kind."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from longnote.corpus.columns import Columns
from longnote.corpus.memory import MemoryTable
from longnote.corpus.settings import SourceSettings
from longnote.errors import InputError, list_labels
from longnote.io.database import Database, column, scalar

log = logging.getLogger(__name__)

TIMES = ("charttime", "chartdate", "storetime")
_IDS = ("patient_id", "note_id", "encounter_id")
_ROUNDED = r"\d([.,]\d+)?[Ee]\+\d+"

_EXPORT_AGAIN = "Export the table again from its source, and do not save it from Excel"
_IN_EXCEL = "In Excel, give the column the format yyyy-mm-dd hh:mm:ss and save it again"
# No pattern can read these, so each has its own advice.
_UNREADABLE_TIMES = {
    r"\d\d?:\d\d[.,]\d": f"has lost its date and hour, as Excel shows a time with a fraction. {_EXPORT_AGAIN}",
    "#+": f"is a row of #, as Excel shows a date that does not fit. {_EXPORT_AGAIN}",
    r"[1-7]\d{4}([.,]\d+)?": f"is a count of days, as Excel and SAS keep dates. {_IN_EXCEL}, or export it so from SAS",
    _ROUNDED: f"is a number that Excel has rounded. {_EXPORT_AGAIN}",
    r"-?(\d{9,11}|\d{13}|\d{15,})(\.\d+)?|-?\d{1,4}": "is a count and not a date. Export it as YYYY-MM-DD HH:MM:SS",
    r"[\d:.]*:[\d.]+( ?[AaPp][Mm])?": "is a time of day without a date. Export both in one column, or use the date's",
    r"\D*|0000.*": "is not a date. If it stands for a missing value, name it with --null",
}
_NOT_READ = {
    "is_error": ("flag(is_error)", "is not a flag. Use 1, 0, true, false, yes, no or nothing"),
    "line": ("try_cast(line AS DOUBLE)", "is not a number. Check --line-column"),
    "version": ("version_number(version)", "is neither a number nor a clear date. Check --version-column"),
}


def why_not_a_date(value: str, settings: SourceSettings) -> str:
    """The cause and the fix for a value that `moment` cannot read. It does not quote the value."""
    for pattern, advice in _UNREADABLE_TIMES.items():
        if re.fullmatch(pattern, value.strip()):
            return advice
    fault = "fits no --date-format that was given" if settings.date_format else "is not a clear date"
    return f"{fault}. Give its pattern (%y for a short year), as in --date-format '%d/%m/%Y %H:%M'"


def refuse_rounded_ids(
    database: Database, rows: str, value: str, name: str, path: Path | MemoryTable
) -> None:
    """Refuse ids such as 1.23457E+11, each of which stands for many."""
    if count := scalar(
        database, f"SELECT count(*) FILTER (regexp_full_match({value}, '{_ROUNDED}')) FROM {rows}"
    ):
        raise InputError(
            f"In {path}, Excel has rounded {count:,} ids in '{name}' to a form such as 1.23457E+11, so different "
            f"ids now look the same. {_EXPORT_AGAIN}."
        )


def check_values(
    database: Database, path: Path | MemoryTable, columns: Columns, first_row: int, settings: SourceSettings
) -> list[str]:
    """Check one file's rows of the table `raw`. It raises for a fault, and returns the warnings."""
    rows, names, warnings = f"raw WHERE rowid >= {first_row}", columns.fields, []
    for field in (field for field in _IDS if field in names):
        refuse_rounded_ids(database, rows, field, names[field], path)
        if scalar(database, rf"SELECT count(*) FROM {rows} AND regexp_full_match({field}, '\d+\.0')"):
            warnings.append(
                f"Some ids in '{names[field]}' end in .0, as pandas writes them. They are taken as written: 7.0 is "
                "not 7. To avoid that, give the column the type Int64 before saving it."
            )
    readings = {field: (f"moment({field})", "") for field in TIMES} | _NOT_READ
    for field, (reading, advice) in (item for item in readings.items() if item[0] in names):
        row, value = database.execute(f"""
            SELECT min(rowid), arg_min({field}, rowid) FROM {rows}
            AND reason IS NULL AND tidy({field}) IS NOT NULL AND {reading} IS NULL
        """).fetchall()[0]
        if row is None:
            continue
        where = f"In {path}, row {row - first_row + 1}, the value of '{names[field]}'"
        fault = f"{where} {advice or why_not_a_date(value, settings)}."
        if field not in columns.guessed:
            raise InputError(fault)
        # Nobody asked for this column, so it must not stop a table that can be read without it.
        database.execute(f"UPDATE raw SET {field} = NULL WHERE rowid >= {first_row}")
        warnings.append(f"{fault} Until then, that column is not used.")
    return warnings


def check_ids(database: Database, line_column: str | None) -> None:
    """Refuse repeated ids in the table `ids`. `line_column` is an unused column that may explain them."""
    repeated = "FROM ids GROUP BY id HAVING count(*) > 1"
    if count := scalar(database, f"SELECT count(*) FROM (SELECT id {repeated})"):
        examples = list_labels(column(database, f"SELECT id {repeated} ORDER BY id LIMIT 5"))
        if word := column(database, f"SELECT id {repeated} AND stated(id) IS NULL"):
            raise InputError(
                f"Several notes have the id '{word[0]}'. If it means missing, give --null '{word[0]}'."
            )
        raise InputError(
            f"Duplicate note ids: {count} occur more than once, such as {examples}. "
            f"If the rows are the pieces of one note, give --line-column{f' {line_column}' if line_column else ''}. "
            "If they are its versions, give --version-column. "
            "If they are different notes, name a column of unique ids with --note-id-column."
        )


def words_for_nothing(database: Database) -> Iterator[str]:
    """Warnings of values in `raw` that are kept as written, although they probably mean that there is none."""
    query = "SELECT DISTINCT patient_id FROM raw WHERE reason IS NULL AND stated(patient_id) IS NULL"
    for name in column(database, query):
        yield f"The patient id '{name}' is taken as written. If it means unknown, give --null '{name}'."
    fields = ("note_id", "encounter_id", "category", "text")
    counts = ", ".join(f"count(*) FILTER ({field} = $word)" for field in fields)
    for word in ("NULL", "null", r"\N"):
        found = database.execute(f"SELECT {counts} FROM raw", {"word": word}).fetchall()[0]
        if names := [field for field, count in zip(fields, found, strict=True) if count]:
            yield f"In {', '.join(names)}, '{word}' is taken as written. If it means missing, give --null '{word}'."


def check_categories(present: list[str], settings: SourceSettings) -> None:
    """Refuse a --category that no note has: one misspelt among several would silently lose its notes."""
    wanted = settings.category
    if not present:
        raise InputError(
            "The notes have no categories to filter by. Name their column with --category-column."
        )
    known = {name.lower() for name in present}
    missing = [name for name in wanted if name.strip().lower() not in known]
    if 0 < len(missing) < len(wanted) and not settings.require_categories:
        log.warning("No note has the category %s.", list_labels(missing))
    elif missing:
        raise InputError(
            f"No note has the category '{list_labels(missing[:1])}'. "
            f"Give --category one of these: {list_labels(present)}."
        )
