"""What embedding would take, found without Ray from a sample of the work."""

import torch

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
from longnote.io.store import Store
from longnote.io.workspace import Workspace
from longnote.schema import statistics_of
from longnote.tasks.embed.sampling import SAMPLE_BYTES, Sample
from longnote.tasks.embed.settings import EmbedSettings

_FLOAT_BYTES = 4

# As measured on one machine. They matter only to a run of a few minutes.
_SECONDS_TO_LOAD = 6  # torch and the model, in the driver
_EXPORTED_BYTES_PER_SECOND = 60e6  # for each worker


@quiet_transformers()
def estimate_embedding(
    staged: StagedCorpus, embedding: Embedding, settings: EmbedSettings, workspace: Workspace
) -> Summary:
    """The summary of a dry run: the tokens, the work left, and the disk and time that it needs."""
    corpus, found, recipe = staged.draft, staged.summary, embedding.recipe
    store = workspace.store(settings.store)
    workers = _likely_workers(settings, store, recipe.checkpoint)
    with using_threads(workers.cpus_each):
        precision = fastest_precision(settings, store, workers.device, corpus, recipe)
    whole, left = (
        Plan.make(corpus, vector_set, workspace.new_scratch(), settings.memory_gb)
        for vector_set in (None, store.vector_set("notes", recipe.describe(precision)))
    )
    if left.texts_left:
        check_precision(recipe.checkpoint, precision, workers, settings)

    def sample_of(plan: Plan) -> Sample:
        return Sample.take(
            corpus, plan, Segmenter(recipe), workers, workspace.new_scratch(), settings.cache_mb * 10**6
        )

    sample = sample_of(whole)
    sample_left = sample_of(left) if left.notes_reused else sample
    counts, disk = sample.counts, _disk_bytes(staged, left, embedding, settings)
    copies = found["text_bytes"] / whole.bytes_left  # notes with the very same text were counted once

    seconds = None
    if workers.device == "cpu" or torch.cuda.is_available():
        calibration = (
            calibration_for(corpus, left, recipe, settings, store, keep=False)
            if precision == "int8"
            else None
        )
        needs_ray = left.texts_left and driver_as_worker(settings, recipe.checkpoint, left.bytes_left) is None
        seconds = {
            "start": SECONDS_TO_START if needs_ray else _SECONDS_TO_LOAD * bool(left.texts_left),
            "ingest": found["seconds"]["total"],
            "encode": _seconds_to_encode(sample_left, recipe, precision, calibration, workers, settings),
            "export": disk["export"] / _EXPORTED_BYTES_PER_SECOND / min(workers.expected, len(whole.buckets)),
        }
    return {
        "dry_run": True,
        **staged.counts,
        "notes_reused": left.notes_reused,
        "notes_left": left.notes_left,
        "tokens": round(counts["tokens"] * copies),
        "tokens_truncated": round(counts["tokens_truncated"] * copies),
        "share_repeated": 1 - counts["distinct"] / (counts["in_segments"] * copies),
        "tokens_left": sample_left.counts["distinct"],
        "is_sampled": whole.bytes_left > SAMPLE_BYTES,
        "precision": precision,
        "device": "gpu" if workers.device == "cuda" else "cpu",
        "workers": workers.expected,
        "disk_bytes": disk | {"total": sum(disk.values())},
        "estimated_seconds": seconds and seconds | {"total": sum(seconds.values())},
    }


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


def _disk_bytes(
    staged: StagedCorpus, left: Plan, embedding: Embedding, settings: EmbedSettings
) -> dict[str, int]:
    found, recipe = staged.summary, embedding.recipe
    exported = (
        settings.export_notes * found["notes"] * embedding.note_width
        + found["patients"] * embedding.patient_width
    )
    return {
        "corpus": staged.draft.folder.size(),
        "store": left.texts_left * len(statistics_of(recipe.views)) * recipe.width * _FLOAT_BYTES,
        "export": exported * _FLOAT_BYTES,
    }
