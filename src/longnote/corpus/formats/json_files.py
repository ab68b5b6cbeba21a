"""Read JSON with Python's parser, for what DuckDB cannot read: FHIR, and text that holds half a character."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from longnote.corpus.formats.faults import NOT_JSON, explaining_faults, unreadable
from longnote.corpus.formats.files import open_bytes, suffix_of

_MEMORY_TO_A_DOCUMENT = 10  # as bytes, as text, and parsed


def read_json(
    path: Path, memory_gb: float, wanted: re.Pattern[bytes] | None = None
) -> Iterator[tuple[int, Any]]:
    """Yield each value with its first line. A value that looks whole and does not match `wanted` is not parsed."""
    limit = int(memory_gb * 1e9 / _MEMORY_TO_A_DOCUMENT)
    may_span_lines = suffix_of(path) == ".json"
    with explaining_faults(path), open_bytes(path) as file:
        for number, text in enumerate(iter(partial(file.readline, limit + 1), b""), 1):
            is_whole = text[-100:].rstrip().endswith(b"}")
            if may_span_lines and not is_whole and not text.isspace():
                text += file.read(limit + 1 - len(text))
                is_whole = text[-100:].rstrip().endswith(b"}")
            if len(text) > limit:
                cause = f"a line or a Bundle is over {limit / 1e6:g} MB. Split it, or raise --memory-gb"
                raise unreadable(path, cause, number)
            if text.isspace() or (is_whole and wanted and not wanted.search(text)):
                continue
            try:
                yield number, json.loads(text)
            except json.JSONDecodeError as error:
                raise unreadable(path, NOT_JSON, number + text.strip().count(b"\n", 0, error.pos)) from None
