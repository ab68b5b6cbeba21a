"""Merge a store's many small parts into a few large ones, safely beside readers, writers and a kill.

Parts never change, and a merged part is whole before its sources go. So a vector is always somewhere, and a reader
that misses a part looks it up again. Writers only add parts. A lock keeps out a second compaction, and `erase`.
"""

import logging
import re
import uuid
from contextlib import suppress

import numpy as np
import pyarrow as pa

from longnote.io.locks import BusyError, exclusive
from longnote.io.storage import UNIQUE_NAME, Location
from longnote.io.store import VectorSet, is_part
from longnote.sharding import ShardMap, in_process

log = logging.getLogger(__name__)

_FULL_BYTES, _MOST_SOURCES = 64 * 2**20, 2000  # of a merged part, which is built in memory
_FEWEST_SMALL = 32  # so that most nights merge nothing
_JOURNAL = ".merging"


def compact(vector_set: VectorSet, shard_map: ShardMap = in_process) -> None:
    """Merge the small parts if there are many. If another run is doing so, leave it to that one."""
    if vector_set.folder.is_in_memory:  # it is read once, and cannot be locked
        return
    listed = vector_set.folder.sizes()
    if not _groups(listed) and not any(name.endswith(_JOURNAL) for name in listed):
        return
    with suppress(BusyError), exclusive(vector_set.folder):
        for name in vector_set.folder.files(_JOURNAL):
            if re.fullmatch(UNIQUE_NAME + _JOURNAL, name):
                _finish(vector_set.folder / name)
        if groups := _groups(vector_set.folder.sizes()):
            log.info(f"Merging {sum(map(len, groups)):,} small files of the store into {len(groups):,}.")
            list(shard_map(_merge, vector_set, groups))


def _groups(sizes: dict[str, int]) -> list[list[str]]:
    """The small parts in the order in which they were written, which keeps a chart's vectors together."""
    small = {name: size for name, size in sizes.items() if is_part(name) and size < _FULL_BYTES / 2}
    groups: list[list[str]] = []
    room = 0
    for name, size in small.items() if len(small) >= _FEWEST_SMALL else ():
        if not groups or size > room or len(groups[-1]) == _MOST_SOURCES:
            groups.append([])
            room = _FULL_BYTES
        groups[-1].append(name)
        room -= size
    return [group for group in groups if len(group) > 1]


def _merge(vector_set: VectorSet, names: list[str]) -> None:
    tables = {}
    for name in names:
        # Ray may be running this again. A damaged part stays.
        with suppress(FileNotFoundError, pa.ArrowInvalid):
            tables[name] = (vector_set.folder / name).read_table()
    if len(tables) > 1:
        merged, journal = (
            pa.concat_tables(tables.values()),
            vector_set.folder / f"{uuid.uuid4().hex}{_JOURNAL}",
        )
        distinct = np.sort(np.unique(merged["text_hash"].to_numpy(), return_index=True)[1])
        journal.write_json(list(tables))
        vector_set.put(merged.take(distinct), journal.name.removesuffix(_JOURNAL))
        _finish(journal)


def _finish(journal: Location) -> None:
    """Delete the sources that the journal lists, if their merged part was written."""
    if (journal.parent / journal.name.replace(_JOURNAL, ".parquet")).holds_table():
        for name in filter(is_part, journal.read_json()):
            (journal.parent / name).delete()
    journal.delete()
