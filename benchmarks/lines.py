"""Peak memory of joining 6M lines into 2M notes, and choosing their versions.

python -m benchmarks.lines WORK [FLAG]...
"""

import json
import sys
from pathlib import Path

import duckdb

from benchmarks.watching import watch_longnote

_NOTES, _LINES_A_NOTE = 2_000_000, 3


def main(work: str, *flags: str) -> None:
    Path(work).mkdir(parents=True, exist_ok=True)
    notes = Path(work, "lines.csv")
    # A note's lines lie a third of the file apart, and each has 330 characters.
    duckdb.sql(f"""
        SELECT i % {_NOTES} AS NOTE_ID, NOTE_ID // 45 AS PAT_ID, {_LINES_A_NOTE} - i // {_NOTES} AS LINE,
            1 AS CONTACT_NUM,
            '2021-03-25 14:30:00' AS NOTE_DATE, repeat(md5(i::VARCHAR) || ' ', 10) AS NOTE_TEXT
        FROM range({_NOTES * _LINES_A_NOTE}) AS numbers(i)
    """).to_csv(str(notes))
    columns = ["--line-column", "LINE", "--version-column", "CONTACT_NUM"]
    seen = watch_longnote("ingest", notes, "--out", Path(work, "out"), *columns, *flags)
    print(json.dumps(seen | {"GB of CSV": notes.stat().st_size / 1e9}, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
