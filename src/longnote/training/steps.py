"""One optimiser step over a global batch, on any number of workers and in pieces that fit in memory."""

import math
from collections.abc import Iterable, Iterator
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from longnote.errors import InputError
from longnote.schema import Indices

_LARGEST_GRADIENT = 1.0


def rank_and_workers() -> tuple[int, int]:
    """This worker's rank and the number of workers: (0, 1) outside distributed training."""
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def device_of(model: nn.Module) -> torch.device:
    return next(model.parameters()).device


def mixed_precision(device: torch.device, on_cpu: bool = False) -> torch.autocast:
    """Autocast to bf16 on a GPU, or to fp16 on one that lacks it. With `on_cpu`, also on a CPU that gains by bf16."""
    is_on = device.type == "cuda" or (on_cpu and bool(torch.cpu.get_capabilities().get("avx512_bf16")))
    return torch.autocast(device.type, torch.float16 if _lacks_bf16(device) else torch.bfloat16, is_on)


def own_pieces(model: nn.Module, batch_size: int, piece_size: int) -> Iterator[tuple[Indices, int]]:
    """This worker's rows of a batch, in pieces, each with the factor for its summed loss.

    The factor undoes the averaging over workers. A worker with no rows left runs the first with a factor
    of 0, since the others wait for its gradients.
    """
    rank, workers = rank_and_workers()
    count = math.ceil(batch_size / workers / piece_size)
    for number, rows in enumerate(np.array_split(np.arange(rank, batch_size, workers), count), 1):
        holds_back = number < count and isinstance(model, DistributedDataParallel)
        with model.no_sync() if holds_back else nullcontext():  # type: ignore[operator]
            yield (rows, workers) if len(rows) else (np.arange(1), 0)


def summed_over_workers(values: Tensor) -> Tensor:
    """Sum a tensor over all workers, in place. Every worker must call this."""
    if distributed.is_initialized():
        distributed.all_reduce(values)
    return values


class Stepper:
    """Takes optimiser steps, with gradient clipping, and with loss scaling in fp16."""

    def __init__(self, model: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self.model, self.optimiser = model, optimiser
        self.scaler = torch.amp.GradScaler(enabled=_lacks_bf16(device_of(model)))

    def __call__(self, losses: Tensor | Iterable[Tensor]) -> None:
        """Step on one loss, or on the sum of several that are computed one after another."""
        self.optimiser.zero_grad()
        for loss in [losses] if isinstance(losses, Tensor) else losses:
            self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimiser)
        size = nn.utils.clip_grad_norm_(self.model.parameters(), _LARGEST_GRADIENT)
        if not self.scaler.is_enabled() and not size.isfinite():  # a scaler skips such a step by design
            raise InputError("Training diverged: a gradient is not finite. Lower the learning rate.")
        self.scaler.step(self.optimiser)
        self.scaler.update()


def _lacks_bf16(device: torch.device) -> bool:
    return device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
