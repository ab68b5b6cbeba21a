"""Run a function on two real distributed workers, which talk over loopback. Quicker to start than Ray Train."""

import os
from pathlib import Path

import torch
from torch import distributed, multiprocessing
from torch.nn.parallel import DistributedDataParallel

from longnote.training.loop import Hooks


def on_two_workers(function, folder, *arguments):
    """The first worker's result of `function(hooks, *arguments)`."""
    multiprocessing.spawn(_work, (function, Path(folder), arguments), nprocs=2)
    return torch.load(Path(folder, "result.pt"), weights_only=True)


def _work(rank, function, folder, arguments):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if Path("/sys/class/net/lo").exists() else "lo0"
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", (folder / "meeting").as_uri(), rank=rank, world_size=2)
    hooks = Hooks(parallelise=lambda model: DistributedDataParallel(model, find_unused_parameters=True))
    result = function(hooks, *arguments)
    if rank == 0:
        torch.save(result, folder / "result.pt")
    distributed.destroy_process_group()
