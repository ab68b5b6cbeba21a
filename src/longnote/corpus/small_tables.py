"""Read a table that fits in memory, such as labels, splits or decisions, as text."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from longnote.corpus.checks import refuse_rounded_ids
from longnote.corpus.faults import explaining_faults
from longnote.corpus.files import list_files
from longnote.corpus.memory import MemoryTable, TableInput
from longnote.corpus.names import COMMON_NAMES, find
from longnote.corpus.settings import SourceSettings
from longnote.corpus.sources import check_whole, is_empty, table_expression, tables_among
from longnote.corpus.values import as_text, define_macros
from longnote.io.copies import local_copy
from longnote.io.database import Database, column_types, identifier

_ID_NAMES = [name for field in ("patient_id", "encounter_id", "note_id") for name in COMMON_NAMES[field]]


def read_small_tables(
    database: Database, where: TableInput, settings: SourceSettings, header_names: Collection[str]
) -> Iterator[tuple[Path | MemoryTable, pd.DataFrame]]:
    """Yield each file that is not empty, with its rows. Values lose their outer blanks; a blank is missing.

    The header, which a title may precede, is known by holding one of `header_names`.
    """
    define_macros(database, settings.date_format)
    with ExitStack() as copies:
        tables: Iterable[Path | MemoryTable]
        if isinstance(where, MemoryTable):
            tables = where.pieces()
        else:
            local = str(copies.enter_context(local_copy(where)))
            tables = tables_among(list_files(local), local)
        for path in tables:
            with explaining_faults(path):
                if is_empty(path):
                    continue
                source = table_expression(database, path, settings.encoding, settings.quotes, header_names)
                values = [
                    f"tidy({as_text(name, kind, settings.null)}) AS {identifier(name)}"
                    for name, kind in column_types(database, source).items()
                ]
                table = database.sql(f"SELECT {', '.join(values)} FROM {source}").to_arrow_table()
                check_whole(path)
            database.register("small_table", table)
            for name in (
                name for name in table.column_names if find([name], _ID_NAMES) or find([name], header_names)
            ):
                refuse_rounded_ids(database, "small_table", identifier(name), name, path)
            yield path, table.to_pandas()
