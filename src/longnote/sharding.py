"""Work through a list of shards, with a progress bar. `engine` has the same on Ray."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from longnote.progress import progress
from longnote.schema import Indices

T = TypeVar("T")


class ShardMap(Protocol):
    """Gives `work(shared, shard)` for each shard, in order, wherever it computes them."""

    def __call__(self, work: Callable[[Any, Any], T], shared: Any, shards: Sequence[Any]) -> Iterable[T]: ...


def in_process(work: Callable[[Any, Any], T], shared: Any, shards: Sequence[Any]) -> Iterator[T]:
    """Work through the shards in this process."""
    with progress("Working", len(shards), delay=1) as advance:
        for number, shard in enumerate(shards, 1):
            yield work(shared, shard)
            advance(1, f"{number} of {len(shards)} shards")


def row_batches(count: int, size: int) -> list[Indices]:
    """The numbers below `count`, in consecutive runs of at most `size`."""
    return [np.arange(start, min(start + size, count)) for start in range(0, count, size)]
