"""Run training on Ray Train, and give the training loop its checkpoints and parallelism."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Self

import ray.train
import torch
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchTrainer, get_device, prepare_model

from longnote.encoders.gpu import prepare_gpu
from longnote.engine.hardware import Capacity, uses_gpus
from longnote.engine.host import quiet_libraries
from longnote.engine.ray_internals import fit_interruptibly
from longnote.engine.settings import ClusterSettings
from longnote.errors import InputError, RedactedError, redacted
from longnote.io.storage import Location
from longnote.training.loop import Hooks, State
from longnote.training.steps import rank_and_workers

_STATE = "state.pt"
_NO_MEMORY = (
    "A GPU ran out of memory. Lower --piece-size for a language model, --word-batch-size or --max-words for a "
    "word network, and otherwise --token-budget or --batch-size."
)
_MOST_THREADS = 8
_RETRIES = 10  # after lost workers. Ray Train counts announced pre-emptions apart
_REFUSAL = "refusal.txt"


@dataclass(frozen=True)
class WorkerGroup:
    """The workers of one training."""

    count: int
    resources: dict[str, float]  # of each
    at_once: int  # how many such groups the cluster can hold at once

    @classmethod
    def choose(
        cls,
        settings: ClusterSettings,
        capacity: Capacity,
        count: int | None,
        *,
        every_gpu: bool = False,
        threads: int | None = None,
    ) -> Self:
        """Size a training's workers: by default one, with as many threads as the cluster can spare."""
        on_gpus = uses_gpus(settings, capacity)
        count = count or (max(capacity.at_most("GPU"), 1) if on_gpus and every_gpu else 1)
        threads = threads or max(
            n for n in range(1, _MOST_THREADS + 1) if n == 1 or capacity.now("CPU", n) >= count
        )
        most = max(capacity.at_most("GPU") if on_gpus else capacity.at_most("CPU", threads), 1)
        if count > most and capacity.autoscaled is not None:
            raise InputError(
                f"--train-workers {count} can never be scheduled: the cluster has room for {most}. Lower it."
            )
        return cls(count, {"CPU": 1, "GPU": 1} if on_gpus else {"CPU": threads}, max(most // count, 1))


def run_training(work: Callable[[], None], group: WorkerGroup, folder: Location) -> None:
    """Run `work` on each worker. `folder` keeps the last checkpoint.

    Ray Train resumes from whatever the folder holds, so its name must carry a hash of the settings. Busy
    workers are waited for without end, so make sure first that the cluster can hold the group.
    """
    refusal = folder / _REFUSAL
    refusal.delete()

    def on_each_worker() -> None:
        torch.set_num_threads(int(group.resources["CPU"]))
        if refusal.exists():  # trying again would not cure it
            return
        with redacted(), quiet_libraries():
            try:
                if "GPU" in group.resources:
                    prepare_gpu()
                work()
            except (InputError, torch.OutOfMemoryError) as error:
                refusal.write_bytes((str(error) if isinstance(error, InputError) else _NO_MEMORY).encode())
                raise

    folder.make_folder()
    trainer = TorchTrainer(
        on_each_worker,
        scaling_config=ray.train.ScalingConfig(
            num_workers=group.count, use_gpu="GPU" in group.resources, resources_per_worker=group.resources
        ),
        run_config=ray.train.RunConfig(
            name=folder.name,
            storage_path=folder.parent.path,
            storage_filesystem=folder.filesystem,
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
            failure_config=ray.train.FailureConfig(max_failures=_RETRIES, controller_failure_limit=-1),
        ),
    )
    try:
        fit_interruptibly(trainer)
    except ray.train.TrainingFailedError as error:
        raise RedactedError(f"Training failed. A rerun resumes from its last checkpoint.\n{error}") from None
    if refusal.exists():
        raise InputError(refusal.read_bytes().decode())
    folder.delete()


def checkpointing(name: str, seconds_apart: float = 0) -> Hooks:
    """Hooks by which a training loop on a Ray Train worker saves checkpoints, resumes and runs in parallel.

    A run may train several models in turn; `name` tells their checkpoints apart.
    """

    last_saved = time.monotonic()

    def save(state: State) -> None:
        nonlocal last_saved
        # A report holds all workers for seconds, so all must agree to make one.
        if not broadcast_from_rank_zero(time.monotonic() - last_saved >= seconds_apart):
            return
        with tempfile.TemporaryDirectory() as folder:
            checkpoint = None
            if rank_and_workers()[0] == 0:
                torch.save({"name": name, "state": state}, Path(folder, _STATE))
                checkpoint = ray.train.Checkpoint.from_directory(folder)
            ray.train.report({"held_out": state["curve"][-1]}, checkpoint)
        last_saved = time.monotonic()

    saved = {}
    if (latest := ray.train.get_checkpoint()) is not None:
        # After a damaged checkpoint, training starts again.
        with latest.as_directory() as folder, suppress(OSError, EOFError, RuntimeError, UnpicklingError):
            saved = torch.load(Path(folder, _STATE), map_location="cpu", weights_only=True)
    return Hooks(
        resume_from=saved["state"] if saved.get("name") == name else None,
        after_epoch=save,
        parallelise=lambda model: prepare_model(
            model, parallel_strategy_kwargs={"find_unused_parameters": True}
        ),
    )


def worker_device() -> torch.device:
    """The device that Ray Train has given this worker."""
    return get_device()
