from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from longnote.errors import InputError
from longnote.io.storage import Location
from longnote.io.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(Location.parse(tmp_path / "store"))


def part(numbers):
    return pa.table({"text_hash": [str(n) for n in numbers], "value": list(numbers)})


def test_rows_come_back_in_the_order_asked(store):
    vector_set = store.vector_set("notes", {})
    for numbers in (range(500), range(500, 503), range(503, 900)):
        vector_set.put(part(numbers))
    keys = vector_set.keys().read_all().take(np.random.default_rng(0).integers(900, size=40))
    assert vector_set.get(keys, ["value"])["value"].to_pylist() == [
        int(key) for key in keys["text_hash"].to_pylist()
    ]


def test_a_part_cut_short_counts_as_missing(store):
    vector_set = store.vector_set("notes", {})
    vector_set.put(part([1]))
    [damaged] = Path(vector_set.folder.path).iterdir()
    damaged.write_bytes(damaged.read_bytes()[:-9])
    vector_set.put(part([2]))
    assert vector_set.keys().read_all()["text_hash"].to_pylist() == ["2"]


def test_only_the_first_automatic_precision_is_kept(store):
    for precision in ("fp16", "fp32"):
        store.keep_precision(precision)
        store.register("notes", {"precision": precision})
    assert store.automatic_precision == "fp16"


def test_an_unknown_format_is_refused(store):
    (store.folder / "store.json").write_json({"format": 99})
    with pytest.raises(InputError, match="format 99"):
        Store(store.folder)
