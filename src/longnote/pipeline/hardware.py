"""Decide what runs the work, and make sure that the cluster can give it."""

import logging
import uuid
from dataclasses import dataclass
from typing import Literal, Self

import ray
from ray._private.state import state
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from longnote.errors import InputError
from longnote.pipeline.settings import ClusterSettings
from longnote.storage import Location

log = logging.getLogger(__name__)

# One thread a worker is fastest, but each worker holds a copy of the model.
_WORKERS_PER_NODE, _MOST_THREADS = 8, 4


@dataclass(frozen=True)
class Capacity:
    """The cluster's resources: node by node now, and in all if an autoscaler can add more."""

    nodes: list[dict[str, float]]
    autoscaled: dict[str, float]

    @classmethod
    def of_cluster(cls) -> Self:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return cls(nodes, state.get_max_resources_from_cluster_config() or {})

    def now(self, resource: str, each: int = 1) -> int:
        return sum(int(node.get(resource, 0) // each) for node in self.nodes)

    def at_most(self, resource: str, each: int = 1) -> int:
        return max(self.now(resource, each), int(self.autoscaled.get(resource, 0) // each))


@dataclass(frozen=True)
class Workers:
    device: Literal["cpu", "cuda"]
    cpus_each: int
    now: int
    most: int

    @classmethod
    def choose(cls, settings: ClusterSettings, capacity: Capacity) -> Self:
        on_gpus = settings.device == "gpu" or (settings.device == "auto" and capacity.at_most("GPU") > 0)
        largest = int(max(node.get("CPU", 0) for node in capacity.nodes))
        shared = (
            1 if on_gpus or settings.workers else min(max(largest // _WORKERS_PER_NODE, 1), _MOST_THREADS)
        )
        resource = "GPU" if on_gpus else "CPU"
        now, most = capacity.now(resource, shared), capacity.at_most(resource, shared)
        if settings.workers:
            if settings.workers > most > 0:
                raise InputError(
                    f"--workers {settings.workers} can never be scheduled: the cluster has at most {most} "
                    f"{resource}s. Lower it, or leave it out."
                )
            most = settings.workers
            if not on_gpus and len(capacity.nodes) == 1:
                shared = max(largest // most, 1)
        return cls("cuda" if on_gpus else "cpu", shared, min(now, most), most)

    @property
    def resources(self) -> dict[str, float]:
        return {"CPU": self.cpus_each} | ({"GPU": 1} if self.device == "cuda" else {})

    def __str__(self) -> str:
        return "GPUs" if self.device == "cuda" else "CPUs"


def wait_for(resources: dict[str, float], seconds: float) -> None:
    """Return once the cluster can schedule this request. Asking is what makes an autoscaler add a node."""
    capacity = Capacity.of_cluster()
    request = " and ".join(f"{amount:g} {name}" for name, amount in resources.items())
    fits_now = any(all(node.get(name, 0) >= n for name, n in resources.items()) for node in capacity.nodes)
    fits_later = all(capacity.autoscaled.get(name, 0) >= n for name, n in resources.items())
    advice = "Add such a node, or use --device cpu." if "GPU" in resources else "Add such a node."
    if not fits_now and not fits_later and (capacity.autoscaled or _is_embedded()):
        raise InputError(f"No node has {request} for a worker, and none can be started. {advice}")
    group = placement_group([resources])
    try:
        if not group.wait(5):
            log.info("Waiting up to %g s for a node with %s free.", seconds, request)
            if not group.wait(max(seconds - 5, 0.1)):
                raise InputError(
                    f"No node had {request} free within {seconds:g} s. {advice} Or raise --wait-seconds."
                )
    finally:
        remove_placement_group(group)


def check_shared(folder: Location) -> None:
    """Every node must see the folder, or its workers would write where nobody reads."""
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    if all(node["NodeID"] == ray.get_runtime_context().get_node_id() for node in nodes):
        return
    probe = folder / f".probe-{uuid.uuid4().hex}"
    probe.write_bytes(b"")
    look = ray.remote(num_cpus=0)(Location.exists)
    try:
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes]
        seen = ray.get([look.options(scheduling_strategy=place).remote(probe) for place in places])
    finally:
        probe.delete()
    if blind := [node["NodeManagerHostname"] for node, sees in zip(nodes, seen, strict=True) if not sees]:
        raise InputError(f"The node {blind[0]} cannot see {folder}. Put --out and --store on shared storage.")


def _is_embedded() -> bool:
    return bool(ray._private.worker.global_worker.node.is_head())
