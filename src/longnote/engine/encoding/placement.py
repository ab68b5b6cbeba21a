"""Decide where an encoding runs: nowhere if nothing is left, in the driver if little is, and else on Ray."""

import os

from longnote.encoders.models.checkpoint import Checkpoint
from longnote.engine.encoding.precision import likely_device
from longnote.engine.encoding.shards import seconds_to_encode
from longnote.engine.hardware import Capacity, Workers
from longnote.engine.on_demand import SECONDS_TO_START
from longnote.engine.settings import EncodingRunSettings


def encoding_workers(settings: EncodingRunSettings, capacity: Capacity, card_holds: int = 1) -> Workers:
    """The workers that encode under these settings."""
    return Workers.choose(
        settings.model_copy(update={"device": settings.wanted_device}), capacity, card_holds
    )


def driver_as_worker(
    settings: EncodingRunSettings, checkpoint: Checkpoint, text_bytes: int
) -> Workers | None:
    """The driver, if it would encode this much text before Ray had even started a worker."""
    import torch

    device, threads = (
        likely_device(settings),
        min(settings.cpus or os.cpu_count() or 1, torch.get_num_threads()),
    )
    if settings.workers or (device == "cuda" and not torch.cuda.is_available()):
        return None
    is_quick = seconds_to_encode(text_bytes, checkpoint.flops_per_token, device, threads) < SECONDS_TO_START
    return Workers(device, threads, 1, 1) if is_quick else None
