"""A driver for a cluster whose GPUs are only numbers: actors are scheduled on them, and compute on a CPU.

Run it as a script, with an empty folder and then the command line's arguments.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import ray

from longnote.cli import main
from longnote.pipeline import actors

NODES_WANTED = 2


class OnLogicalGpu:
    def __init__(self, assignment):
        assert (len(ray.get_gpu_ids()), assignment.workers.device) == (1, "cuda")
        on_cpu = replace(assignment, workers=replace(assignment.workers, device="cpu"))
        self.real = actors.ShardEncoder(on_cpu)  # only the driver's is replaced

    def __call__(self, row):
        """The work lasts until the pool has grown, as a real corpus's would."""
        (nodes_at_work / ray.get_runtime_context().get_node_id()).touch()
        while len(list(nodes_at_work.iterdir())) < NODES_WANTED and time.time() < deadline:
            time.sleep(0.5)
        return self.real(row)


if __name__ == "__main__":
    nodes_at_work, deadline = Path(sys.argv[1]), time.time() + 300
    actors.ShardEncoder = OnLogicalGpu
    main(sys.argv[2:])
