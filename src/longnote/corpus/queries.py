"""Read the table of --queries, for `search` and `find`."""

from collections.abc import Callable

import pandas as pd

from longnote.corpus.memory import TableInput
from longnote.corpus.settings import QueryFileSettings, SourceSettings
from longnote.corpus.tables.columns import Schema
from longnote.corpus.tables.reader import read_table
from longnote.errors import InputError, list_labels
from longnote.io.database import open_database
from longnote.io.storage import Location

_QUERIES = Schema("given_queries", fields=("query_id", "query"), required=("query_id", "query"))


def read_queries(
    where: TableInput, settings: QueryFileSettings, scratch: Location, check: Callable[[str], object]
) -> pd.Series:
    """Each query's text, by its id. `check` raises an InputError for one that cannot be answered."""
    reading = SourceSettings.load(encoding=settings.encoding, quotes=settings.quotes)
    with open_database(scratch) as database:
        table = read_table(database, where, _QUERIES, reading)
        database.execute("DELETE FROM given_queries WHERE query_id IS NULL AND query IS NULL")
        table.refuse("query_id", "query_id IS NULL", "is no id. Give each query one")
        table.refuse(
            "query", r"NOT regexp_matches(coalesce(query, ''), '[\pL\pN]')", "has no word. Correct it"
        )
        rows = table.to_pandas()
    if rows.empty:
        raise InputError(f"{where} holds no query. Give it a row for each.")
    queries = rows.drop_duplicates().set_index("query_id")["query"]
    if len(repeated := queries.index[queries.index.duplicated()]):
        raise InputError(f"Different queries have the id {list_labels(repeated[:1])}. Give each its own.")
    for query_id, text in queries.items():
        try:
            check(text)
        except InputError as error:
            reason = str(error).splitlines()[0]  # the rest quotes the query, and a job's errors are logged
            raise InputError(f"Correct the query {list_labels([query_id])} of {where}. {reason}") from None
    return queries
