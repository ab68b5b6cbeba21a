"""Encode a corpus into the vector store. Every command that needs vectors does it this way."""

import logging
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

from longnote.corpus.parts import Corpus
from longnote.encoders.calibration import Calibration
from longnote.encoders.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.engine.encoding.actors import Assignment, ShardDone, encode_shards
from longnote.engine.encoding.crashes import check_crashes_are_few, list_crashing
from longnote.engine.encoding.plan import Plan, StoredCorpus
from longnote.engine.encoding.precision import (
    calibration_for,
    check_precision,
    choose_precision,
    fastest_precision,
)
from longnote.engine.encoding.shards import Shard
from longnote.engine.hardware import Capacity, Workers, check_shared, check_visible, wait_for
from longnote.engine.settings import EncodingRunSettings
from longnote.io.storage import Location
from longnote.io.store import Kind, Store, VectorSet
from longnote.io.workspace import Workspace
from longnote.progress import progress

log = logging.getLogger(__name__)


def encoding_workers(settings: EncodingRunSettings, capacity: Capacity) -> Workers:
    """The workers that encode under these settings."""
    return Workers.choose(settings.model_copy(update={"device": settings.wanted_device}), capacity)


def check_can_encode(
    checkpoint: Checkpoint, precision: str, workers: Workers, settings: EncodingRunSettings
) -> None:
    """Refuse unless a worker can start, see the model, and run it in this precision."""
    check_precision(checkpoint, precision, workers, settings)
    wait_for(workers.resources, settings.wait_seconds)
    if (model := checkpoint.location) is not None:
        check_visible(model, f"the model folder {model}. Put it on shared storage")


def shards_of(plan: Plan, recipe: Recipe, workers: Workers) -> list[Shard]:
    """Cut a plan into shards of a size that suits this model and these workers."""
    flops, most = recipe.checkpoint.flops_per_token, recipe.most_tokens_a_note
    return plan.shards(flops, workers.device, workers.cpus_each, workers.expected, most)


@dataclass(frozen=True)
class EncodingJob:
    """One pass that encodes the notes of a corpus that the store lacks.

    It is planned first and run later, so that every refusal comes before anything is replaced.
    """

    settings: EncodingRunSettings
    workspace: Workspace
    store: Store
    recipe: Recipe
    kind: Kind
    precision: str
    workers: Workers
    plan: Plan
    calibration: Calibration | None = None

    @classmethod
    def prepare(
        cls,
        corpus: Corpus,
        recipe: Recipe,
        settings: EncodingRunSettings,
        workspace: Workspace,
        kind: Kind = "notes",
        try_bf16: bool = False,
    ) -> Self:
        """Choose the workers and the precision, plan the work, and refuse what the cluster cannot do.

        A study does not `try_bf16`, as its trials are named by their precision before any is run.
        """
        store = workspace.store(settings.store)
        workers = encoding_workers(settings, Capacity.of_cluster())
        precision = (
            fastest_precision(settings, store, workers.device, corpus, recipe)
            if try_bf16
            else choose_precision(settings, store, workers.device)
        )
        plan = Plan.make(
            corpus,
            store.vector_set(kind, recipe.describe(precision)),
            workspace.new_scratch(),
            settings.memory_gb,
        )
        if plan.texts_left:
            check_can_encode(recipe.checkpoint, precision, workers, settings)
        else:
            wait_for({"CPU": 1}, settings.wait_seconds)
        for folder in (workspace.scratch, store.folder):
            check_shared(folder)
        workspace.records.remember_stores(store.folder)
        calibration = calibration_for(corpus, recipe, settings, store) if precision == "int8" else None
        return cls(settings, workspace, store, recipe, kind, precision, workers, plan, calibration)

    @property
    def vector_set(self) -> VectorSet:
        return self.store.vector_set(self.kind, self.recipe.describe(self.precision))

    def run(self, corpus: Corpus, skipped: Location | None = None) -> tuple[StoredCorpus, dict[str, Any]]:
        """Encode what is missing. `corpus` is the one that was planned, wherever it now is.

        Notes that crash their worker are listed in `skipped` and left out. Without that file they are an error.
        """
        started = time.perf_counter()
        plan = self.plan
        log.info(f"{plan.notes_reused:,} notes are in the store; {plan.notes_left:,} are left to encode.")
        shards = self._encode(corpus) if plan.texts_left else []
        self._keep_precision()
        seconds = time.perf_counter() - started
        crashing = [text_hash for shard in shards for text_hash in shard.crashing.split()]
        notes_crashing = list_crashing(corpus, crashing, skipped)
        texts_by_node: Counter[str] = Counter()
        for shard in shards:
            texts_by_node[shard.node] += shard.texts
        return StoredCorpus.locate(
            corpus, self.vector_set, self.workspace.new_scratch(), self.settings.memory_gb, crashing
        ), {
            "notes_encoded": plan.notes_left - notes_crashing,
            "notes_reused": plan.notes_reused,
            "notes_crashing": notes_crashing,
            "tokens_encoded": sum(shard.tokens_encoded for shard in shards),
            "texts_encoded_by_node": dict(texts_by_node),
            "model": self.recipe.checkpoint.name,
            "model_revision": self.recipe.checkpoint.revision,
            "recipe": self.recipe.describe(self.precision),
            "precision": self.precision,
            "int8": self.calibration and self.calibration.describe(),
            "device": "gpu" if self.workers.device == "cuda" else "cpu",
            "shelf": str(self.vector_set.folder),
            "seconds": {"encode": seconds, "workers_busy": sum(shard.seconds for shard in shards)},
        }

    def _keep_precision(self) -> None:
        if self.settings.precision == "auto":
            self.store.keep_precision(self.precision)

    def _encode(self, corpus: Corpus) -> list[ShardDone]:
        settings, workers = self.settings, self.workers
        description = self.recipe.describe(self.precision)
        # Note statistics come free with any pass. They are written first, so a kill cannot lose them alone.
        kinds: list[Kind] = ["notes"] if self.kind == "notes" else ["notes", self.kind]
        for kind in kinds:
            self.store.register(kind, description)
        vector_sets = {kind: self.store.vector_set(kind, description) for kind in kinds}
        shards = shards_of(self.plan, self.recipe, workers)
        log.info(f"Encoding with {self.recipe.checkpoint.name} in {self.precision} on {workers}.")
        if workers.device == "cuda" and workers.per_gpu == 1:
            log.info(
                "A GPU waits while its one worker tokenises. With CPUs to spare, raise --workers-per-gpu."
            )
        assignment = Assignment(
            corpus,
            self.plan,
            self.recipe,
            self.precision,
            settings.token_budget,
            vector_sets,
            workers,
            self.workspace.new_scratch(),
            self.calibration,
            settings.cache_mb,
        )
        finished: list[ShardDone] = []
        crashing, tokens, started = 0, 0, time.perf_counter()
        with progress("Encoding", self.plan.bytes_left) as advance:
            for done in encode_shards(assignment, shards):
                if not finished:  # at the first part, as the run may be killed
                    self._keep_precision()
                finished.append(done)
                tokens += done.tokens
                advance(done.text_bytes, f"{tokens / (time.perf_counter() - started):,.0f} tokens/s")
                check_crashes_are_few(crashing := crashing + len(done.crashing.split()))
        return finished
