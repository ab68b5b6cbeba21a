import os
import shutil
import tempfile

import pytest

from longnote.io import temporary
from longnote.io.database import open_database, scratch_file
from longnote.io.storage import Location
from longnote.io.temporary import temporary_folder


def test_a_killed_runs_folder_is_cleared_and_a_living_runs_or_a_users_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with temporary_folder(None) as living:
        killed = shutil.copytree(living, tmp_path / "longnote-work-killed")
        (other := tmp_path / "longnote-work-my-study").mkdir()
        (other / ".lock").touch()  # as in any --out
        for folder in (killed, other, living):
            (folder / "notes.csv").write_text("text")
            for path in [folder, *folder.iterdir()]:
                os.utime(path, (0, 0))
        with temporary_folder(None):
            assert [folder.exists() for folder in (killed, other, living)] == [False, True, True]
    assert not living.exists()


@pytest.mark.parametrize(
    ("out", "place"),
    [("the share/run", "tmp"), ("the share/disk/run", "the share/disk/run"), ("the shared", "the shared")],
)
def test_duckdb_keeps_its_files_off_nfs(tmp_path, monkeypatch, out, place):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "mounts").write_text(
        "/dev/sda1 / ext4 rw 0 0\n"
        f"auto {tmp_path}/the\\040share autofs rw 0 0\n"
        f"files:/ {tmp_path}/the\\040share nfs4 rw,vers=4.1 0 0\n"
        f"/dev/sdb1 {tmp_path}/the\\040share/disk xfs rw 0 0\n"
    )
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setattr(temporary, "_MOUNTS", tmp_path / "mounts")
    with open_database(Location.parse(tmp_path / out)) as database:
        assert scratch_file(database).startswith(f"{tmp_path / place}/longnote-work-")
