"""`longnote embed`: from a notes table to note and patient vectors."""

import logging
import time
from typing import Any

from longnote.encoders.catalog import ENCODERS
from longnote.encoders.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.outputs import Summary
from longnote.pipeline.encoding import EncodingJob
from longnote.pipeline.estimate import estimate_embedding
from longnote.pipeline.export import Export
from longnote.pipeline.ingest import stage_corpus
from longnote.pipeline.runtime import ray_runtime
from longnote.pipeline.settings import EmbedSettings
from longnote.pipeline.workspace import rehearsing, writing
from longnote.pooling import vector_widths
from longnote.settings import PathLike

log = logging.getLogger(__name__)


def embed(notes: PathLike | None = None, *, config: PathLike | None = None, **options: Any) -> Summary:
    """Write note and patient vectors, encoding only what the store lacks. Takes the settings of `EmbedSettings`."""
    started = time.perf_counter()
    settings = EmbedSettings.load(config, notes=notes, **options)
    encoder = ENCODERS[settings.encoder]
    checkpoint = Checkpoint.resolve(settings.model_for(settings.encoder, encoder.default_model))
    recipe = Recipe.of(encoder, checkpoint, settings)
    if settings.dry_run:
        with rehearsing(settings.out) as workspace:
            return estimate_embedding(stage_corpus(settings, workspace), recipe, settings, workspace)

    with writing(settings.out, "embed") as workspace:
        staged = stage_corpus(settings, workspace)
        output = workspace.output("embed")
        ray_started = time.perf_counter()
        with ray_runtime(settings.cpus):
            seconds = {"ray_start": time.perf_counter() - ray_started}
            job = EncodingJob.prepare(staged.draft, recipe, settings, workspace, try_bf16=True)
            published, corpus = staged.publish(), staged.summary
            workspace.records.add("embed", shelf=str(job.shelf.folder))
            stored, encoding = job.run(published, output.draft / "skipped.parquet")
            export_started = time.perf_counter()
            counts = Export(
                stored, encoder.readout, settings.pooling, output.draft, settings.export_notes
            ).run()
            seconds |= {"ingest": corpus["seconds"]["total"], "export": time.perf_counter() - export_started}
        summary = output.publish(
            {
                "notes_read": corpus["notes_read"],
                "notes_skipped": corpus["notes_skipped"] + encoding["notes_crashing"],
                "notes": corpus["notes"] - encoding["notes_crashing"],
                "notes_in_error": corpus["notes_in_error"],
                "patients": counts["patients"],
                **encoding,
                **counts,
                **vector_widths(encoder.readout, settings.pooling, checkpoint.width),
                "corpus_digest": staged.corpus_digest,
                "settings": settings.model_dump(mode="json"),
                "seconds": {**seconds, **encoding["seconds"], "total": time.perf_counter() - started},
            }
        )
    _report(summary, str(output.folder))
    return summary


def _report(summary: Summary, folder: str) -> None:
    if lost := summary["tokens_truncated"]:
        log.info(f"{lost:,} of {summary['tokens']:,} tokens were cut off; a sliding encoder keeps them all.")
    notes = f"{summary['notes']:,} note vectors and " if summary["settings"]["export_notes"] else ""
    log.info(f"Wrote {notes}{summary['patients']:,} patient vectors to {folder}.")
