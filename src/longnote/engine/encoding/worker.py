"""Encode shards of a corpus into the store. The same code runs in Ray's actors and, for small work, in the driver."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

from longnote.encoders.gpu import explaining_gpu_memory
from longnote.encoders.inference.tensors import using_threads
from longnote.encoders.models.quiet import quiet_transformers
from longnote.encoders.notes import EncodedNotes, NoteEncoder
from longnote.engine.encoding.messages import Assignment, ShardDone
from longnote.engine.encoding.shards import Shard


class ShardEncoder:
    """Holds one model, and writes one part of the store for each shard."""

    node = "driver"

    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment

    @cached_property
    def encoder(self) -> NoteEncoder:
        job = self.assignment
        return NoteEncoder(
            job.recipe,
            job.workers.device,
            job.precision,
            job.token_budget,
            calibration=job.calibration,
            cache_bytes=job.cache_mb * 10**6,
        )

    def encode(self, shard: Shard) -> ShardDone:
        """Read the shard's texts, encode them, and store their vectors."""
        job, started = self.assignment, time.perf_counter()
        notes = job.corpus.texts(shard.bucket, job.plan.positions(shard))
        texts, hashes = notes["text"].to_pylist(), notes["text_hash"].to_pylist()
        tokens = tokens_encoded = 0
        reading = time.perf_counter() - started
        with quiet_transformers(), explaining_gpu_memory(), self.leaving_out(shard, texts) as blamed:
            warning = self.encoder.encoder.fallback
            started = time.perf_counter() - reading  # all but loading the model
            if kept := [i for i in range(len(texts)) if i not in blamed]:
                encoded = self.encode_texts([texts[i] for i in kept])
                for kind, vector_set in job.vector_sets.items():
                    table = encoded.statistics() if kind == "notes" else encoded.sequences()
                    vector_set.put(table.add_column(0, "text_hash", notes["text_hash"].take(kept)))
                tokens, tokens_encoded = int(encoded.segments.counts["tokens"].sum()), encoded.tokens_encoded
        seconds, crashing = time.perf_counter() - started, " ".join(hashes[i] for i in blamed)
        return ShardDone(
            self.node, len(kept), shard.text_bytes, tokens, tokens_encoded, seconds, crashing, warning
        )

    def encode_texts(self, texts: list[str]) -> EncodedNotes:
        return self.encoder(texts)

    def leaving_out(self, shard: Shard, texts: list[str]) -> AbstractContextManager[set[int]]:
        """Yields the places of the texts that crash a worker. Only an actor outlives a crash to know of any."""
        return nullcontext(set())


def encode_in_driver(assignment: Assignment, shards: list[Shard]) -> Iterator[ShardDone]:
    """Encode the shards one after another in this process."""
    with using_threads(assignment.workers.cpus_each):
        yield from map(ShardEncoder(assignment).encode, shards)
