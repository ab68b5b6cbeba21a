"""The folder given as --out: its lock, its drafts, and the record of each command's last run."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from longnote.errors import InputError, reason_of, redacted
from longnote.leases import Taken, is_leased, leased
from longnote.outputs import Output
from longnote.storage import Location

# Each command, and the folder that it writes.
FOLDERS = {"ingest": "corpus"} | {
    command: command
    for command in ("embed", "identify", "cohort", "pretrain", "outcome", "predict", "audit", "similar")
}

# The paper's job keeps a pretraining run for each of these methods, in a folder of that name.
PRETRAINING_RUNS = ("clinical_xlnet", "clinical_bert")

_WORK, _LEASES, _DRY_RUN = ".work", ".leases", ".dry-run-"


@dataclass(frozen=True)
class Workspace:
    root: Location
    scratch: Location  # gone when the run ends
    lease: Location | None = None  # in an object store

    def output(self, command: str) -> Output:
        return Output(self.root / FOLDERS[command], self.scratch / "drafts" / command, self.lease)

    def new_scratch(self) -> Location:
        return self.scratch / uuid.uuid4().hex

    def store_folder(self, given: str | None) -> Location:
        return Location.parse(given) if given else self.root / "store"

    def record(self, command: str, **facts: Any) -> None:
        """Add to what `status` knows of the command's run."""
        _record_file(self.root, command).write_json((last_run(self.root, command) or {}) | facts)

    def _is_held(self) -> bool:
        return self.lease is None or self.lease.exists()

    def _tidy(self) -> None:
        work = self.root / _WORK
        for scratch in [work] if self.root.is_local else work.folders():
            for command in FOLDERS:
                Workspace(self.root, scratch).output(command).recover()
        work.delete()
        for folder in self.root.folders():
            if folder.name.startswith(_DRY_RUN) and not is_being_written(folder):
                folder.delete()  # it was killed, and holds notes


def last_run(root: Location, command: str) -> dict[str, Any] | None:
    """The record of a run that has not finished: one that is going, failed or was killed."""
    file = _record_file(root, command)
    return file.read_json() if file.exists() else None


def is_being_written(root: Location) -> bool:
    if not root.is_local:
        return is_leased(root / _LEASES)
    if not (root / ".lock").exists():
        return False
    try:
        with _lock(root):
            return False
    except Timeout:
        return True


@contextmanager
def writing(out: str, command: str) -> Iterator[Workspace]:
    """Be the one run that writes this folder."""
    root = _create(out)
    with _exclusive(root) as lease:
        # A run that has lost its lease may still be writing, so in an object store each has its own scratch.
        workspace = Workspace(root, root / _WORK if lease is None else root / _WORK / lease.name, lease)
        workspace._tidy()
        workspace.output(command).claim()
        for other in FOLDERS:
            if last_run(root, other) is not None:
                workspace.record(other, is_over=True)
        _record_file(root, command).write_json({})
        try:
            with redacted():
                yield workspace
        except Exception as error:
            with suppress(OSError):  # the disk may be the cause
                if workspace._is_held():
                    workspace._tidy()
                    workspace.record(command, error=str(error).partition("\n")[0])
            raise
        if workspace._is_held():
            workspace._tidy()
            _record_file(root, command).delete()


@contextmanager
def rehearsing(out: str) -> Iterator[Workspace]:
    """For a dry run: scratch space beside the results, where patient text may lie, and nothing left."""
    existed = Location.parse(out).exists()
    root = _create(out)
    workspace = Workspace(root, root / f"{_DRY_RUN}{uuid.uuid4().hex}")
    try:
        workspace.scratch.make_folder()
        with _exclusive(workspace.scratch), redacted():
            yield workspace
    finally:
        workspace.scratch.delete()
        if root.is_local and not existed:
            with suppress(OSError):  # a real run may have begun there meanwhile
                Path(root.path).rmdir()


def _create(out: str) -> Location:
    root = Location.parse(out)
    if "/runtime_resources/working_dir_files/" in root.path:
        raise InputError(
            f"--out {out} is inside the job's temporary copy of the working folder, which Ray deletes. "
            "Give an absolute path on shared storage."
        )
    try:
        root.make_folder()
    except OSError as error:
        raise InputError(f"Cannot create the folder {root}: {reason_of(error)}. Check --out.") from None
    return root


@contextmanager
def _exclusive(root: Location) -> Iterator[Location | None]:
    """Yields the lease on an object store. A folder's lock cannot be lost, so it has none."""
    with ExitStack() as stack:
        try:
            lease = None if root.is_local else stack.enter_context(leased(root / _LEASES))
            if root.is_local:
                stack.enter_context(_lock(root).acquire(timeout=1))  # `status` holds it for an instant
        except (Timeout, Taken):
            raise InputError(
                f"Another run is writing {root}. Wait for it to end, or give another --out."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to {root}: {reason_of(error)}. Check --out.") from None
        yield lease


def _lock(root: Location) -> FileLock:
    return FileLock((root / ".lock").path, timeout=0, mode=0o600)


def _record_file(root: Location, command: str) -> Location:
    return root / ".runs" / f"{command}.json"
