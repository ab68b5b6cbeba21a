"""Start Ray only once there is enough work to repay its start. Importing this module does not import it."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from longnote.engine.hardware import Capacity
from longnote.sharding import in_process

T = TypeVar("T")

SECONDS_TO_START = 24  # Ray and a first worker, as measured on one machine
_MOST_SHARDS_HERE = 4  # each takes some seconds


def has_cluster() -> bool:
    """Whether the caller has started or joined a Ray, or named one in RAY_ADDRESS."""
    is_running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return is_running or os.environ.get("RAY_ADDRESS", "local") not in ("local", "")


class Runtime(ExitStack):
    """A command's Ray. A cluster that was given is joined at once, and an embedded Ray waits to be needed."""

    def __init__(self, cpus: int | None = None, is_started: bool = False) -> None:
        super().__init__()
        self.cpus = cpus
        self.is_started = is_started
        self.seconds_to_start = 0.0

    def __enter__(self) -> Self:
        if has_cluster():
            self.start()
        return self

    def start(self) -> None:
        """Have Ray until the end of the `with` block."""
        if self.is_started:
            return
        started = time.perf_counter()
        excepthook = sys.excepthook
        from longnote.engine.runtime import ray_runtime

        sys.excepthook = excepthook  # importing Ray replaces it
        self.enter_context(ray_runtime(self.cpus))
        self.is_started = True
        self.seconds_to_start = time.perf_counter() - started

    def capacity(self) -> Capacity:
        """What the cluster has, or what the embedded Ray would have. Asking does not start it."""
        from longnote.engine.cluster import cluster_capacity, machine_capacity

        return cluster_capacity() if self.is_started else machine_capacity(self.cpus)

    def map(self, work: Callable[[Any, Any], T], shared: Any, shards: Sequence[Any]) -> Iterator[T]:
        """Yield `work(shared, shard)` for each shard, in order: in this process if they are few, else on Ray."""
        if not self.is_started:
            if len(shards) <= _MOST_SHARDS_HERE:
                return in_process(work, shared, shards)
            self.start()
        from longnote.engine.shard_map import map_on_ray

        return map_on_ray(work, shared, shards)
