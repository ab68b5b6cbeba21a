import heapq

import numpy as np
import pyarrow as pa
import pytest

from longnote.engine.encoding.shards import cut_shards, tokens_of


def cut(sizes, workers, most_a_note=None, full=8000):
    """The tokens of each shard, in the order in which they are handed out."""
    table = pa.table({"patient_id": (np.arange(len(sizes)) // 5).astype(str), "text_bytes": sizes})
    total = tokens_of(table, most_a_note).sum()
    shards = cut_shards([(0, table)], total, full, workers, most_a_note)
    assert sorted(i for shard in shards for i in range(shard.start, shard.stop)) == list(range(len(sizes)))
    return [sum(min(size / 4, most_a_note or size) for size in sizes[s.start : s.stop]) for s in shards]


def overrun(costs, workers):
    """Of the last worker over a perfect split, when each holds two shards and takes another as one ends."""
    ends, free = [0.0] * workers, [(0.0, worker) for _ in range(2) for worker in range(workers)]
    for cost in costs:
        _, worker = heapq.heappop(free)
        ends[worker] += cost
        heapq.heappush(free, (ends[worker], worker))
    return max(ends) / (sum(costs) / workers) - 1


@pytest.mark.parametrize("workers", [2, 8])
@pytest.mark.parametrize("seed", range(3))
def test_all_workers_end_together(workers, seed):
    sizes = np.random.default_rng(seed).integers(200, 2000, 300 * workers)
    assert overrun(cut(sizes, workers), workers) < 0.03


def test_a_huge_note_at_the_end_of_the_corpus_goes_first():
    costs = cut(np.array([*[1000] * 2000, 400_000]), 4)
    assert costs[0] >= 100_000
    assert overrun(costs, 4) < 0.05


def test_text_that_is_cut_off_does_not_count():
    costs = cut(np.array([*[40_000] * 500, *[2048] * 500]), 1, most_a_note=512)
    assert np.ptp(costs[: len(costs) * 3 // 4]) <= 5 * 512
