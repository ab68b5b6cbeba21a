"""What a method reads of each example: its text, its pooled vector, its snippets' CLS states, its covariates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
from torch.utils.data import StackDataset

from longnote.corpus.parts import Corpus
from longnote.encoders.catalog import ENCODERS
from longnote.encoders.models.checkpoint import Checkpoint
from longnote.encoders.pooling import note_statistics, pool, side_by_side
from longnote.encoders.recipe import Recipe
from longnote.io.database import Database
from longnote.io.storage import Location
from longnote.io.store import Kind
from longnote.schema import Floats
from longnote.tasks.outcome.examples.selection import Examples, write_texts
from longnote.tasks.outcome.method_settings import MethodSettings
from longnote.tasks.outcome.methods import method_named
from longnote.training.documents import snippet_recipe
from longnote.training.sequences import StoredSegments


def recipe_of(method: str, checkpoint: Checkpoint, settings: MethodSettings) -> Recipe:
    """How a method cuts text for its language model: as its encoder does, or into snippets."""
    if "vectors" in method_named(method).reads:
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

    def load(self, examples: Examples, covariates: pd.DataFrame, scratch: Location) -> Sequence[Any]:
        """One input for each example: a text, a pooled vector, a matrix of CLS states, or a dictionary of several."""
        readers: dict[str, Callable[[], Any]] = {
            "text": lambda: examples.documents(self.settings.clean_text),
            "vectors": lambda: self._pooled(examples),
            "snippets": lambda: self._snippets(scratch),
        }
        reads = method_named(self.method).reads
        loaded = {source: readers[source]() for source in reads if source in readers}
        return covariate_inputs(covariates, **loaded) if "covariates" in reads else loaded[reads[0]]

    def _pooled(self, examples: Examples) -> list[Floats]:
        assert self.stored is not None
        pooling = self.settings.pooling
        names = note_statistics(ENCODERS[self.settings.encoder].readout, pooling)
        pooled = {
            example: pool(own, pooling)
            for example, own in examples.gather(
                side_by_side(piece, names) for piece in self.stored.read_all(names)
            )
        }
        return [pooled[example] for example in range(len(pooled))]

    def _snippets(self, scratch: Location) -> list[Floats]:
        assert self.stored is not None
        settings = self.settings
        numbers: list[int] = []

        def pieces(vectors: Vectors) -> Iterator[pa.Table]:
            for piece in vectors.read_all(["cls"], rows=128):
                numbers.extend(map(int, piece["note_id"].to_pylist()))
                yield piece

        states = StoredSegments(pieces(self.stored), ["cls"], None, scratch)
        return [states.of(place)[settings.kept(settings.max_snippets)] for place in np.argsort(numbers)]


def covariate_inputs(covariates: pd.DataFrame, **others: Any) -> Any:
    """For each example, a dictionary of its covariates and of the other inputs, which are read when it is."""
    rows: Any = covariates.to_dict("records") or [{}] * len(covariates)
    return StackDataset(covariates=rows, **others)


def corpus_to_encode(
    method: str, settings: MethodSettings, examples: Examples, database: Database, folder: Location
) -> tuple[Corpus, Kind]:
    """The texts whose vectors the method reads, and whether it needs those of whole notes or of their segments."""
    if "vectors" in method_named(method).reads:
        return examples.notes, "notes"
    numbered = enumerate(snippet_documents(examples, settings))
    return write_texts(
        database, ((str(number), str(number), text) for number, text in numbered), folder
    ), "segments"
