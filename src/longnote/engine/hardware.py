"""Decide what runs the work, and make sure that the cluster can give it."""

import logging
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import ray
import yaml
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from longnote.engine.ray_internals import is_embedded
from longnote.engine.settings import ClusterSettings
from longnote.errors import InputError, reason_of
from longnote.io.storage import Location

log = logging.getLogger(__name__)

# One thread a worker is fastest, but each worker holds a copy of the model.
_WORKERS_PER_NODE, _MOST_THREADS = 8, 4


@dataclass(frozen=True)
class Capacity:
    """The cluster's resources: node by node now, and in all once an autoscaler has added what it may."""

    nodes: list[dict[str, float]]
    autoscaled: dict[str, float] | None  # None if unknown, as under KubeRay

    @classmethod
    def of_cluster(cls) -> Self:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return cls(
            nodes, {} if is_embedded() else autoscaler_limits(Path.home() / "ray_bootstrap_config.yaml")
        )

    def now(self, resource: str, each: int = 1) -> int:
        """How many workers that need `each` of this resource fit on the running nodes."""
        return sum(int(node.get(resource, 0) // each) for node in self.nodes)

    def at_most(self, resource: str, each: int = 1) -> int:
        """How many such workers would fit once an autoscaler had added every node that it may."""
        return max(self.now(resource, each), int((self.autoscaled or {}).get(resource, 0) // each))


def autoscaler_limits(cluster_file: Path) -> dict[str, float] | None:
    """The most resources that the autoscaler may provide, or None if that is unknown.

    They are read from the cluster file that `ray up` leaves on the head. Ray has no call that reports them.
    """
    config = yaml.safe_load(cluster_file.read_bytes()) if cluster_file.exists() else {}
    if "available_node_types" not in config:
        return None
    limits: Counter[str] = Counter()
    for name, kind in config["available_node_types"].items():
        count = kind.get("max_workers", 0) + (name == config.get("head_node_type"))
        limits.update({resource: count * amount for resource, amount in kind.get("resources", {}).items()})
    return dict(limits) or None  # the file of an on-premises cluster states no resources


@dataclass(frozen=True)
class Workers:
    """The encoding workers of a run: their device, their resources, and how many there can be."""

    device: Literal["cpu", "cuda"]
    cpus_each: int
    now: int
    most: int | None  # None: as many as the cluster turns out to give
    per_gpu: int = 1

    @classmethod
    def choose(cls, settings: ClusterSettings, capacity: Capacity) -> Self:
        """Size the workers from the settings and the cluster's capacity."""
        if uses_gpus(settings, capacity):
            per_gpu = settings.workers_per_gpu
            now, most = capacity.now("GPU") * per_gpu, capacity.at_most("GPU") * per_gpu
            return cls("cuda", 1, *_counts(settings, capacity, now, most, "GPUs"), per_gpu)
        largest = int(max(node.get("CPU", 0) for node in capacity.nodes))
        threads = 1 if settings.workers else min(max(largest // _WORKERS_PER_NODE, 1), _MOST_THREADS)
        counts = _counts(
            settings, capacity, capacity.now("CPU", threads), capacity.at_most("CPU", threads), "CPUs"
        )
        if settings.workers and len(capacity.nodes) == 1:
            threads = max(largest // settings.workers, 1)
        return cls("cpu", threads, *counts)

    @property
    def expected(self) -> int:
        return self.most or max(self.now, 1)

    @property
    def resources(self) -> dict[str, float]:
        share = 10_000 // self.per_gpu / 10_000  # Ray counts in these steps, and the shares must fit in one
        return {"CPU": self.cpus_each} | ({"GPU": share} if self.device == "cuda" else {})

    def __str__(self) -> str:
        return "GPUs" if self.device == "cuda" else "CPUs"


def uses_gpus(settings: ClusterSettings, capacity: Capacity) -> bool:
    return settings.device == "gpu" or (settings.device == "auto" and capacity.at_most("GPU") > 0)


def _counts(
    settings: ClusterSettings, capacity: Capacity, now: int, most: int, of: str
) -> tuple[int, int | None]:
    if not settings.workers:
        return now, None if capacity.autoscaled is None else most
    if capacity.autoscaled is not None and settings.workers > most > 0:
        raise InputError(
            f"--workers {settings.workers} can never be scheduled: the cluster's {of} hold at most {most}. "
            "Lower it, or leave it out."
        )
    return min(now, settings.workers), settings.workers


def wait_for(resources: dict[str, float], seconds: float, count: int = 1) -> None:
    """Return once the cluster can schedule `count` such workers. Asking is what makes an autoscaler add a node."""
    capacity = Capacity.of_cluster()
    request = " and ".join(f"{amount:g} {name}" for name, amount in resources.items())
    fits_now = any(all(node.get(name, 0) >= n for name, n in resources.items()) for node in capacity.nodes)
    limits = capacity.autoscaled
    may_fit_later = limits is None or all(limits.get(name, 0) >= n for name, n in resources.items())
    advice = "Add such a node, or use --device cpu." if "GPU" in resources else "Add such a node."
    if not fits_now and not may_fit_later:
        raise InputError(f"No node has {request} for a worker, and none can be started. {advice}")
    wanted = f"a node with {request}" if count == 1 else f"{count} workers' room, {request} each,"
    group = placement_group([resources] * count)
    try:
        if not group.wait(5):
            log.info("Waiting up to %g s for %s to be free.", seconds, wanted)
            if not group.wait(max(seconds - 5, 0.1)):
                raise InputError(
                    f"The cluster did not have {wanted} free within {seconds:g} s. {advice} Or raise --wait-seconds."
                )
    finally:
        remove_placement_group(group)


def check_shared(folder: Location) -> None:
    """Refuse a folder that some node cannot see, as its workers would write where nobody reads."""
    probe = folder / f".probe-{uuid.uuid4().hex}"
    try:
        probe.write_bytes(b"")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {reason_of(error)}. Check --out and --store.") from None
    try:
        check_visible(probe, f"{folder}. Put --out and --store on shared storage")
    finally:
        probe.delete()


def check_visible(place: Location, advice: str) -> None:
    """Refuse a file or folder that another node of the cluster cannot see."""
    seen = on_every_node(_can_see, place, but_this=True)
    if blind := [host for (_, host), sees in seen.items() if not sees]:
        raise InputError(f"The node {blind[0]} cannot see {advice}.")


def on_every_node(
    function: Callable[..., bool], *arguments: Any, but_this: bool = False
) -> dict[tuple[str, str], bool]:
    """Run a check on each node that has CPUs, and return the answers by node id and host name."""
    here = ray.get_runtime_context().get_node_id()
    nodes = {
        (node["NodeID"], node["NodeManagerHostname"]): NodeAffinitySchedulingStrategy(
            node["NodeID"], soft=True
        )
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU") and not (but_this and node["NodeID"] == here)
    }
    task = ray.remote(num_cpus=0)(function)
    answers = [task.options(scheduling_strategy=strategy).remote(*arguments) for strategy in nodes.values()]
    return dict(zip(nodes, ray.get(answers), strict=True))


def _can_see(place: Location) -> bool:
    try:
        return place.exists()
    except OSError:  # a node that lacks an object store's keys, or a route to it
        return False
