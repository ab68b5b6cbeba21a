"""A driver for a cluster whose GPUs are only numbers: actors are scheduled on them, and compute on a CPU.

Run it as a script, with an empty folder and then the command line's arguments. Without a cluster,
the embedded Ray gets one such GPU.
"""

import os
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import ray

from longnote.cli import main
from longnote.engine.encoding import actors

WORKERS_WANTED = 2


class OnLogicalGpu:
    def __init__(self, assignment):
        assert (len(ray.get_gpu_ids()), assignment.workers.device) == (1, "cuda")
        on_cpu = replace(assignment, workers=replace(assignment.workers, device="cpu"))
        self.real = actors.EncodingActor(on_cpu)  # only the driver's is replaced

    def __call__(self, row):
        """The work lasts until the pool has grown, as a real corpus's would."""
        (at_work / str(os.getpid())).touch()
        while len(list(at_work.iterdir())) < WORKERS_WANTED and time.time() < deadline:
            time.sleep(0.5)
        return self.real(row)


if __name__ == "__main__":
    at_work, deadline = Path(sys.argv[1]), time.time() + 300
    actors.EncodingActor = OnLogicalGpu
    if "RAY_ADDRESS" not in os.environ:
        ray.init = partial(ray.init, num_gpus=1)
    main(sys.argv[2:])
