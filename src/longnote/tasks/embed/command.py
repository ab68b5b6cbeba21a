"""`longnote embed`: from a notes table to note and patient vectors."""

import logging
import time
from datetime import timedelta
from typing import cast

from rich.filesize import decimal

from longnote.corpus.staging import stage_corpus
from longnote.encoders.earlier import EarlierVectors
from longnote.encoders.embedding import Embedding, mention_own_recipe
from longnote.engine.on_demand import Runtime
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.io.workspace import dry_running, store_of, writing
from longnote.reports.terminal import text_pairs
from longnote.tasks.embed.examples import BucketedExamples
from longnote.tasks.embed.run import EmbedRun
from longnote.tasks.embed.settings import EmbedSettings

log = logging.getLogger(__name__)


def embed(settings: EmbedSettings) -> Summary:
    """Write note and patient vectors, encoding only what the store lacks."""
    started = time.perf_counter()
    out = Location.parse(settings.out)
    earlier = EarlierVectors.read(out)
    embedding = Embedding.of(settings, store_of(out, settings.store), earlier=earlier)
    settings = cast(EmbedSettings, embedding.settings)
    mention_own_recipe(settings.encoder, embedding.recipe)
    passages = embedding.passage_recipe(settings.passage_tokens) if settings.passages else None
    if settings.dry_run:
        from longnote.tasks.embed.estimate import estimate_embedding  # imports torch

        with dry_running(settings.out) as workspace:
            staged = stage_corpus(settings, workspace)
            return estimate_embedding(staged, embedding, passages, settings, workspace)

    with writing(settings.out, "embed") as workspace:
        if earlier:
            earlier.keep(out)  # a run that is killed while it publishes leaves no summary
        staged = stage_corpus(settings, workspace)
        examples = BucketedExamples.read(staged.draft, settings, workspace)
        output = workspace.output("embed")
        with Runtime(settings.cpus) as runtime:
            run = EmbedRun(settings, embedding, workspace, runtime, output.draft)
            job = run.prepare(examples.notes if examples else staged.draft, embedding.recipe, "notes")
            corpus = staged.publish()
            workspace.records.add("embed", vector_set=None if examples else str(job.vector_set.folder))
            facts = run.write_notes(job, corpus, examples)
            if passages:
                facts |= run.write_passages(passages, corpus)
            facts["seconds"]["ray_start"] = runtime.seconds_to_start
        facts["notes_unused"] = staged.summary["notes"] - facts["notes"] - facts["notes_crashing"]
        facts["notes_skipped"] = staged.summary["notes_skipped"] + facts["notes_crashing"]
        facts["seconds"]["ingest"] = staged.summary["seconds"]["total"]
        facts["seconds"]["total"] = time.perf_counter() - started
        summary = workspace.publish("embed", settings, staged.counts | facts)
    _report(summary, settings, str(output.folder))
    return summary


def _report(summary: Summary, settings: EmbedSettings, folder: str) -> None:
    if lost := summary["tokens_truncated"]:
        log.info(f"{lost:,} of {summary['tokens']:,} tokens were cut off; a sliding encoder keeps them all.")
    if without := summary.get("examples_without_notes"):
        log.info(f"{without:,} of {summary['examples']:,} examples have no notes to use, and a null vector.")
    *others, last = [f"{summary[level]:,} {level[:-1]} vectors" for level in settings.levels]
    written = f"{', '.join(others)} and {last}" if others else last
    log.info(f"Wrote {written} to {folder}.")


def describe(summary: Summary) -> str:
    """The result in words, for the terminal."""
    if not summary.get("dry_run"):
        return ""
    disk = {name: decimal(size) for name, size in summary["disk_bytes"].items()}
    about = "about " if summary["is_sampled"] else ""
    lines = {
        "Notes": f"{summary['notes']:,} of {summary['patients']:,} patients; {summary['notes_skipped']:,} skipped",
        "Tokens": f"{about}{summary['tokens']:,}; {summary['tokens_truncated']:,} would be cut off",
        "Repeated": f"{about}{summary['share_repeated']:.1%} of tokens, which are encoded once",
        "Work left": f"{summary['notes_left']:,} notes, {about}{summary['tokens_left']:,} tokens, "
        f"in {summary['precision']}; {summary['notes_reused']:,} notes are in the store",
    }
    if "passage_tokens_left" in summary:
        lines["Passages"] = f"{about}{summary['passage_tokens_left']:,} more tokens"
    lines["Disk needed"] = "{total}: corpus {corpus}, store {store}, export {export}".format(**disk)
    lines["Time needed"] = _time_needed(summary)
    return text_pairs(lines)


def _time_needed(summary: Summary) -> str:
    if (seconds := summary["estimated_seconds"]) is None:
        return "unknown: a dry run can time only a GPU of its own machine"
    times = {name: timedelta(seconds=round(value)) for name, value in seconds.items()}
    workers = f"{summary['workers']:,} {summary['device'].upper()} worker{'s' * (summary['workers'] > 1)}"
    return f"about {times['total']} with {workers} like this machine's, of which encoding {times['encode']}"
