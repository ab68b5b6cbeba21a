import pytest
from hypothesis import given
from hypothesis import strategies as st

import longnote
from longnote.corpus.parts import Corpus
from longnote.engine.encoding.plan import Plan
from longnote.io.storage import Location
from tests.support.files import letter_notes, write_csv


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    longnote.ingest(write_csv(folder / "n.csv", letter_notes(211, 40)), out=folder)
    return Plan.make(Corpus(Location.parse(folder / "corpus")), None, Location.parse(folder / "plan"))


@given(flops=st.integers(10**6, 10**12), workers=st.integers(1, 8))
def test_shards_hold_every_note_once_and_keep_every_worker_busy(plan, flops, workers):
    shards = plan.shards(flops, workers=workers)
    assert [position for shard in sorted(shards) for position in plan.positions(shard)] == list(range(211))
    assert sum(shard.text_bytes for shard in shards) == plan.bytes_left
    assert len(shards) >= 2 * workers
