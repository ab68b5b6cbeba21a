"""Small torch helpers. None makes the host wait for a GPU."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

# glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD, in bytes. The last is as high as it goes.
_MALLOC_OPTIONS = {-1: 256 << 20, -2: 64 << 20, -3: 32 << 20}


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Copy an array to a device without blocking.

    A copy from memory that is not pinned would wait for all the work that the GPU has queued.
    """
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def mean_and_max(rows: Tensor, members: Tensor, starts: Tensor) -> list[Tensor]:
    """The mean and max of each group of `rows[members]`, which is never built. Groups begin at `starts`."""
    return [functional.embedding_bag(members, rows, starts, mode=mode) for mode in ("mean", "max")]


def keep_freed_memory() -> None:
    """Stop glibc from handing each layer's results back to the kernel. It lasts as long as the process.

    oneDNN writes into fresh memory, and in int8 the page faults can add a third to a batch's time.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Let torch use at most this many threads, for the length of the block."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(count, before))
    try:
        yield
    finally:
        torch.set_num_threads(before)
