"""Work through a list of shards, with a progress bar. `engine` has the same on Ray."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from longnote.progress import progress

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
