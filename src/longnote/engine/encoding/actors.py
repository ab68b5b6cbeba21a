"""Stream shards through a Ray Data pool of actors, each with one model, and into the store."""

import gc
import uuid
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any

import ray
import ray.data
import torch

from longnote.encoders.gpu import prepare_gpu
from longnote.encoders.inference.tensors import keep_freed_memory
from longnote.engine.encoding.crashes import Attempts
from longnote.engine.encoding.messages import Assignment, ShardDone
from longnote.engine.encoding.shards import Shard
from longnote.engine.encoding.worker import ShardEncoder
from longnote.errors import InputError, redacted

_TRIES_PER_SHARD = 50  # lost nodes use these up. Crashes are bounded sooner, by `Attempts`
_RETRIES_OF_STORAGE = 3


class EncodingActor(ShardEncoder):
    """A worker of Ray Data's pool."""

    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self.node = ray.get_runtime_context().get_node_id()
        torch.set_num_threads(assignment.workers.cpus_each)

    def __call__(self, row: dict[str, int]) -> dict[str, Any]:
        try:
            with redacted():
                return vars(self.encode(Shard(**row)))
        except InputError as error:  # as a value, or Ray would bury it in tracebacks
            return {"refusal": str(error)}

    def leaving_out(self, shard: Shard, texts: list[str]) -> AbstractContextManager[set[int]]:
        attempts = Attempts(
            self.assignment.attempts / f"{shard.bucket}-{shard.start}", self.node, _living_nodes
        )
        return attempts.without_crashing_notes(
            len(texts), self._load, lambda i: self.encode_texts([texts[i]])
        )

    def _load(self) -> None:
        if "encoder" in vars(self):
            return
        if (workers := self.assignment.workers).device == "cuda":
            prepare_gpu(workers.per_gpu)
        _ = self.encoder
        keep_freed_memory()
        gc.freeze()  # or each collection would search torch's and transformers' million objects


def _living_nodes() -> set[str]:
    return {node["NodeID"] for node in ray.nodes() if node["Alive"]}


def encode_shards(assignment: Assignment, shards: list[Shard]) -> Iterator[ShardDone]:
    """Encode shards on a pool of actors, and yield a report of each as it finishes.

    One actor stage and no other: actors that hold every CPU would starve read and write tasks.
    """
    workers, prefix = assignment.workers, f"longnote-{uuid.uuid4().hex}-"
    most = min(workers.most or len(shards), len(shards))
    dataset = ray.data.from_items([shard._asdict() for shard in shards], override_num_blocks=len(shards))
    dataset.context.enable_progress_bars = False  # the dataset's own copy of the context
    dataset.context.print_on_execution_start = False
    dataset.context.execution_no_progress_timeout_s = -1  # a shortage of nodes may last for hours
    dataset.context.retried_map_errors = ["OSError"]  # shared storage may fail for a moment
    dataset.context.max_map_retries = _RETRIES_OF_STORAGE
    with warnings.catch_warnings():
        # Nothing else bounds retries.
        warnings.filterwarnings("ignore", "`ray_remote_args(_fn)?` is deprecated")
        results = dataset.map(
            EncodingActor,
            fn_constructor_args=(assignment,),
            compute=ray.data.ActorPoolStrategy(
                min_size=1,
                initial_size=min(max(workers.now, 1), most),
                max_size=most,
                max_tasks_in_flight_per_actor=2,
            ),
            num_cpus=workers.cpus_each,
            num_gpus=workers.resources.get("GPU", 0),
            ray_remote_args_fn=lambda: {"name": prefix + uuid.uuid4().hex},
            max_task_retries=_TRIES_PER_SHARD - 1,
        )
    try:
        for row in results.iter_rows():
            if row.get("refusal"):
                raise InputError(row["refusal"])
            yield ShardDone(**row)
    except BaseException:
        # Or they would hold their GPUs for as long as the error is kept, as a notebook keeps its last one.
        for name in (name for name in ray.util.list_named_actors() if name.startswith(prefix)):
            with suppress(ValueError):  # it has just ended
                ray.kill(ray.get_actor(name))
        raise
