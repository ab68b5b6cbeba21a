"""Open a LanceDB database in a folder or an object store."""

import warnings
from datetime import timedelta

import lancedb

from longnote.io.storage import Location

_CACHE_BYTES = 2**30

# Ray's start forks only to run other programs, which is safe.
warnings.filterwarnings("ignore", "lancedb fork support is experimental")


def open_lance(folder: Location) -> lancedb.DBConnection:
    """Its tables always show their latest version, so a server sees what a nightly run adds."""
    return lancedb.connect(
        folder.scheme + folder.path,
        storage_options=_s3_options(folder) if folder.scheme == "s3://" else None,
        read_consistency_interval=timedelta(0),
        session=lancedb.Session(_CACHE_BYTES, _CACHE_BYTES // 8),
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
