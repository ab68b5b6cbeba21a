"""Encode a corpus into the vector store. Every command that needs vectors does it this way."""

import logging
import time
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from longnote.corpus.parts import Corpus
from longnote.encoders.calibration import Calibration
from longnote.encoders.recipe import Recipe
from longnote.engine.encoding.crashes import check_crashes_are_few, list_crashing
from longnote.engine.encoding.messages import Assignment, ShardDone
from longnote.engine.encoding.placement import driver_as_worker
from longnote.engine.encoding.plan import Plan, StoredCorpus
from longnote.engine.encoding.precision import (
    calibration_for,
    check_precision,
    choose_precision,
    gpu_precision,
    known_precision,
)
from longnote.engine.encoding.shards import Shard
from longnote.engine.hardware import Workers
from longnote.engine.on_demand import Runtime
from longnote.engine.settings import EncodingRunSettings
from longnote.errors import InputError, reason_of
from longnote.io.compaction import compact
from longnote.io.storage import Location
from longnote.io.store import Kind, Store, VectorSet
from longnote.io.workspace import Workspace
from longnote.progress import progress

log = logging.getLogger(__name__)


def shards_of(
    plan: Plan, recipe: Recipe, workers: Workers, is_driver: bool = False, precision: str = "fp32"
) -> list[Shard]:
    """Cut a plan into shards of a size that suits this model and these workers."""
    flops, most = recipe.checkpoint.flops_per_token, recipe.most_tokens_a_note
    return plan.shards(
        flops, workers.device, workers.cpus_each, None if is_driver else workers.expected, most, precision
    )


@dataclass(frozen=True)
class EncodingJob:
    """One pass that encodes the notes of a corpus that the store lacks.

    It is planned first and run later, so that every refusal comes before anything is replaced.
    """

    settings: EncodingRunSettings
    workspace: Workspace
    runtime: Runtime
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
        runtime: Runtime | None = None,
    ) -> Self:
        """Find the work left and where to run it. Without a `runtime`, Ray must be running.

        `try_bf16` lets `auto` leave its usual precision. A study does not, as its trials are named by theirs.
        """
        store = workspace.store(settings.store)
        runtime = runtime or Runtime(is_started=True)
        checkpoint = recipe.checkpoint
        if checkpoint.is_static:
            settings = settings.for_static_model()

        @cache
        def plan_in(precision: str) -> Plan:
            vector_set = store.vector_set(kind, recipe.describe(precision))
            return Plan.make(corpus, vector_set, workspace.new_scratch(), settings.memory_gb)

        own_choice = recipe if try_bf16 else None
        known = known_precision(settings, store, own_choice)
        text_bytes = plan_in(known).bytes_left if known else corpus.text_bytes()
        workers: Workers | None = None
        if not runtime.is_started and not text_bytes:
            workers = Workers("cuda" if known == "fp16" or settings.device == "gpu" else "cpu", 1, 1, 1)
        elif not runtime.is_started:
            # After a kill, workers take over: if a note crashed the driver, they will find it.
            if not workspace.follows_a_kill:
                workers = driver_as_worker(settings, checkpoint, text_bytes, known or "fp32")
            if workers is None:
                runtime.start()

        if workers is not None:
            precision = choose_precision(settings, store, workers.device, own_choice)
            if plan_in(precision).texts_left:
                check_precision(checkpoint, precision, workers, settings)
                if workers.device == "cuda":
                    precision = gpu_precision(
                        precision, plan_in(precision), corpus, recipe, settings, store, try_bf16
                    )
        else:
            from longnote.engine.encoding.checks import prepare_cluster  # imports Ray

            precision, workers = prepare_cluster(corpus, recipe, settings, workspace, plan_in, try_bf16)
        workspace.records.remember_stores(store.folder)
        try:
            checkpoint.record_in(store)
        except OSError as error:
            raise InputError(f"Cannot write to {store.folder}: {reason_of(error)}. Check --store.") from None
        calibration = None
        if precision == "int8":
            calibration = calibration_for(corpus, plan_in(precision), recipe, settings.least_cosine)
        return cls(
            settings,
            workspace,
            runtime,
            store,
            recipe,
            kind,
            precision,
            workers,
            plan_in(precision),
            calibration,
        )

    @property
    def vector_set(self) -> VectorSet:
        return self.store.vector_set(self.kind, self.recipe.describe(self.precision))

    def run(
        self, corpus: Corpus, skipped: Location | None = None, may_skip: bool = False
    ) -> tuple[StoredCorpus, dict[str, Any]]:
        """Encode what is missing. `corpus` is the one that was planned, wherever it now is.

        Notes that crash their worker are an error, unless `may_skip`. Then they are listed in `skipped`.
        """
        started = time.perf_counter()
        plan = self.plan
        log.info(f"{plan.notes_reused:,} notes are in the store; {plan.notes_left:,} are left to encode.")
        shards = self._encode(corpus) if plan.texts_left else []
        self._keep_precision()
        compact(self.vector_set, self.runtime.map)
        seconds = time.perf_counter() - started
        crashing = [text_hash for shard in shards for text_hash in shard.crashing.split()]
        notes_crashing = list_crashing(corpus, crashing, skipped, may_skip)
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
            "seconds": {"encode": seconds, "workers_busy": sum(shard.seconds for shard in shards)},
        }

    def _keep_precision(self) -> None:
        if self.settings.precision != "auto":
            return
        self.store.keep_precision(self.precision)
        if self.precision != self.store.automatic_precision:
            self.store.keep_precision_of(self.recipe.describe("auto"), self.precision)

    def _encode(self, corpus: Corpus) -> list[ShardDone]:
        settings, workers = self.settings, self.workers
        description = self.recipe.describe(self.precision)
        # Note statistics come free with any pass. They are written first, so a kill cannot lose them alone.
        kinds: list[Kind] = ["notes"] if self.kind == "notes" else ["notes", self.kind]
        for kind in kinds:
            self.store.register(kind, description)
        vector_sets = {kind: self.store.vector_set(kind, description) for kind in kinds}
        shards = shards_of(self.plan, self.recipe, workers, not self.runtime.is_started, self.precision)
        if self.runtime.is_started:
            from longnote.engine.encoding.actors import encode_shards as encode

            where = f"{workers}, {workers.per_gpu} workers to each" if workers.per_gpu > 1 else str(workers)
        else:
            from longnote.engine.encoding.worker import encode_in_driver as encode

            where = f"this machine's {workers}, without Ray"
        log.info(f"Encoding with {self.recipe.checkpoint.name} in {self.precision} on {where}.")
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
        warned: set[tuple[str, str]] = set()
        crashing, tokens, started = 0, 0, time.perf_counter()
        with progress("Encoding", self.plan.bytes_left) as advance:
            for done in encode(assignment, shards):
                if not finished:  # at the first part, as the run may be killed
                    self._keep_precision()
                if done.warning and (done.node, done.warning) not in warned:
                    warned.add((done.node, done.warning))
                    log.warning("On the node %s: %s", done.node[:12], done.warning)
                finished.append(done)
                tokens += done.tokens
                advance(done.text_bytes, f"{tokens / (time.perf_counter() - started):,.0f} tokens/s")
                check_crashes_are_few(crashing := crashing + len(done.crashing.split()))
        return finished
