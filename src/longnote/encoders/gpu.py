"""What a node's NVIDIA cards are, whether torch can use them, and how many workers one can hold."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from longnote.encoders.models.checkpoint import Checkpoint
from longnote.errors import InputError

_QUERY = "name,driver_version,memory.total,compute_mode"
_LEAST_DRIVERS = {"12": 525, "13": 580}  # by the CUDA that torch was built for
_SHARED_MEMORY = 0.85  # of a card, for the workers that share it. The rest is for their CUDA contexts
_MOST_WORKERS = 8  # one CPU tokenises about an eighth of what an H100 encodes
_BYTES_OF_A_BATCH = 3e9 / 768  # for each unit of the model's width, with a shard's vectors and a margin


@dataclass(frozen=True)
class Card:
    """One GPU, as its driver reports it."""

    name: str
    driver: str
    memory: int  # in bytes, or 0 if the driver does not say
    can_be_shared: bool


def list_cards() -> list[Card]:
    """The cards that `nvidia-smi` sees, or none if it is missing or fails. It starts no CUDA."""
    command = ["nvidia-smi", f"--query-gpu={_QUERY}", "--format=csv,noheader,nounits"]
    try:
        lines = subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60
        ).stdout.splitlines()
        return [
            Card(name, driver, int(mebibytes) * 2**20 if mebibytes.isdigit() else 0, mode == "Default")
            for name, driver, mebibytes, mode in (line.rsplit(", ", 3) for line in lines)
        ]
    except (OSError, ValueError, subprocess.SubprocessError):
        return []


def workers_a_card_holds(cards: Sequence[Card], checkpoint: Checkpoint, precision: str, cache_mb: int) -> int:
    """How many workers fit in the memory of each of these cards. One, unless every card can be shared."""
    if not cards or not all(card.can_be_shared for card in cards):
        return 1
    parameters = checkpoint.flops_per_token / 2 + checkpoint.vocabulary * checkpoint.width
    # Twice, since the fast path keeps a second copy of the weights.
    each = (
        2 * parameters * (4 if precision == "fp32" else 2)
        + cache_mb * 1e6
        + _BYTES_OF_A_BATCH * checkpoint.width
    )
    return max(1, min(int(_SHARED_MEMORY * min(card.memory for card in cards) // each), _MOST_WORKERS))


def prepare_gpu(workers: int = 1) -> None:
    """Set torch up for a GPU that so many workers share, or refuse with the cause and its fix."""
    import torch

    if not torch.cuda.is_available():
        raise InputError(why_no_gpu(list_cards(), torch.version.cuda) + " Or give --device cpu.")
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for each shape, and every batch has another
    if workers > 1:
        # A worker cannot take back memory that another holds idle, so each keeps to its share.
        torch.cuda.set_per_process_memory_fraction(_SHARED_MEMORY / workers)
    has_compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if not has_compiler and hasattr(torch.backends, "python_native"):  # the benchmark also runs on torch 2.11
        # Or some products would ask for a C compiler.
        torch.backends.python_native.triton.enabled = False  # type: ignore[attr-defined]


@contextmanager
def explaining_gpu_memory() -> Iterator[None]:
    """Turn a lack of GPU memory into a refusal that names the flags."""
    import torch

    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError("A worker ran out of GPU memory. Lower --workers-per-gpu or --cache-mb.") from None


def why_no_gpu(cards: Sequence[Card], cuda: str | None) -> str:
    """Explain why a torch that was built for this CUDA cannot use these cards."""
    if cuda is None:
        return "This torch is a CPU build, so it cannot use a GPU. Install a CUDA build on every GPU node."
    if not cards:
        return (
            "No NVIDIA driver answers here. Install one; in a container, install NVIDIA's container toolkit on the "
            "host and set NVIDIA_VISIBLE_DEVICES=all."
        )
    least = _LEAST_DRIVERS.get(cuda.partition(".")[0], 0)
    if int(cards[0].driver.partition(".")[0]) < least:
        return (
            f"The NVIDIA driver is {cards[0].driver}, and this torch, built for CUDA {cuda}, needs {least} or later. "
            "Upgrade the driver, or install a torch for an older CUDA."
        )
    return f"torch cannot start CUDA on the {cards[0].name}. Check CUDA_VISIBLE_DEVICES, and that the card is free."
