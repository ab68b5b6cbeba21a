"""A driver for a cluster whose GPUs are only numbers: actors are scheduled on them, and compute on a CPU.

Run as a script, with a folder and then the command line's arguments.
"""

import sys
import time
from functools import cached_property
from pathlib import Path

import ray

from longnote.cli import main
from longnote.encoders.notes import NoteEncoder
from longnote.pipeline import actors

NODES_WANTED = 2


def stand_in(folder):
    class OnLogicalGpu(actors.ShardEncoder):
        @cached_property
        def encoder(self):
            """The work lasts until the pool has grown, as a real corpus's would."""
            assert len(ray.get_gpu_ids()) == 1 and self.assignment.workers.device == "cuda"
            (folder / ray.get_runtime_context().get_node_id()).touch()
            deadline = time.monotonic() + 240
            while len(list(folder.iterdir())) < NODES_WANTED and time.monotonic() < deadline:
                time.sleep(0.5)
            return NoteEncoder(self.assignment.recipe)

    return OnLogicalGpu


if __name__ == "__main__":
    actors.ShardEncoder = stand_in(Path(sys.argv[1]))
    main(sys.argv[2:])
