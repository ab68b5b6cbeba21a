"""The machine and its libraries."""

import os
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version

import torch

from longnote.encoders.gpu import list_cards, prepare_gpu
from on_gpu.absent import stood_in_for
from on_gpu.sections import Bench


def prepare(bench: Bench, workers: int = 1) -> None:
    """Set this process up as a worker of longnote's is."""
    if bench.is_tiny:
        torch.set_num_threads(1)
    else:
        prepare_gpu(workers)


def machine(bench: Bench, _: str) -> Iterator[tuple]:
    for package in ("torch", "transformers", "sentence-transformers"):
        try:
            yield "versions", package, version(package)
        except PackageNotFoundError:
            yield "versions", package, None
    yield "absent packages", sorted(stood_in_for)
    yield "cpus", len(os.sched_getaffinity(0))
    yield "cuda", torch.version.cuda
    yield "cards", [vars(card) for card in list_cards()]
    prepare(bench)
    square = torch.ones(8, 8, device=bench.device)
    (square @ square).cpu()  # if this fails, so would every section
