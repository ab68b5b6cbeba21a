"""Run one function over many shards as Ray tasks."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import ray

from longnote.errors import redacted
from longnote.progress import progress

T = TypeVar("T")


def map_on_ray(work: Callable[[Any, Any], T], shared: Any, shards: Sequence[Any]) -> Iterator[T]:
    """Yield `work(shared, shard)` for each shard, in order.

    The arrays in `shared` go to each node once, and its workers read them in place.
    """
    if len(shards) < 2:  # not worth a worker's start
        yield from (work(shared, shard) for shard in shards)
        return

    def run(shared: Any, shard: Any) -> T:
        with redacted():
            return work(shared, shard)

    task = ray.remote(retry_exceptions=[OSError])(run)  # shared storage may fail for a moment
    held = ray.put(shared)
    waiting = [task.remote(held, shard) for shard in shards]
    with progress("Working", len(shards), delay=2) as advance:
        while waiting:
            yield ray.get(waiting.pop(0))
            advance(1, f"{len(shards) - len(waiting)} of {len(shards)} shards")
