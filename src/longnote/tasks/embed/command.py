"""`longnote embed`: from a notes table to note and patient vectors."""

import logging
import time
from datetime import timedelta
from typing import cast

from rich.filesize import decimal

from longnote.corpus.staging import stage_corpus
from longnote.encoders.embedding import Embedding, mention_own_recipe
from longnote.engine.encoding.job import EncodingJob
from longnote.engine.on_demand import Runtime
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.io.workspace import dry_running, store_of, writing
from longnote.reports.terminal import text_pairs
from longnote.tasks.embed.export import Export
from longnote.tasks.embed.settings import EmbedSettings

log = logging.getLogger(__name__)


def embed(settings: EmbedSettings) -> Summary:
    """Write note and patient vectors, encoding only what the store lacks."""
    started = time.perf_counter()
    embedding = Embedding.of(settings, store_of(Location.parse(settings.out), settings.store))
    settings = cast(EmbedSettings, embedding.settings)
    mention_own_recipe(settings.encoder, embedding.recipe)
    if settings.dry_run:
        from longnote.tasks.embed.estimate import estimate_embedding  # imports torch

        with dry_running(settings.out) as workspace:
            return estimate_embedding(stage_corpus(settings, workspace), embedding, settings, workspace)

    with writing(settings.out, "embed") as workspace:
        staged, output = stage_corpus(settings, workspace), workspace.output("embed")
        with Runtime(settings.cpus) as runtime:
            job = EncodingJob.prepare(
                staged.draft, embedding.recipe, settings, workspace, try_bf16=True, runtime=runtime
            )
            published, corpus = staged.publish(), staged.summary
            workspace.records.add("embed", vector_set=str(job.vector_set.folder))
            skipped = output.draft / "skipped.parquet"
            stored, encoding = job.run(published, skipped, settings.skip_crashing_notes)
            export_started = time.perf_counter()
            export = Export(
                stored, embedding.statistics, settings.pooling, output.draft, settings.export_notes
            )
            counts = export.run(runtime.map)
            seconds = {"ray_start": runtime.seconds_to_start, "ingest": corpus["seconds"]["total"]}
            seconds["export"] = time.perf_counter() - export_started
        facts = {
            "notes_skipped": corpus["notes_skipped"] + encoding["notes_crashing"],
            "notes": corpus["notes"] - encoding["notes_crashing"],
            "patients": counts["patients"],
            **encoding,
            **counts,
            "note_width": embedding.note_width,
            "patient_width": embedding.patient_width,
            "seconds": {**seconds, **encoding["seconds"], "total": time.perf_counter() - started},
        }
        summary = workspace.publish("embed", settings, staged.counts | facts)
    _report(summary, str(output.folder))
    return summary


def _report(summary: Summary, folder: str) -> None:
    if lost := summary["tokens_truncated"]:
        log.info(f"{lost:,} of {summary['tokens']:,} tokens were cut off; a sliding encoder keeps them all.")
    notes = f"{summary['notes']:,} note vectors and " if summary["settings"]["export_notes"] else ""
    log.info(f"Wrote {notes}{summary['patients']:,} patient vectors to {folder}.")


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    if not summary.get("dry_run"):
        return ""
    disk = {name: decimal(size) for name, size in summary["disk_bytes"].items()}
    about = "about " if summary["is_sampled"] else ""
    return text_pairs(
        {
            "Notes": f"{summary['notes']:,} of {summary['patients']:,} patients; {summary['notes_skipped']:,} skipped",
            "Tokens": f"{about}{summary['tokens']:,}; {summary['tokens_truncated']:,} would be cut off",
            "Repeated": f"{about}{summary['share_repeated']:.1%} of tokens, which are encoded once",
            "Work left": f"{summary['notes_left']:,} notes, {about}{summary['tokens_left']:,} tokens, "
            f"in {summary['precision']}; {summary['notes_reused']:,} notes are in the store",
            "Disk needed": "{total}: corpus {corpus}, store {store}, export {export}".format(**disk),
            "Time needed": _time_needed(summary),
        }
    )


def _time_needed(summary: Summary) -> str:
    if (seconds := summary["estimated_seconds"]) is None:
        return "unknown: a dry run can time only a GPU of its own machine"
    times = {name: timedelta(seconds=round(value)) for name, value in seconds.items()}
    workers = f"{summary['workers']:,} {summary['device'].upper()} worker{'s' * (summary['workers'] > 1)}"
    return f"about {times['total']} with {workers} like this machine's, of which encoding {times['encode']}"
