import shutil

import pytest

from tests.release.outputs import FIXTURES


@pytest.fixture
def given(tmp_path):
    """A copy of the release's inputs and of its folder, `run`."""
    return shutil.copytree(FIXTURES, tmp_path / "given")
