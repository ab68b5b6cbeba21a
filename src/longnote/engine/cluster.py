"""Ask the Ray cluster what it has, wait for it, and run a check on each of its nodes."""

import logging
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import ray
import yaml
from pydantic import BaseModel, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from longnote.engine.hardware import WORKER_GROUPS, Capacity, NodeType, advice_for, in_words
from longnote.engine.ray_internals import cpus_of_machine, has_launcher, is_embedded
from longnote.errors import InputError, reason_of
from longnote.io.storage import Location

log = logging.getLogger(__name__)

T = TypeVar("T")

ON_THE_HEAD = "node:__internal_head__"  # a resource by which Ray marks it


class _WorkerGroup(BaseModel, extra="forbid"):
    cpus: PositiveInt
    gpus: NonNegativeInt
    max_workers: NonNegativeInt


def cluster_capacity() -> Capacity:
    """The running nodes, and what an autoscaler may add to them."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if is_embedded():
        return Capacity(nodes, {})
    types = stated_node_types(nodes) or node_types_in(Path.home() / "ray_bootstrap_config.yaml")
    if not types:
        return Capacity(nodes, None, may_hide_gpus=has_launcher())
    return Capacity.with_node_types(nodes, types)


def machine_capacity(cpus: int | None) -> Capacity:
    """What an embedded Ray would have, given --cpus."""
    import torch

    return Capacity([{"CPU": cpus or cpus_of_machine(), "GPU": torch.cuda.device_count()}], {})


def stated_node_types(nodes: list[dict[str, float]]) -> list[NodeType]:
    """The head, and the worker groups that the launcher states, since Ray's autoscaler reports none."""
    if not (stated := os.environ.get(WORKER_GROUPS)):
        return []
    try:
        groups = TypeAdapter(list[_WorkerGroup]).validate_python(yaml.safe_load(stated))
    except (ValidationError, yaml.YAMLError):
        raise InputError(
            f"{WORKER_GROUPS} must be a list such as [{{cpus: 12, gpus: 1, max_workers: 8}}]."
        ) from None
    head = [(node, 1) for node in nodes if ON_THE_HEAD in node]
    return head + [({"CPU": group.cpus, "GPU": group.gpus}, group.max_workers) for group in groups]


def node_types_in(cluster_file: Path) -> list[NodeType]:
    """The node types in the file that `ray up` leaves on the head."""
    config = yaml.safe_load(cluster_file.read_bytes()) if cluster_file.exists() else {}
    return [
        (kind.get("resources", {}), kind.get("max_workers", 0) + (name == config.get("head_node_type")))
        for name, kind in config.get("available_node_types", {}).items()
    ]


def wait_for(resources: dict[str, float], seconds: float, count: int = 1) -> None:
    """Return once the cluster can schedule `count` such workers. Asking is what makes an autoscaler add a node."""
    cluster_capacity().check_fits(resources)
    request = in_words(resources)
    wanted = f"a node with {request}" if count == 1 else f"{count} workers' room, {request} each,"
    fewer = ", or lower --train-workers" if count > 1 else ""
    group = placement_group([resources] * count)
    try:
        if not group.wait(5):
            log.info("Waiting up to %g s for %s to be free.", seconds, wanted)
            if not group.wait(max(seconds - 5, 0.1)):
                raise InputError(
                    f"The cluster did not have {wanted} free within {seconds:g} s. "
                    f"{advice_for(resources)} Or raise --wait-seconds{fewer}."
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
    function: Callable[..., T], *arguments: Any, but_this: bool = False, having: str = "CPU"
) -> dict[tuple[str, str], T]:
    """Run a check on each node that has CPUs, or another resource, and return the answers by node id and host name."""
    here = ray.get_runtime_context().get_node_id()
    nodes = {
        (node["NodeID"], node["NodeManagerHostname"]): NodeAffinitySchedulingStrategy(
            node["NodeID"], soft=True
        )
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get(having) and not (but_this and node["NodeID"] == here)
    }
    task = ray.remote(num_cpus=0)(function)
    answers = [task.options(scheduling_strategy=strategy).remote(*arguments) for strategy in nodes.values()]
    return dict(zip(nodes, ray.get(answers), strict=True))


def _can_see(place: Location) -> bool:
    try:
        return place.exists()
    except OSError:  # a node that lacks an object store's keys, or a route to it
        return False
