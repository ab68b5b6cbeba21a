"""Let one run at a time write a folder: by a file lock on a disk, and by a lease in an object store."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from longnote.errors import InputError, reason_of
from longnote.io.leases import Taken, is_leased, leased
from longnote.io.storage import Location

_LOCK, _LEASES = ".lock", ".leases"


class BusyError(InputError):
    """Another run holds the folder."""


def is_being_written(root: Location) -> bool:
    """Whether a living run holds the folder."""
    if not root.is_local:
        return is_leased(root / _LEASES)
    if not (root / _LOCK).exists():
        return False
    try:
        with _lock(root):
            return False
    except Timeout:
        return True


@contextmanager
def exclusive(root: Location) -> Iterator[Location | None]:
    """Lock the folder against other runs, or refuse if one holds it.

    Yields the lease in an object store; a lock on a disk cannot be lost, so it has none.
    """
    with ExitStack() as stack:
        try:
            lease = None if root.is_local else stack.enter_context(leased(root / _LEASES))
            if root.is_local:
                stack.enter_context(_lock(root).acquire(timeout=1))  # `status` holds it for an instant
        except (Timeout, Taken):
            raise BusyError(
                f"Another run is writing {root}. Wait for it to end, or give another --out."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to {root}: {reason_of(error)}. Check --out.") from None
        yield lease


def _lock(root: Location) -> FileLock:
    return FileLock((root / _LOCK).path, timeout=0, mode=0o600)
