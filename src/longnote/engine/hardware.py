"""Decide what runs the work: on which device, in how many workers, with how many threads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from longnote.engine.settings import ClusterSettings
from longnote.errors import InputError

# One thread a worker is fastest, but each worker holds a copy of the model.
_WORKERS_PER_NODE, _MOST_THREADS = 8, 4

WORKER_GROUPS = "LONGNOTE_WORKER_GROUPS"

NodeType = tuple[dict[str, float], int]  # its resources, and the most nodes of it


@dataclass(frozen=True)
class Capacity:
    """The cluster's resources: node by node now, and in all once an autoscaler has added what it may."""

    nodes: list[dict[str, float]]
    autoscaled: dict[str, float] | None  # None if unknown
    node_types: Sequence[dict[str, float]] = ()  # those that an autoscaler may add
    may_hide_gpus: bool = False  # a launcher may add nodes, and does not say which

    @classmethod
    def with_node_types(cls, nodes: list[dict[str, float]], types: Sequence[NodeType]) -> Self:
        """If the types name no resources, the limits are unknown."""
        limits: Counter[str] = Counter()
        for resources, count in types:
            limits.update({name: count * amount for name, amount in resources.items()})
        return cls(nodes, dict(limits) or None, [resources for resources, count in types if count])

    @property
    def cpus_per_gpu(self) -> int:
        """On the GPU node that has the fewest."""
        nodes = [node for node in [*self.nodes, *self.node_types] if node.get("GPU")]
        return max(min((int(node.get("CPU", 0) // node["GPU"]) for node in nodes), default=1), 1)

    def check_fits(self, resources: dict[str, float]) -> None:
        """Refuse a worker that no node has room for, if no such node can be started either."""
        if self.autoscaled is None:
            return
        for available in [*self.nodes, self.autoscaled]:
            if all(available.get(name, 0) >= amount for name, amount in resources.items()):
                return
        raise InputError(
            f"No node has {in_words(resources)} for a worker, and none can be started. {advice_for(resources)}"
        )

    def now(self, resource: str, each: int = 1) -> int:
        """How many workers that need `each` of this resource fit on the running nodes."""
        return sum(int(node.get(resource, 0) // each) for node in self.nodes)

    def at_most(self, resource: str, each: int = 1) -> int:
        """How many such workers would fit once an autoscaler had added every node that it may."""
        return max(self.now(resource, each), int((self.autoscaled or {}).get(resource, 0) // each))


@dataclass(frozen=True)
class Workers:
    """The encoding workers of a run: their device, their resources, and how many there can be."""

    device: Literal["cpu", "cuda"]
    cpus_each: int
    now: int
    most: int | None  # None: as many as the cluster turns out to give
    per_gpu: int = 1

    @classmethod
    def choose(cls, settings: ClusterSettings, capacity: Capacity, card_holds: int = 1) -> Self:
        """Size the workers from the settings and the cluster's capacity. `card_holds` workers fit on a GPU."""
        if uses_gpus(settings, capacity):
            # A number of --workers stands for as many GPUs, unless they are told to share.
            per_gpu = settings.workers_per_gpu or (
                1 if settings.workers else min(card_holds, capacity.cpus_per_gpu)
            )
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
    """Settle --device. A guess of CPUs would rent GPU nodes for their CPUs, and fix the store at fp32."""
    if settings.device != "auto":
        return settings.device == "gpu"
    if capacity.may_hide_gpus and not capacity.now("GPU"):
        raise InputError(
            "No GPU is running, and the cluster does not say whether it can start one. Give --device gpu or "
            f"--device cpu, or state its nodes in {WORKER_GROUPS}, as deploy/rayjob.yaml does."
        )
    return capacity.at_most("GPU") > 0


def in_words(resources: dict[str, float]) -> str:
    return " and ".join(f"{amount:g} {name}" for name, amount in resources.items())


def advice_for(resources: dict[str, float]) -> str:
    """What to do about a worker that finds no node."""
    return "Add such a node, or use --device cpu." if "GPU" in resources else "Add such a node."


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
