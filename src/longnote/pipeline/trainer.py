"""Run training on Ray Train, and give the training loop its checkpoints and parallelism."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import ray.train
import torch
from ray.train.torch import TorchTrainer, prepare_model

from longnote.errors import InputError, redacted
from longnote.models.training import Hooks, State, rank_and_workers
from longnote.storage import Location

_STATE = "state.pt"
_RETRIES = 1  # beyond the retries after a pre-emption, which Ray Train counts apart
_FAILED_STARTS = 10  # by default, workers that cannot be scheduled are waited for without end


def run_training(
    work: Callable[[], None], workers: int, resources: dict[str, float], folder: Location
) -> str | None:
    """Run `work` on each worker, and return why it failed, if it did. `folder` keeps the last checkpoint.

    Ray Train resumes from whatever the folder holds, so its name must carry a hash of the settings.
    """

    def on_each_worker() -> None:
        torch.set_num_threads(int(resources["CPU"]))
        with redacted():
            try:
                work()
            except torch.OutOfMemoryError:
                raise InputError("A GPU ran out of memory. Lower --token-budget or --batch-size.") from None

    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    folder.make_folder()
    trainer = TorchTrainer(
        on_each_worker,
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, use_gpu="GPU" in resources, resources_per_worker=resources
        ),
        run_config=ray.train.RunConfig(
            name=folder.name,
            storage_path=folder.parent.path,
            storage_filesystem=folder.filesystem,
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
            failure_config=ray.train.FailureConfig(
                max_failures=_RETRIES, controller_failure_limit=_FAILED_STARTS
            ),
        ),
    )
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        return str(error)
    folder.delete()
    return None


def checkpointing(name: str) -> Hooks:
    """For use on a worker. A run may train several models in turn; `name` tells their checkpoints apart."""

    def save(state: State) -> None:
        with tempfile.TemporaryDirectory() as folder:
            checkpoint = None
            if rank_and_workers()[0] == 0:
                torch.save({"name": name, "state": state}, Path(folder, _STATE))
                checkpoint = ray.train.Checkpoint.from_directory(folder)
            ray.train.report({"held_out_loss": state["curve"][-1]}, checkpoint)

    saved = {}
    if (latest := ray.train.get_checkpoint()) is not None:
        with latest.as_directory() as folder:
            saved = torch.load(Path(folder, _STATE), map_location="cpu", weights_only=True)
    return Hooks(
        resume_from=saved["state"] if saved.get("name") == name else None,
        after_epoch=save,
        parallelise=lambda model: prepare_model(
            model, parallel_strategy_kwargs={"find_unused_parameters": True}
        ),
    )
