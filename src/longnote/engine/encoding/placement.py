"""Decide where an encoding runs: nowhere if nothing is left, in the driver if little is, and else on Ray."""

import os

from longnote.encoders.models.checkpoint import Checkpoint
from longnote.engine.encoding.precision import likely_device
from longnote.engine.encoding.shards import BYTES_PER_TOKEN, flops_of
from longnote.engine.hardware import Capacity, Workers
from longnote.engine.on_demand import SECONDS_TO_START
from longnote.engine.settings import EncodingRunSettings

_TOKENS_READ_PER_SECOND = 240_000  # all that a core does for a token, apart from the model
_STATIC_TOKENS_PER_SECOND = 600_000  # with the model. It cuts no sentences and fills no batches


def encoding_workers(settings: EncodingRunSettings, capacity: Capacity, card_holds: int = 1) -> Workers:
    """The workers that encode under these settings."""
    return Workers.choose(
        settings.model_copy(update={"device": settings.wanted_device}), capacity, card_holds
    )


def driver_as_worker(
    settings: EncodingRunSettings, checkpoint: Checkpoint, text_bytes: int, precision: str
) -> Workers | None:
    """The driver, if it would encode this much text before Ray had even started a worker."""
    import torch

    device, threads = (
        likely_device(settings),
        min(settings.cpus or os.cpu_count() or 1, torch.get_num_threads()),
    )
    if settings.workers or (device == "cuda" and not torch.cuda.is_available()):
        return None
    if checkpoint.is_static:
        seconds_a_token = 1 / _STATIC_TOKENS_PER_SECOND
    else:
        flops = flops_of(device, precision) * (threads if device == "cpu" else 1)
        seconds_a_token = checkpoint.flops_per_token / flops + 1 / _TOKENS_READ_PER_SECOND
    is_quick = text_bytes / BYTES_PER_TOKEN * seconds_a_token < SECONDS_TO_START
    return Workers(device, threads, 1, 1) if is_quick else None
