"""Folders and files on this machine for patient text that is needed only while a command runs."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO

from filelock import FileLock

from longnote.io.storage import Location

_PREFIX, _LOCK = "longnote-work-", ".longnote-temporary"
_SECONDS_TO_LOCK = 60  # a younger folder may belong to a run that is about to lock it
_MOUNTS = Path("/proc/self/mounts")
_NETWORK_FILESYSTEMS = {"nfs", "nfs4", "cifs", "smb3"}


def is_on_network(folder: Location) -> bool:
    """Whether this folder is mounted over NFS or SMB. Only Linux says."""
    if not folder.is_local or not _MOUNTS.exists():
        return False
    kinds = {}
    for line in os.fsdecode(_MOUNTS.read_bytes()).splitlines():
        _, point, kind, *_ = line.split(" ")
        kinds[Path(point.replace(r"\040", " "))] = kind  # a later mount hides an earlier one
    path = Path(folder.path)
    return (
        next((kinds[above] for above in (path, *path.parents) if above in kinds), "") in _NETWORK_FILESYSTEMS
    )


@contextmanager
def temporary_folder(scratch: Location | None) -> Iterator[Path]:
    """A temporary folder on this machine, for its owner only.

    It lies in `scratch` if that is local, as its disk is meant for patient text.
    """
    if scratch is not None and scratch.is_local:
        scratch.make_folder()
        parent = Path(scratch.path)
    else:
        _clear_abandoned(parent := Path(tempfile.gettempdir()))
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as folder, FileLock(Path(folder, _LOCK)):
        yield Path(folder).resolve()


def spill_file(scratch: Location) -> IO[bytes]:
    """A file without a name, which is gone once it is closed or its process dies."""
    if scratch.is_in_memory:
        return BytesIO()
    return tempfile.TemporaryFile(dir=scratch.path if scratch.is_local else None)


def _clear_abandoned(parent: Path) -> None:
    """Delete the folders of killed runs, which are known by a lock file that nobody holds."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it has no such file, is locked, or is another user's
            if not folder.is_symlink() and time.time() - (folder / _LOCK).stat().st_mtime > _SECONDS_TO_LOCK:
                with FileLock(folder / _LOCK, timeout=0):
                    shutil.rmtree(folder)
