"""What a method reads of each example: its text, its pooled vector, or its snippets' CLS states."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from longnote.corpus.parts import Corpus
from longnote.database import open_database
from longnote.encoders.catalog import ENCODERS
from longnote.encoders.checkpoint import Checkpoint
from longnote.encoders.recipe import Recipe
from longnote.models.matrices import reduce_groups
from longnote.models.sentences import StoredSentences
from longnote.pipeline.encoding import EncodingJob
from longnote.pipeline.plan import StoredCorpus
from longnote.pipeline.settings import EncodingRunSettings
from longnote.pipeline.workspace import Workspace
from longnote.pooling import REDUCTIONS, note_statistics, side_by_side
from longnote.schema import NOTES
from longnote.storage import Location
from longnote.tasks.documents import snippet_recipe
from longnote.tasks.outcome.examples import Examples
from longnote.tasks.outcome.settings import MethodSettings


def recipe_of(method: str, checkpoint: Checkpoint, settings: MethodSettings) -> Recipe:
    if method == "xgboost":
        return Recipe.of(ENCODERS[settings.encoder], checkpoint, settings)
    return snippet_recipe(checkpoint, settings.snippet_tokens)


def snippet_documents(examples: Examples, settings: MethodSettings) -> Iterator[str]:
    """Cut to as many words as the snippets could hold tokens, so that a huge chart is not encoded for nothing."""
    most = settings.max_snippets * settings.snippet_tokens
    for text in examples.documents(settings.clean_text):
        yield " ".join(words[settings.kept(most)]) if len(words := text.split()) > most else text


@dataclass(frozen=True)
class Inputs:
    """It pickles without any text or vector."""

    method: str
    settings: MethodSettings
    stored: StoredCorpus | None = None

    @classmethod
    def encoded(
        cls,
        method: str,
        checkpoint: Checkpoint,
        settings: MethodSettings,
        examples: Examples,
        run: EncodingRunSettings,
        workspace: Workspace,
    ) -> Self:
        """Through the embedding job, so only what the store lacks is encoded."""
        is_pooled, recipe = method == "xgboost", recipe_of(method, checkpoint, settings)
        corpus = examples.notes if is_pooled else _documents(examples, settings, workspace, run.memory_gb)
        job = EncodingJob.prepare(corpus, recipe, run, workspace, "notes" if is_pooled else "segments")
        return cls(method, settings, job.run(corpus)[0])

    def load(self, examples: Examples, scratch: Location) -> Sequence[Any]:
        settings = self.settings
        if self.stored is None:
            return list(examples.documents(settings.clean_text))
        if self.method == "xgboost":
            names = note_statistics(ENCODERS[settings.encoder].readout, settings.pooling)
            notes = np.vstack([side_by_side(piece, names) for piece in self.stored.read_all(names)])
            pooled = [reduce_groups(notes, examples.members, name) for name in REDUCTIONS[settings.pooling]]
            return list(np.hstack(pooled))
        numbers = [
            int(name) for piece in self.stored.read_all(["segments"]) for name in piece["note_id"].to_pylist()
        ]
        folder = scratch.path if scratch.is_local else None
        states = StoredSentences(self.stored.read_all(["cls"], rows=128), ["cls"], None, folder)
        return [states.of(place)[settings.kept(settings.max_snippets)] for place in np.argsort(numbers)]


def _documents(
    examples: Examples, settings: MethodSettings, workspace: Workspace, memory_gb: float
) -> Corpus:
    """A corpus with one note an example, whose id is the example's number."""

    def batches() -> Iterator[pa.RecordBatch]:
        for number, text in enumerate(snippet_documents(examples, settings)):
            content = text.encode()
            described = {"text_hash": hashlib.sha256(content).hexdigest(), "text_bytes": len(content)}
            yield pa.RecordBatch.from_pylist(
                [{"note_id": str(number), "patient_id": str(number), "text": text, **described}], NOTES
            )

    with open_database(workspace.scratch, memory_gb) as database:
        database.from_arrow(pa.RecordBatchReader.from_batches(NOTES, batches())).create("documents")
        return Corpus.write(database, "documents", workspace.new_scratch())
