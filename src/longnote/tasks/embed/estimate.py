"""What embedding would take, found without Ray from a sample of the work."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import torch

from longnote.corpus.parts import Corpus
from longnote.corpus.staging import StagedCorpus
from longnote.encoders.calibration import Calibration
from longnote.encoders.embedding import Embedding
from longnote.encoders.gpu import list_cards, workers_a_card_holds
from longnote.encoders.inference.tensors import using_threads
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.models.quiet import quiet_transformers
from longnote.encoders.notes import NoteEncoder
from longnote.encoders.recipe import Recipe
from longnote.encoders.segments import Segmenter
from longnote.engine.encoding.placement import driver_as_worker, encoding_workers
from longnote.engine.encoding.plan import Plan
from longnote.engine.encoding.precision import (
    calibration_for,
    check_precision,
    choose_precision,
    fastest_precision,
    likely_device,
)
from longnote.engine.hardware import Capacity, Workers
from longnote.engine.on_demand import SECONDS_TO_START
from longnote.engine.ray_internals import cpus_of_machine
from longnote.io.outputs import Summary
from longnote.io.store import Kind, Store
from longnote.io.workspace import Workspace
from longnote.schema import statistics_of
from longnote.tasks.embed.examples import BucketedExamples
from longnote.tasks.embed.sampling import SAMPLE_BYTES, Sample
from longnote.tasks.embed.settings import EmbedSettings

_FLOAT_BYTES = 4

# As measured on one machine. They matter only to a run of a few minutes.
_SECONDS_TO_LOAD = 6  # torch and the model, in the driver
_EXPORTED_BYTES_PER_SECOND = 60e6  # for each worker


@quiet_transformers()
def estimate_embedding(
    staged: StagedCorpus,
    embedding: Embedding,
    passages: Recipe | None,
    settings: EmbedSettings,
    workspace: Workspace,
) -> Summary:
    """The summary of a dry run: the tokens, the work left, and the disk and time that it needs."""
    found = staged.summary
    examples = BucketedExamples.read(staged.draft, settings, workspace)
    notes = _Pass.estimate(
        examples.notes if examples else staged.draft, embedding.recipe, "notes", settings, workspace
    )
    passes = [notes]
    exported = settings.export_notes * notes.note_count * embedding.note_width
    exported += (examples.count if examples else found["patients"]) * embedding.patient_width
    stored = notes.left.texts_left * len(statistics_of(embedding.recipe.views))
    facts = {}
    if passages:
        of_passages = _Pass.estimate(staged.draft, passages, "segments", settings, workspace)
        passes.append(of_passages)
        exported += of_passages.counts["segments"] * len(embedding.views) * passages.width
        stored += of_passages.counts_left["segments"] * len(passages.views)
        stored += of_passages.left.texts_left * len(statistics_of(passages.views))
        facts["passage_tokens_left"] = of_passages.counts_left["distinct"]
    disk = {
        "corpus": staged.draft.folder.size(),
        "store": stored * embedding.recipe.width * _FLOAT_BYTES,
        "export": exported * _FLOAT_BYTES,
    }

    seconds = None
    workers = notes.workers
    if notes.seconds is not None:
        bytes_left = sum(each.left.bytes_left for each in passes)
        checkpoint = embedding.recipe.checkpoint
        needs_ray = bytes_left and driver_as_worker(settings, checkpoint, bytes_left, notes.precision) is None
        writers = min(workers.expected, len(staged.draft.buckets))
        seconds = {
            "start": SECONDS_TO_START if needs_ray else _SECONDS_TO_LOAD * bool(bytes_left),
            "ingest": found["seconds"]["total"],
            "encode": sum(each.seconds or 0 for each in passes),
            "export": disk["export"] / _EXPORTED_BYTES_PER_SECOND / writers,
        }
    return {
        "dry_run": True,
        **staged.counts,
        "notes_reused": notes.left.notes_reused,
        "notes_left": notes.left.notes_left,
        "tokens": notes.counts["tokens"],
        "tokens_truncated": notes.counts["tokens_truncated"],
        "share_repeated": notes.share_repeated,
        "tokens_left": notes.counts_left["distinct"],
        **facts,
        "is_sampled": notes.is_sampled,
        "precision": notes.precision,
        "device": "gpu" if workers.device == "cuda" else "cpu",
        "workers": workers.expected,
        "disk_bytes": disk | {"total": sum(disk.values())},
        "estimated_seconds": seconds and seconds | {"total": sum(seconds.values())},
    }


@dataclass(frozen=True)
class _Pass:
    """What one pass of the model over a corpus would take."""

    workers: Workers
    precision: str
    left: Plan
    counts: Counter[str]  # of the whole corpus
    counts_left: Counter[str]
    share_repeated: float
    is_sampled: bool
    seconds: float | None  # None if this machine has no such device to time

    @property
    def note_count(self) -> int:
        return self.left.notes_left + self.left.notes_reused

    @classmethod
    def estimate(
        cls, corpus: Corpus, recipe: Recipe, kind: Kind, settings: EmbedSettings, workspace: Workspace
    ) -> Self:
        store = workspace.store(settings.store)
        workers = _likely_workers(settings, store, recipe.checkpoint)
        with using_threads(workers.cpus_each):
            precision = fastest_precision(settings, store, workers.device, corpus, recipe)
        whole, left = (
            Plan.make(corpus, vector_set, workspace.new_scratch(), settings.memory_gb)
            for vector_set in (None, store.vector_set(kind, recipe.describe(precision)))
        )
        if left.texts_left:
            check_precision(recipe.checkpoint, precision, workers, settings)

        def sample_of(plan: Plan) -> Sample:
            return Sample.take(
                corpus, plan, Segmenter(recipe), workers, workspace.new_scratch(), settings.cache_mb * 10**6
            )

        sample = sample_of(whole)
        sample_left = sample_of(left) if left.notes_reused else sample
        copies = corpus.text_bytes() / whole.bytes_left  # notes with the very same text were counted once
        counts = Counter({name: round(count * copies) for name, count in sample.counts.items()})
        share_repeated = 1 - sample.counts["distinct"] / (sample.counts["in_segments"] * copies)

        seconds = None
        if workers.device == "cpu" or torch.cuda.is_available():
            calibration = (
                calibration_for(corpus, left, recipe, settings.least_cosine) if precision == "int8" else None
            )
            seconds = _seconds_to_encode(sample_left, recipe, precision, calibration, workers, settings)
        is_sampled = whole.bytes_left > SAMPLE_BYTES
        return cls(workers, precision, left, counts, sample_left.counts, share_repeated, is_sampled, seconds)


def _likely_workers(settings: EmbedSettings, store: Store, checkpoint: Checkpoint) -> Workers:
    """Those of this machine. More `--workers` than it holds stand for a cluster of its like."""
    device = likely_device(settings)
    needs_gpus = settings.device == "auto" and choose_precision(settings, store, device) == "fp16"
    on_gpus = device == "cuda" or needs_gpus  # as on a cluster's head, which has none itself
    node = {
        "CPU": float(settings.cpus or cpus_of_machine()),
        "GPU": max(torch.cuda.device_count(), 1) * on_gpus,
    }
    holds = workers_a_card_holds(list_cards() if on_gpus else [], checkpoint, "fp16", settings.cache_mb)
    return encoding_workers(settings, Capacity([node], None if settings.workers else {}), holds)


def _seconds_to_encode(
    sample: Sample,
    recipe: Recipe,
    precision: str,
    calibration: Calibration | None,
    workers: Workers,
    settings: EmbedSettings,
) -> float:
    if not sample.segments:
        return 0
    with using_threads(workers.cpus_each):
        encoder = NoteEncoder(
            recipe, workers.device, precision, settings.token_budget, calibration=calibration
        )
        model = sample.seconds_in(encoder.encoder)
    in_turn = sample.seconds_to_read + model + sample.seconds_to_write
    return max(in_turn, model * workers.per_gpu) / workers.expected  # workers that share a GPU queue for it
