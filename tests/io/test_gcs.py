"""Folders as Arrow's GCS client shows them: a flat listing omits them, and deleting one ends in an error."""

import pytest
from fsspec.implementations.local import LocalFileSystem
from pyarrow import fs

from longnote.errors import InputError
from longnote.io.storage import Location


class WithoutFolderMarks(fs.FSSpecHandler):
    def get_file_info_selector(self, selector):
        return [info for info in super().get_file_info_selector(selector) if info.is_file]

    def delete_dir(self, path):
        super().delete_dir(path)
        raise FileNotFoundError(path)


class LikeGcs(fs.PyFileSystem):
    type_name = "gcs"


def test_folders_are_found_kept_and_deleted_although_nothing_marks_them(tmp_path):
    (tmp_path / "outer/inner").mkdir(parents=True)
    (tmp_path / "outer/inner/mine.txt").write_text("mine")
    root = Location(LikeGcs(WithoutFolderMarks(LocalFileSystem())), str(tmp_path), "gs://")
    assert [folder.name for folder in root.folders()] == ["outer"]
    (root / "outer").delete_if_empty()
    assert root.files() == ["outer/inner/mine.txt"]
    (root / "outer").delete()
    assert root.files() == []


def test_a_uri_means_the_same_to_a_worker_or_is_refused(bucket):
    with pytest.raises(InputError, match="tls_ca_file_path"):
        Location.parse(f"{bucket}/run?tls_ca_dir_path=/etc")
    (file := Location.parse(bucket) / "100%20 sure").write_bytes(b"it")
    assert Location.parse(file.uri).read_bytes() == b"it"
