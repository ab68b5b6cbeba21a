import os
import tempfile

from longnote.temporary import temporary_folder


def test_a_killed_runs_folder_is_cleared_and_a_living_runs_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with temporary_folder(None) as living:
        killed, other = tmp_path / "longnote-work-killed", tmp_path / "longnote-demo"
        for folder in (killed, other, living):
            folder.mkdir(exist_ok=True)
            (folder / "notes.csv").write_text("text")
            os.utime(folder, (0, 0))
        with temporary_folder(None):
            assert [folder.exists() for folder in (killed, other, living)] == [False, True, True]
    assert not living.exists()
