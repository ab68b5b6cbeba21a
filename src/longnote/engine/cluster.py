"""Ask the Ray cluster what it has, wait for it, and run a check on each of its nodes."""

import logging
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import ray
import yaml
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from longnote.engine.hardware import Capacity, advice_for, in_words
from longnote.engine.ray_internals import autoscaler_node_types, cpus_of_machine, is_embedded
from longnote.errors import InputError, reason_of
from longnote.io.storage import Location

log = logging.getLogger(__name__)

T = TypeVar("T")


def cluster_capacity() -> Capacity:
    """The running nodes, and what an autoscaler may add to them."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if is_embedded():
        return Capacity(nodes, {})
    return Capacity.with_node_types(
        nodes, autoscaler_node_types() or node_types_in(Path.home() / "ray_bootstrap_config.yaml")
    )


def machine_capacity(cpus: int | None) -> Capacity:
    """What an embedded Ray would have, given --cpus."""
    import torch

    return Capacity([{"CPU": cpus or cpus_of_machine(), "GPU": torch.cuda.device_count()}], {})


def node_types_in(cluster_file: Path) -> list[tuple[dict[str, float], int]]:
    """Each node type's resources and most nodes, from the file that `ray up` leaves on the head.

    Ray's first autoscaler does not report them.
    """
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
    group = placement_group([resources] * count)
    try:
        if not group.wait(5):
            log.info("Waiting up to %g s for %s to be free.", seconds, wanted)
            if not group.wait(max(seconds - 5, 0.1)):
                raise InputError(
                    f"The cluster did not have {wanted} free within {seconds:g} s. "
                    f"{advice_for(resources)} Or raise --wait-seconds."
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
