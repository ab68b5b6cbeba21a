"""What a method reads of each example: its text, its pooled vector, or its snippets' CLS states."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from longnote.corpus.parts import Corpus
from longnote.encoders.catalog import ENCODERS
from longnote.encoders.checkpoint import Checkpoint
from longnote.encoders.pooling import REDUCTIONS, note_statistics, side_by_side
from longnote.encoders.recipe import Recipe
from longnote.io.database import Database
from longnote.io.storage import Location
from longnote.io.store import Kind
from longnote.schema import NOTES
from longnote.tasks.outcome.examples import Examples
from longnote.tasks.outcome.methods import method_named
from longnote.tasks.outcome.settings import MethodSettings
from longnote.training.documents import snippet_recipe
from longnote.training.matrices import reduce_groups
from longnote.training.sequences import StoredSegments


def recipe_of(method: str, checkpoint: Checkpoint, settings: MethodSettings) -> Recipe:
    """How a method cuts text for its language model: as its encoder does, or into snippets."""
    if method_named(method).reads == "vectors":
        return Recipe.of(ENCODERS[settings.encoder], checkpoint, settings)
    return snippet_recipe(checkpoint, settings.snippet_tokens)


def snippet_documents(examples: Examples, settings: MethodSettings) -> Iterator[str]:
    """Yield each example's notes as one text, for cutting into snippets.

    It keeps as many words as the snippets could hold tokens, so that a huge chart is not encoded for nothing.
    """
    most = settings.max_snippets * settings.snippet_tokens
    for text in examples.documents(settings.clean_text):
        yield " ".join(words[settings.kept(most)]) if len(words := text.split()) > most else text


class Vectors(Protocol):
    """The vectors of a corpus's notes, in its order: from the store, or encoded as they are read."""

    def read_all(self, columns: Sequence[str], rows: int = ...) -> Iterator[pa.Table]: ...


@dataclass(frozen=True)
class Inputs:
    """Loads what a method reads of each example. It pickles without any text or vector."""

    method: str
    settings: MethodSettings
    stored: Vectors | None = None

    def load(self, examples: Examples, scratch: Location) -> Sequence[Any]:
        """One input for each example: a text, a pooled vector, or a matrix of CLS states."""
        settings = self.settings
        if self.stored is None:
            return list(examples.documents(settings.clean_text))
        if method_named(self.method).reads == "vectors":
            names = note_statistics(ENCODERS[settings.encoder].readout, settings.pooling)
            notes = np.vstack([side_by_side(piece, names) for piece in self.stored.read_all(names)])
            pooled = [reduce_groups(notes, examples.members, name) for name in REDUCTIONS[settings.pooling]]
            return list(np.hstack(pooled))
        numbers: list[int] = []

        def pieces(vectors: Vectors) -> Iterator[pa.Table]:
            for piece in vectors.read_all(["cls"], rows=128):
                numbers.extend(map(int, piece["note_id"].to_pylist()))
                yield piece

        states = StoredSegments(pieces(self.stored), ["cls"], None, scratch)
        return [states.of(place)[settings.kept(settings.max_snippets)] for place in np.argsort(numbers)]


def corpus_to_encode(
    method: str, settings: MethodSettings, examples: Examples, database: Database, folder: Location
) -> tuple[Corpus, Kind]:
    """The texts whose vectors the method reads, and whether it needs those of whole notes or of their segments."""
    if method_named(method).reads == "vectors":
        return examples.notes, "notes"
    database.from_arrow(pa.RecordBatchReader.from_batches(NOTES, _documents(examples, settings))).create(
        "documents"
    )
    return Corpus.write(database, "documents", folder), "segments"


def _documents(examples: Examples, settings: MethodSettings) -> Iterator[pa.RecordBatch]:
    """One note for each example, whose id is the example's number."""
    for number, text in enumerate(snippet_documents(examples, settings)):
        content = text.encode()
        described = {"text_hash": hashlib.sha256(content).hexdigest(), "text_bytes": len(content)}
        yield pa.RecordBatch.from_pylist(
            [{"note_id": str(number), "patient_id": str(number), "text": text, **described}], NOTES
        )
