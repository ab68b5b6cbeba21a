"""The folder given as --out, as one run sees it: its scratch space, its drafts, and which files are longnote's."""

import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from longnote.commands import COMMANDS, FOLDERS
from longnote.errors import InputError, reason_of, redacted
from longnote.io.cache import Cache
from longnote.io.locks import exclusive, is_being_written
from longnote.io.outputs import Output, Summary, published_files
from longnote.io.records import Records
from longnote.io.storage import UNIQUE_NAME, Location
from longnote.io.store import Store, is_store_file
from longnote.settings import Settings

_WORK, _SCRATCH, _DRY_RUN = ".work", "longnote-", ".dry-run-"


@dataclass(frozen=True)
class Workspace:
    """One run's view of the output folder: its results, store, cache and scratch space."""

    root: Location
    scratch: Location  # gone when the run ends
    lease: Location | None = None  # in an object store
    follows_a_kill: bool = False  # the command's last run here neither finished nor failed
    started: float = field(default_factory=time.perf_counter)
    _published: dict[str, set[str]] = field(default_factory=dict, repr=False, compare=False)

    @property
    def cache(self) -> Cache:
        return Cache(self.root / "cache")

    @property
    def records(self) -> Records:
        return Records(self.root)

    def output(self, command: str) -> Output:
        """The command's result folder, with this run's draft of it."""
        return Output(self.root / FOLDERS[command], self.scratch / "drafts" / command, self.lease)

    def publish(
        self, command: str, settings: Settings, summary: Summary, editable: Sequence[str] = ()
    ) -> Summary:
        """Publish the command's draft, and return its summary with the settings and the time taken."""
        seconds = {"total": time.perf_counter() - self.started} | summary.get("seconds", {})
        used = settings.model_dump(mode="json")
        return self.output(command).publish(summary | {"settings": used, "seconds": seconds}, editable)

    def new_scratch(self) -> Location:
        """An unused location in this run's scratch space."""
        return self.scratch / uuid.uuid4().hex

    def store(self, given: str | None = None) -> Store:
        return store_of(self.root, given)

    def wrote(self, file: Location) -> bool:
        """Whether this is one of the results, vectors or cached trials that longnote wrote."""
        if is_store_file(file) or self.cache.holds(file):
            return True
        patterns = [command.unpublished for command in COMMANDS if command.unpublished]
        if any(re.search(f"/{pattern}$", file.path) for pattern in patterns):
            return True
        folder = file.parent
        while folder.is_in(self.root):
            if folder.path not in self._published:
                self._published[folder.path] = published_files(folder)
            if file.path.removeprefix(f"{folder.path}/") in self._published[folder.path]:
                return True
            folder = folder.parent
        return False


def store_of(root: Location, given: str | None) -> Store:
    """The store that --store names, or else the own store of this output folder."""
    return Store(Location.parse(given) if given else root / "store")


@contextmanager
def writing(out: str, command: str) -> Iterator[Workspace]:
    """Lock the output folder for one run of a command, record how the run ends, and tidy up after it."""
    root = _create(out)
    with exclusive(root) as lease:
        # Each run has its own scratch, since one that has lost its lease may still be writing.
        last = Records(root).last_run(command)
        records, scratch = Records(root), root / _WORK / f"{_SCRATCH}{uuid.uuid4().hex}"
        workspace = Workspace(root, scratch, lease, last is not None and "error" not in last)
        if not records.lists_stores:
            _upgrade(workspace)
        _tidy(root)
        workspace.output(command).claim()
        for other in FOLDERS:
            if records.last_run(other) is not None:
                records.add(other, is_over=True)
        records.begin(command)
        try:
            with redacted():
                yield workspace
        except Exception as error:
            with suppress(OSError):  # the disk may be the cause
                if lease is None or lease.exists():
                    _tidy(root)
                    records.add(command, error=str(error).partition("\n")[0])
            raise
        if lease is None or lease.exists():
            _tidy(root)
            records.finish(command)


@contextmanager
def dry_running(out: str) -> Iterator[Workspace]:
    """A dry run's workspace. Its scratch is beside the results, where patient text may lie.

    Nothing is left afterwards.
    """
    existed = Location.parse(out).exists()
    root = _create(out)
    workspace = Workspace(root, root / f"{_DRY_RUN}{uuid.uuid4().hex}")
    try:
        workspace.scratch.make_folder()
        with exclusive(workspace.scratch), redacted():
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


def _tidy(root: Location) -> None:
    """Publish what ended runs had committed, and delete their scratch folders, which hold notes."""
    if ended := _named(root / _WORK, _SCRATCH + UNIQUE_NAME):
        for scratch in ended:
            _recover(root, scratch)
            scratch.delete()
        (root / _WORK).delete_if_empty()
    for scratch in _named(root, re.escape(_DRY_RUN) + UNIQUE_NAME):
        if not is_being_written(scratch):
            scratch.delete()


def _upgrade(workspace: Workspace) -> None:
    """longnote 0.1.0 kept no list of stores, and a killed run of it left its scratch directly in `.work/`."""
    root, work = workspace.root, workspace.root / _WORK
    if any(workspace.records.last_run(command) is not None for command in FOLDERS):
        left = _named(work, rf"{UNIQUE_NAME}|longnote-work-\w{{8}}")
        for scratch in [work, *left]:
            _recover(root, scratch)
        for scratch in left:
            scratch.delete()
        (work / "drafts").delete_if_empty()
        work.delete_if_empty()
    workspace.records.remember_stores()


def _recover(root: Location, scratch: Location) -> None:
    for command in FOLDERS:
        Workspace(root, scratch).output(command).recover()


def _named(parent: Location, pattern: str) -> list[Location]:
    return [folder for folder in parent.folders() if re.fullmatch(pattern, folder.name)]
