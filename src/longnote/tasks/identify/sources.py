"""Where a trial gets its vectors. Each source pickles small, and none needs torch."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from longnote.encoders.pooling import side_by_side
from longnote.engine.encoding.plan import StoredCorpus
from longnote.errors import InputError
from longnote.io.storage import Location
from longnote.schema import vector_matrix
from longnote.tasks.identify.features import PairVectors
from longnote.tasks.identify.pairs import TRAINING, Pairs
from longnote.text.tfidf import tfidf_vectors


class Source(Protocol):
    """Gives one system's vectors for a seed's pairs."""

    def vectors(self, pairs: Pairs) -> PairVectors: ...


@dataclass(frozen=True)
class FromStore:
    """Pair vectors pooled from the note vectors in the store."""

    stored: StoredCorpus
    statistics: list[str]
    pooling: str

    def vectors(self, pairs: Pairs) -> PairVectors:
        notes = np.vstack(
            [side_by_side(piece, self.statistics) for piece in self.stored.read_all(self.statistics)]
        )
        return PairVectors.pooled(notes, pairs, self.pooling)


@dataclass(frozen=True)
class FromTfidf:
    """Pair vectors pooled from TF-IDF, which is fitted on the seed's training patients."""

    pooling: str

    def vectors(self, pairs: Pairs) -> PairVectors:
        notes = tfidf_vectors(pairs.cohort.texts(pairs.patients(*TRAINING)), pairs.cohort.texts())
        return PairVectors.pooled(notes, pairs, self.pooling)


@dataclass(frozen=True)
class FromTraining:
    """Pair vectors that a trained HAN or HTN wrote, or the reason why its training failed."""

    files: dict[int, Location]  # by seed
    failure: str | None = None

    def vectors(self, pairs: Pairs) -> PairVectors:
        if not self.files[pairs.seed].exists():
            raise InputError(f"Its encoder could not be trained. {self.failure}")
        table = self.files[pairs.seed].read_table()
        histories, targets = vector_matrix(table["history"]), vector_matrix(table["target"])
        return PairVectors(histories, targets, targets.shape[1], fit_on=("train_classifier",))
