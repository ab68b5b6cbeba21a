"""Copies on this machine of what is in an object store, for the libraries that read only a disk."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from longnote.errors import InputError, reason_of
from longnote.io.storage import Location, is_remote
from longnote.io.temporary import temporary_folder


@contextmanager
def local_copy(
    where: str, scratch: Location | None = None, wanted: Callable[[Location], bool] = lambda file: True
) -> Iterator[Path]:
    """A local path that stands for this file, folder or glob. One that is local already is not copied.

    A copy is removed afterwards, and an `InputError` that names it is made to name the original.
    """
    if not is_remote(where):
        yield Path(where.removeprefix("file://")).expanduser()
        return
    source = Location.parse(where)
    with temporary_folder(scratch) as folder:
        try:
            for file in filter(wanted, _files_of(source)):
                download(file, _mirror(file, folder))
            yield _mirror(source, folder)
        except InputError as error:
            raise InputError(str(error).replace(f"{folder}/", source.scheme)) from None


def download(file: Location, target: Path) -> None:
    """Copy one file to this machine, or say why that failed."""
    try:
        file.copy_to(Location.parse(target))
    except OSError as error:
        raise InputError(
            f"Cannot copy {file} to this machine: {reason_of(error)}. Check the access, and the room in TMPDIR."
        ) from None


def _files_of(source: Location) -> list[Location]:
    if source.is_file():
        return [source]
    folder, pattern = source, "*"
    while not source.exists() and re.search(r"[*\[]", folder.path):
        folder = folder.parent
        pattern = source.path.removeprefix(folder.path + "/").replace("**/", "*")
    # Here * also matches a slash. The caller's glob over the copy is the exact one.
    return [folder / name for name in folder.files() if fnmatchcase(name, pattern)]


def _mirror(file: Location, folder: Path) -> Path:
    if ".." in (parts := file.path.split("/")):
        raise InputError(f"Cannot copy {file}, as its name holds '..'. Rename it.")
    return folder.joinpath(*parts)
