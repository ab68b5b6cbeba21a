"""A lock for object stores, which have none: a file that its holder keeps writing again.

A contender writes a file of its own and then lists the others. Of two that do so at once, at least one sees
the other, provided that listings show every finished write, as S3's do.
"""

import logging
import random
import re
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from longnote.io.storage import UNIQUE_NAME, Location

log = logging.getLogger(__name__)

RENEWAL_SECONDS = 5.0
EXPIRY_SECONDS = 60.0


class Taken(Exception):
    """A living run holds the lease."""


@contextmanager
def leased(folder: Location) -> Iterator[Location]:
    """Hold a lease for the length of the block, or raise `Taken`.

    Yields the lease's file. It exists for as long as no other run has taken over.
    """
    own = _acquire(folder)
    ended = threading.Event()
    renewer = threading.Thread(target=_renew, args=(own, ended), daemon=True)
    renewer.start()
    try:
        yield own
    finally:
        ended.set()
        renewer.join()
        with suppress(OSError):  # it expires by itself
            own.delete()


def is_leased(folder: Location) -> bool:
    """Whether a lease in the folder is still valid.

    This goes by this machine's clock, since asking the store for its own would take a write.
    """
    return any(time.time() - written < EXPIRY_SECONDS for written in _leases_in(folder).values())


def _leases_in(folder: Location) -> dict[str, float]:
    return {name: when for name, when in folder.times_written().items() if re.fullmatch(UNIQUE_NAME, name)}


def _acquire(folder: Location) -> Location:
    first_seen: dict[str, float] = {}
    while True:
        own = folder / uuid.uuid4().hex
        own.write_bytes(b"")
        others = _leases_in(folder)
        now = others.pop(own.name)  # by the store's clock, like the others
        if all(now - written > EXPIRY_SECONDS for written in others.values()):
            for name in others:
                (folder / name).delete()
            return own
        own.delete()
        if any(written > first_seen.get(name, written) for name, written in others.items()):
            raise Taken
        if not first_seen:
            log.info(
                "Another run holds %s. Waiting up to %g s to see if it lives.", folder.parent, EXPIRY_SECONDS
            )
        first_seen = others | first_seen
        time.sleep(random.uniform(0.1, 0.5) * RENEWAL_SECONDS)


def _renew(own: Location, ended: threading.Event) -> None:
    renewed = time.time()
    while not ended.wait(RENEWAL_SECONDS):
        with suppress(OSError):  # the store may be back in time
            if not own.exists():
                return
            own.write_bytes(b"")
            # After a long silence, another run may have taken over between those two requests.
            if time.time() - renewed > EXPIRY_SECONDS / 2 and list(_leases_in(own.parent)) != [own.name]:
                own.delete()
                return
            renewed = time.time()
