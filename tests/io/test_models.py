import numpy as np
import pytest

from longnote import InputError
from longnote.io.models import ModelFiles
from longnote.io.storage import Location

FILES = ModelFiles("model.json", 2)
WEIGHTS = np.arange(6.0).reshape(2, 3).T  # not contiguous


@pytest.fixture
def folder(tmp_path):
    FILES.save(Location.parse(tmp_path), {"method": "m"}, {"w": WEIGHTS, "bias": 0.5}, {"words": ["a"]})
    return Location.parse(tmp_path)


def test_a_later_version_reads_what_was_saved_and_an_earlier_one_refuses(folder):
    card, arrays, parts = ModelFiles("model.json", 3).load(folder)
    assert (card["method"], card["format"], parts) == ("m", 2, {"words": ["a"]})
    assert (arrays["w"].tolist(), arrays["bias"].tolist()) == (WEIGHTS.tolist(), 0.5)
    with pytest.raises(InputError, match="format 2"):
        ModelFiles("model.json", 1).load(folder)


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors", "words.json"])
def test_a_file_that_is_cut_short_or_missing_is_refused(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-3])
    with pytest.raises(InputError, match="damaged"):
        FILES.load(folder)
    (folder / name).delete()
    with pytest.raises(InputError, match="damaged"):
        FILES.load(folder)


def test_a_changed_weight_is_refused(folder):
    file = folder / "weights.safetensors"
    file.write_bytes(file.read_bytes()[:-1] + b"\x01")
    with pytest.raises(InputError, match="damaged"):
        FILES.load(folder)
