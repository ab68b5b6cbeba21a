"""Cut the work left into shards of about equal tokens, which shrink towards the end of a run."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

# Work is planned without reading any text, so tokens are reckoned from bytes.
BYTES_PER_TOKEN = 4

_SECONDS_PER_SHARD = 20
_FLOPS = {"cpu": 7e10, "cuda": 1e14}
_GAIN_OF_INT8 = 4  # with VNNI. Larger shards have more segments of each length, which attend together
_MOST_BYTES, _MOST_NOTES = 2_000_000, 4096  # bound a worker's memory

# A worker holds two shards at a time. None may be more than this part of a worker's share of what is left,
_SHARE_OF_THE_REST = 1 / 4
# down to this part of a full shard, below which batches fill badly.
_SMALLEST = 1 / 8


class Shard(NamedTuple):
    """A slice of one bucket's missing texts."""

    bucket: int
    start: int
    stop: int
    text_bytes: int


def flops_of(device: str, precision: str) -> float:
    """Roughly what a thread or a card computes in a second."""
    return _FLOPS[device] * (_GAIN_OF_INT8 if precision == "int8" else 1)


def tokens_per_shard(flops_per_token: int, device: str, threads: int, precision: str) -> float:
    """The size of a full shard, which takes well under a minute of a worker's time."""
    by_time = flops_of(device, precision) * threads * _SECONDS_PER_SHARD / flops_per_token
    return min(by_time, _MOST_BYTES / BYTES_PER_TOKEN)


def tokens_of(texts: pa.Table, most_a_note: int | None) -> np.ndarray[tuple[int, ...], np.dtype[np.float64]]:
    """Estimate each text's tokens from its bytes. `most_a_note` is for an encoder that cuts a note off."""
    return np.minimum(texts["text_bytes"].to_numpy() / BYTES_PER_TOKEN, most_a_note or np.inf)


def cut_shards(
    buckets: Iterable[tuple[int, pa.Table]],
    total: float,
    full: float,
    workers: int | None,
    most_a_note: int | None,
) -> list[Shard]:
    """Cut each bucket's texts into shards of about `full` tokens, and smaller ones near the end.

    They are in the corpus's order, but one that a huge note makes too large goes first, or it might end the
    run alone.
    A cut waits for the end of a chart where it can, so that text copied forward meets its twin.
    """
    part = _SHARE_OF_THE_REST / workers if workers else 1  # the driver waits for no other worker
    least = min(full * _SMALLEST, total * part)
    oversize: list[Shard] = []
    found: list[Shard] = []
    left = total
    for bucket, texts in buckets:
        patients = texts["patient_id"].to_numpy()
        chart_ends = np.append(np.flatnonzero(patients[1:] != patients[:-1]) + 1, len(patients))
        tokens = np.append(0, tokens_of(texts, most_a_note).cumsum())
        sizes = np.append(0, texts["text_bytes"].to_numpy().cumsum())
        start = 0
        while start < len(patients):
            target = min(full, max(left * part, least))
            enough, too_many = np.searchsorted(tokens, tokens[start] + np.array([target, 2 * target]))
            chart_end = chart_ends[np.searchsorted(chart_ends, min(enough, len(patients)))]
            too_large = np.searchsorted(sizes, sizes[start] + 2 * _MOST_BYTES)
            stop = int(max(start + 1, min(chart_end, too_many, too_large, start + _MOST_NOTES)))
            cost = tokens[stop] - tokens[start]
            shard = Shard(bucket, start, stop, int(sizes[stop] - sizes[start]))
            (oversize if cost > 3 * target and cost > full * _SMALLEST else found).append(shard)
            start, left = stop, left - cost
    return oversize + found
