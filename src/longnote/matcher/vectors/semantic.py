"""Dense evidence: the encoder's vector beside the corpus's own topics, under a learned metric."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import randomized_svd

from longnote.schema import Floats, Indices, normalised
from longnote.sharding import row_batches
from longnote.text.tfidf import document_frequency, weigh

_MOST_STEMS = 16_384
_FEWEST_DOCUMENTS = 4
_NOTES_FOR_SOUND_TOPICS = 200
_WIDEST = 384
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Basis:
    """Projects a text's stems and encoder vector into one centred vector. Fitting uses no patient ids."""

    stems: Indices
    stem_weights: Floats
    topics: Floats  # (stems, topics): latent semantic analysis
    axes: Floats  # (encoder's width, axes): principal components
    centre: Floats

    @classmethod
    def fit(
        cls, counts: sparse.csr_array, vectors: Floats, topics: int, sound_from: int = _NOTES_FOR_SOUND_TOPICS
    ) -> Self:
        """Fit latent semantic analysis to texts' counts of stems, and principal components to their vectors.

        With fewer texts than `sound_from`, the encoder counts for more than the topics.
        """
        documents = document_frequency(counts)
        stems = np.flatnonzero(documents >= _FEWEST_DOCUMENTS)
        stems = np.sort(stems[np.argsort(-documents[stems], kind="stable")[:_MOST_STEMS]])
        weights = np.log((len(vectors) + 1) / (documents[stems] + 0.5))
        terms = weigh(counts[:, stems], weights)
        vectors = normalised(vectors)
        # Fewer for a small corpus, whose every note would otherwise get a topic of its own.
        count = min(topics, len(vectors) // 4, len(stems))
        by_topic = fit_topics(terms, count)
        centred = vectors - vectors.mean(axis=0)
        by_axis = np.linalg.eigh(centred.T @ centred)[1][:, -_WIDEST:]
        by_topic = by_topic / _spread(terms @ by_topic)
        by_axis = by_axis / _spread(vectors @ by_axis)
        by_topic *= min(len(vectors) / sound_from, 1)
        centre = np.hstack([terms @ by_topic, vectors @ by_axis]).mean(axis=0)
        return cls(stems, weights, np.ascontiguousarray(by_topic), np.ascontiguousarray(by_axis), centre)

    def __call__(self, counts: sparse.csr_array, vectors: Floats) -> Floats:
        placed = np.empty((len(vectors), len(self.centre)), np.float32)
        for rows in row_batches(len(vectors), _ROWS_AT_ONCE):
            terms = weigh(counts[rows][:, self.stems], self.stem_weights)
            placed[rows] = (
                np.hstack([terms @ self.topics, normalised(vectors[rows]) @ self.axes]) - self.centre
            )
        return placed


def fit_topics(terms: sparse.csr_array, count: int, iterations: int = 2, seed: int = 0) -> Floats:
    """Latent semantic analysis: the main directions of the rows of `terms`, as (terms, count)."""
    if not count:
        return terms[:0].T.toarray()
    return randomized_svd(terms, count, n_iter=iterations, random_state=seed)[2].T


def learn_metric(vectors: Floats, owner: Indices, shrinkage: float, emphasis: float) -> Floats:
    """A projection that shrinks what varies within a chart, and stretches what tells charts apart.

    This is linear discriminant analysis. The most telling direction comes first.
    """
    _, chart, sizes = np.unique(owner, return_inverse=True, return_counts=True)
    sums = sparse.csr_array((np.ones(len(chart), np.float32), (chart, np.arange(len(chart))))) @ vectors
    residuals = vectors - (sums / sizes[:, None].astype(np.float32))[chart]
    identity = np.eye(vectors.shape[1])
    within = residuals.T @ residuals / max(len(vectors) - len(sizes), 1)
    within = (1 - shrinkage) * within + (shrinkage * np.trace(within) / len(identity) + 1e-9) * identity
    ratios, directions = linalg.eigh(vectors.T @ vectors / len(vectors), within)
    return (directions * np.maximum(ratios, 1e-6) ** emphasis)[:, ::-1].astype(np.float32, order="C")


def _spread(vectors: Floats) -> float:
    return float(np.sqrt(vectors.var(axis=0).sum())) + 1e-6
