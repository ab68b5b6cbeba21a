"""Stream shards through a Ray Data pool of actors, each with one model, and into the store."""

import gc
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ray
import ray.data
import torch

from longnote.corpus.parts import Corpus
from longnote.encoders.calibration import Calibration
from longnote.encoders.notes import EncodedNotes, NoteEncoder
from longnote.encoders.recipe import Recipe
from longnote.engine.encoding.crashes import Attempts
from longnote.engine.encoding.plan import Plan
from longnote.engine.encoding.shards import Shard
from longnote.engine.hardware import Workers
from longnote.engine.host import quiet_libraries
from longnote.errors import InputError, redacted
from longnote.io.storage import Location
from longnote.io.store import Kind, VectorSet

_TRIES_PER_SHARD = 50  # lost nodes use these up. Crashes are bounded sooner, by `Attempts`
_SHARED_GPU_MEMORY = 0.85  # the rest is for each process's CUDA context


@dataclass(frozen=True)
class Assignment:
    """All that an encoding actor needs. Text and vectors go between it and storage, never through Ray."""

    corpus: Corpus
    plan: Plan
    recipe: Recipe
    precision: str
    token_budget: int | None
    vector_sets: dict[Kind, VectorSet]
    workers: Workers
    attempts: Location
    calibration: Calibration | None = None
    cache_mb: int = 0


@dataclass(frozen=True)
class ShardDone:
    """What an actor reports of a shard that it has encoded."""

    node: str
    texts: int
    text_bytes: int
    tokens: int
    tokens_encoded: int
    seconds: float
    crashing: str  # the hashes of the texts that were left out, between blanks


class ShardEncoder:
    """The Ray Data actor, which holds one model and encodes shards into the store."""

    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        torch.set_num_threads(assignment.workers.cpus_each)

    @cached_property
    def encoder(self) -> NoteEncoder:
        job = self.assignment
        if job.workers.device == "cuda" and job.workers.per_gpu > 1:
            # A worker cannot take back memory that another holds idle, so each keeps to its share.
            torch.cuda.set_per_process_memory_fraction(_SHARED_GPU_MEMORY / job.workers.per_gpu)
        encoder = NoteEncoder(
            job.recipe,
            job.workers.device,
            job.precision,
            job.token_budget,
            calibration=job.calibration,
            cache_bytes=job.cache_mb * 10**6,
        )
        gc.freeze()  # or each collection would search torch's and transformers' million objects
        return encoder

    def __call__(self, row: dict[str, int]) -> dict[str, Any]:
        try:
            with redacted(), quiet_libraries(), _explaining_gpu_memory():
                return vars(self.encode(Shard(**row)))
        except InputError as error:  # as a value, or Ray would bury it in tracebacks
            return {"refusal": str(error)}

    def encode(self, shard: Shard) -> ShardDone:
        """Read a shard's texts, encode them, and add their vectors to the store."""
        job, node = self.assignment, ray.get_runtime_context().get_node_id()
        started = time.perf_counter()
        notes = job.corpus.texts(shard.bucket, job.plan.positions(shard))
        texts, hashes = notes["text"].to_pylist(), notes["text_hash"].to_pylist()
        attempts = Attempts(job.attempts / f"{shard.bucket}-{shard.start}", node, _living_nodes)
        tokens = tokens_encoded = 0
        reading = time.perf_counter() - started
        with attempts.without_crashing_notes(
            len(texts), lambda: self.encoder, lambda i: self.encode_texts([texts[i]])
        ) as blamed:
            started = time.perf_counter() - reading  # all but loading the model
            if kept := [i for i in range(len(texts)) if i not in blamed]:
                encoded = self.encode_texts([texts[i] for i in kept])
                for kind, vector_set in job.vector_sets.items():
                    table = encoded.statistics() if kind == "notes" else encoded.sequences()
                    vector_set.put(table.add_column(0, "text_hash", notes["text_hash"].take(kept)))
                tokens, tokens_encoded = int(encoded.segments.counts["tokens"].sum()), encoded.tokens_encoded
        seconds, crashing = time.perf_counter() - started, " ".join(hashes[i] for i in blamed)
        return ShardDone(node, len(kept), shard.text_bytes, tokens, tokens_encoded, seconds, crashing)

    def encode_texts(self, texts: list[str]) -> EncodedNotes:
        return self.encoder(texts)


@contextmanager
def _explaining_gpu_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError("A worker ran out of GPU memory. Lower --workers-per-gpu or --cache-mb.") from None


def _living_nodes() -> set[str]:
    return {node["NodeID"] for node in ray.nodes() if node["Alive"]}


def encode_shards(assignment: Assignment, shards: list[Shard]) -> Iterator[ShardDone]:
    """Encode shards on a pool of actors, and yield a report of each as it finishes.

    One actor stage and no other: actors that hold every CPU would starve read and write tasks.
    """
    workers = assignment.workers
    most = min(workers.most or len(shards), len(shards))
    dataset = ray.data.from_items([shard._asdict() for shard in shards], override_num_blocks=len(shards))
    dataset.context.enable_progress_bars = False  # the dataset's own copy of the context
    dataset.context.print_on_execution_start = False
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # the only way to bound retries
        results = dataset.map(
            ShardEncoder,
            fn_constructor_args=(assignment,),
            compute=ray.data.ActorPoolStrategy(
                min_size=1,
                initial_size=min(max(workers.now, 1), most),
                max_size=most,
                max_tasks_in_flight_per_actor=2,
            ),
            num_cpus=workers.cpus_each,
            num_gpus=workers.resources.get("GPU", 0),
            max_task_retries=_TRIES_PER_SHARD - 1,
        )
    for row in results.iter_rows():
        if row.get("refusal"):
            raise InputError(row["refusal"])
        yield ShardDone(**row)
