"""The passes of `embed`. Each encodes what the store lacks, and then exports vectors bucket by bucket."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from longnote.corpus.parts import Corpus
from longnote.encoders.embedding import Embedding
from longnote.encoders.recipe import Recipe
from longnote.engine.encoding.job import EncodingJob
from longnote.engine.on_demand import Runtime
from longnote.io.outputs import Summary
from longnote.io.storage import Location
from longnote.io.store import Kind
from longnote.io.workspace import Workspace
from longnote.tasks.embed.examples import BucketedExamples, ExampleExport
from longnote.tasks.embed.notes import NoteExport
from longnote.tasks.embed.passages import PassageExport
from longnote.tasks.embed.settings import EmbedSettings


@dataclass(frozen=True)
class EmbedRun:
    settings: EmbedSettings
    embedding: Embedding
    workspace: Workspace
    runtime: Runtime
    draft: Location

    def prepare(self, corpus: Corpus, recipe: Recipe, kind: Kind) -> EncodingJob:
        return EncodingJob.prepare(
            corpus, recipe, self.settings, self.workspace, kind, try_bf16=True, runtime=self.runtime
        )

    def write_notes(self, job: EncodingJob, corpus: Corpus, examples: BucketedExamples | None) -> Summary:
        """Write the vectors of the notes, and those of the examples or else of the patients."""
        settings = self.settings
        statistics = self.embedding.statistics
        notes = examples.notes if examples else corpus
        stored, facts = job.run(notes, self.draft / "skipped.parquet", settings.skip_crashing_notes)

        started = time.perf_counter()
        of_notes = NoteExport(
            stored,
            statistics,
            settings.pooling,
            self.draft,
            settings.export_notes,
            with_patients=not examples,
        )
        facts |= self._export(of_notes, stored.buckets)
        if examples:
            of_examples = ExampleExport(
                examples, stored, statistics, settings.pooling, self.draft / "examples"
            )
            facts |= self._export(of_examples, notes.buckets)
        facts["seconds"]["export"] = time.perf_counter() - started
        return facts | {
            "notes": facts["notes_encoded"] + facts["notes_reused"],
            "note_width": self.embedding.note_width,
            "example_width" if examples else "patient_width": self.embedding.patient_width,
        }

    def write_passages(self, recipe: Recipe, corpus: Corpus) -> Summary:
        """Write the vectors of every note's passages."""
        job = self.prepare(corpus, recipe, "segments")
        skipped = self.draft / "skipped_passages.parquet"
        stored, encoding = job.run(corpus, skipped, self.settings.skip_crashing_notes)
        views = self.embedding.views
        export = PassageExport(corpus, stored, recipe, views, self.draft / "passages")
        counts = self._export(export, stored.buckets)
        return counts | {"passage_width": len(views) * recipe.width, "passage_encoding": encoding}

    def _export(self, export: NoteExport | ExampleExport | PassageExport, buckets: Sequence[int]) -> Summary:
        counts: Counter[str] = Counter()
        for of_bucket in self.runtime.map(type(export).write_bucket, export, buckets):
            counts.update(of_bucket)  # not +, which drops a count of zero
        return dict(counts)
