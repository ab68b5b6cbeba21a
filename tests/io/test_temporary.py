import os
import shutil
import tempfile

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
