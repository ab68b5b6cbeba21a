"""Import LanceDB quietly, and open a database in a folder or an object store. Take LanceDB's names from here."""

import os
import warnings
from datetime import timedelta

from longnote.io.storage import Location

# LanceDB reads this once, when it is imported. Its warnings about small clusters ask for nothing that a user can do.
_HAS_LOG_LEVEL = "LANCEDB_LOG" in os.environ
os.environ.setdefault("LANCEDB_LOG", "error")
try:
    from lancedb import DBConnection, Session, connect, tokenize
    from lancedb.index import FTS, BTree, IvfSq, LabelList, lang_mapping
    from lancedb.query import BooleanQuery, FullTextQuery, MatchQuery, Occur, PhraseQuery
    from lancedb.table import Table
finally:
    if not _HAS_LOG_LEVEL:
        del os.environ["LANCEDB_LOG"]  # the environment is the calling program's

__all__ = [
    "FTS",
    "BTree",
    "BooleanQuery",
    "DBConnection",
    "FullTextQuery",
    "IvfSq",
    "LabelList",
    "MatchQuery",
    "Occur",
    "PhraseQuery",
    "Table",
    "lang_mapping",
    "open_lance",
    "tokenize",
]

_CACHE_BYTES = 2**30

# Ray's start forks only to run other programs, which is safe.
warnings.filterwarnings("ignore", "lancedb fork support is experimental")


def open_lance(folder: Location) -> DBConnection:
    """Its tables always show their latest version, so a server sees what a nightly run adds."""
    return connect(
        folder.scheme + folder.path,
        storage_options=_s3_options(folder) if folder.scheme == "s3://" else None,
        read_consistency_interval=timedelta(0),
        session=Session(_CACHE_BYTES, _CACHE_BYTES // 8),
    )


def _s3_options(folder: Location) -> dict[str, str]:
    """What Arrow reads from a URI, by Lance's names. Both read the environment."""
    _, (arrow,) = folder.filesystem.__reduce__()
    endpoint = arrow["endpoint_override"]
    options = {
        "aws_access_key_id": arrow["access_key"],
        "aws_secret_access_key": arrow["secret_key"],
        "aws_region": arrow["region"],
        "aws_endpoint": endpoint if not endpoint or "://" in endpoint else f"{arrow['scheme']}://{endpoint}",
        "allow_http": "true",  # only an endpoint that the user gives can ask for it
    }
    return {name: value for name, value in options.items() if value}
