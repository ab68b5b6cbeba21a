"""The folders that earlier releases wrote, and the generated inputs that they share."""

import shutil
from pathlib import Path

from tests.support.files import read_rows

FIXTURES = Path(__file__).parent / "fixtures"
RELEASES = ("3d92929", "545b3a3")


def copy_of(release, folder):
    """One folder with the inputs, and all that the release wrote. Its output folder is `run`."""
    shutil.copytree(FIXTURES, folder, ignore=shutil.ignore_patterns(*RELEASES))
    return shutil.copytree(FIXTURES / release, folder, dirs_exist_ok=True)


def encoding(given):
    return {"model": given / "encoder", "device": "cpu"}


def notes_of(run):
    return {row["note_id"]: row for row in read_rows(run / "corpus/notes")}


def assert_holds(found, expected):
    """Later releases may add keys."""
    assert {key: found[key] for key in expected} == expected
