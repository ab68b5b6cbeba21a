"""Write the times of a zone-aware column with that zone's offset, as a CSV file would hold them.

DuckDB gives them all in UTC, which loses the day on which each lies, and whether it is midnight.
"""

import re
from pathlib import Path
from zoneinfo import available_timezones

import pyarrow as pa
import pyarrow.parquet as pq

from longnote.corpus.memory import MemoryTable
from longnote.io.database import Database, column_types, identifier, literal

_WITH_OFFSET = """[
    ({time}::TIMESTAMP + to_minutes(minutes))::VARCHAR
        || printf('%s%02d:%02d', if(minutes < 0, '-', '+'), abs(minutes) // 60, abs(minutes) % 60)
    FOR minutes IN [{minutes}]][1]"""


def in_own_zones(database: Database, table: str, source: Path | MemoryTable) -> str:
    """Wrap the SQL that reads a Parquet file or a table in memory."""
    types = column_types(database, table)
    aware = [name for name, kind in types.items() if kind == "TIMESTAMP WITH TIME ZONE"]
    if not aware:
        return table
    replaced = []
    for field in _schema_of(source, aware):
        if field.name not in aware or not pa.types.is_timestamp(field.type):
            continue
        time = identifier(field.name)
        minutes = _offset_in_minutes(time, field.type.tz or "UTC")
        if minutes:
            replaced.append(f"{_WITH_OFFSET.format(time=time, minutes=minutes)} AS {time}")
    return f"(SELECT * REPLACE ({', '.join(replaced)}) FROM {table})" if replaced else table


def _schema_of(source: Path | MemoryTable, names: list[str]) -> pa.Schema:
    if isinstance(source, Path):
        return pq.read_schema(source)
    if isinstance(source.rows, pa.Table):
        return source.rows.schema
    return pa.Schema.from_pandas(source.rows.head(0).filter(names))


def _offset_in_minutes(time: str, zone: str) -> str | None:
    """SQL for a time's offset. Arrow names a zone by its place or by its offset."""
    if re.fullmatch(r"[+-]\d\d:\d\d", zone):
        hours, minutes = zone[1:].split(":")
        return f"{zone[0]}{int(hours) * 60 + int(minutes)}"
    if zone != "UTC" and zone in available_timezones():
        return f"datesub('minute', {time}::TIMESTAMP, timezone({literal(zone)}, {time}))"
    return None
