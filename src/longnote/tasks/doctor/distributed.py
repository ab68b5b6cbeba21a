"""Run the checks on every node of the cluster at once."""

from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from longnote.tasks.doctor.node import Examination, Finding

_SECONDS_FOR_A_NODE = 300  # to check it, beyond the run's wait for it to be ready


def examine_nodes(examination: Examination) -> dict[str, list[Finding]]:
    """The findings of each node that could hold a worker, by its host name and the start of its id."""
    task, waiting = ray.remote(num_cpus=0, max_retries=0)(Examination.of_node), {}
    for node in (node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")):
        has_gpu, here = "GPU" in node["Resources"], NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        # The least share, so that it sees the card that a worker would, and fits beside any that are at work.
        options = {
            "num_gpus": 0.0001 if has_gpu and examination.device == "cuda" else 0,
            "scheduling_strategy": here,
        }
        name = f"{node['NodeManagerHostname']} ({node['NodeID'][:8]})"
        waiting[name] = task.options(**options).remote(examination, has_gpu)
    seconds = examination.settings.wait_seconds + _SECONDS_FOR_A_NODE
    ray.wait(list(waiting.values()), num_returns=len(waiting), timeout=seconds)
    return {name: _answer(reference) for name, reference in waiting.items()}


def _answer(reference: Any) -> list[Finding]:
    try:
        return ray.get(reference, timeout=1)
    except RayError as error:
        ray.cancel(reference)
        fix = (
            "Check that it has longnote's libraries, memory to spare and a free GPU, or raise --wait-seconds."
        )
        return [
            Finding("worker", "fault", f"No worker on this node answered ({type(error).__name__}). {fix}")
        ]
