"""Import LanceDB quietly, and open a database in a folder or an object store. Take LanceDB's names from here."""

import os
import warnings
from datetime import timedelta
from functools import partial
from typing import Any

from longnote.errors import InputError
from longnote.io.environment import environment
from longnote.io.storage import Location, s3_options

# LanceDB reads this once, when it is imported. Its warnings about small clusters ask for nothing that a user can do.
with environment({"LANCEDB_LOG": os.environ.get("LANCEDB_LOG", "error")}):
    from lancedb import DBConnection, Session, connect, tokenize
    from lancedb.index import FTS, BTree, IvfSq, LabelList, lang_mapping
    from lancedb.query import BooleanQuery, FullTextQuery, MatchQuery, Occur
    from lancedb.table import Table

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
    connect_with = partial(
        connect,
        folder.scheme + folder.path,
        read_consistency_interval=timedelta(0),
        session=Session(_CACHE_BYTES, _CACHE_BYTES // 8),
    )
    if folder.scheme != "s3://":
        return connect_with()
    arrow = s3_options(folder.filesystem)
    # Lance has no option for a certificate. It reads this variable as it connects.
    trusted = {"SSL_CERT_FILE": arrow["tls_ca_file_path"]} if arrow["tls_ca_file_path"] else {}
    try:
        with environment(trusted):
            return connect_with(storage_options=_by_lances_names(arrow))
    except (OSError, ValueError):  # its message is a page of Rust's structures
        raise InputError(
            f"LanceDB cannot open {folder}. It finds its keys and certificates apart from Arrow, so give them in "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the URI's tls_ca_file_path."
        ) from None


def _by_lances_names(arrow: dict[str, Any]) -> dict[str, str]:
    """What Arrow reads from a URI. Both read the environment."""
    endpoint = arrow["endpoint_override"]
    options = {
        "aws_access_key_id": arrow["access_key"],
        "aws_secret_access_key": arrow["secret_key"],
        "aws_region": arrow["region"],
        "aws_endpoint": endpoint if not endpoint or "://" in endpoint else f"{arrow['scheme']}://{endpoint}",
        "allow_http": "true",  # only an endpoint that the user gives can ask for it
    }
    return {name: value for name, value in options.items() if value}
