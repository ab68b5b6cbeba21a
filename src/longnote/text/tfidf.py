"""Count the terms of texts, and weigh them by TF-IDF. A term is a word, or a phrase of two with a space between."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from longnote.errors import InputError
from longnote.schema import Floats
from longnote.text.tokenisers import TOKENISER, tokeniser_named

_MOST_WORDS = 50_000


@dataclass(frozen=True)
class Tfidf:
    """Turns texts into unit vectors over the commonest words of the texts that it was fitted on."""

    vocabulary: list[str]
    idf: Floats
    tokeniser: str = TOKENISER

    @classmethod
    def fit(cls, texts: Iterable[str]) -> tuple[Self, sparse.csr_array]:
        """The model, and the vectors of these texts."""
        counter = term_counter(max_features=_MOST_WORDS)
        try:
            counts = counter.fit_transform(texts)
        except ValueError:
            raise InputError("The training notes hold no words.") from None
        idf = inverse_document_frequency(counts)
        return cls(counter.get_feature_names_out().tolist(), idf), weigh(counts, idf)

    def vectors(self, texts: Iterable[str]) -> sparse.csr_array:
        return weigh(self._counter.transform(texts), self.idf)

    @cached_property
    def _counter(self) -> CountVectorizer:
        return term_counter(self.tokeniser, vocabulary=self.vocabulary)


def tfidf_vectors(training_texts: Iterable[str], texts: Iterable[str]) -> sparse.csr_array:
    """Unit vectors of `texts`, with the vocabulary and its weights taken from `training_texts` alone."""
    return Tfidf.fit(training_texts)[0].vectors(texts)


def term_counter(tokeniser: str = TOKENISER, with_phrases: bool = False, **options: Any) -> CountVectorizer:
    """scikit-learn's counter, with its `options`, over our words."""
    split = tokeniser_named(tokeniser)

    def words_and_phrases(text: str) -> list[str]:
        words = split(text)
        return [*words, *map(" ".join, pairwise(words))]

    return CountVectorizer(analyzer=words_and_phrases if with_phrases else split, dtype=np.float32, **options)


def document_frequency(counts: sparse.csr_array) -> Floats:
    """For each column of a term-count matrix, the number of rows that have the term."""
    documents = np.zeros(counts.shape[1], np.float32)
    np.add.at(documents, counts.indices, np.float32(1))
    return documents


def inverse_document_frequency(counts: sparse.csr_array) -> Floats:
    """Smoothed as scikit-learn's is, so that a term of every text still counts."""
    return 1 + np.log((1 + counts.shape[0]) / (1 + document_frequency(counts)))


def weigh(counts: sparse.csr_array, idf: Floats) -> sparse.csr_array:
    """Unit TF-IDF vectors, given a positive weight for each column. A row without terms stays zero."""
    return weigh_entries(counts, idf[counts.indices])[0]


def weigh_entries(counts: sparse.csr_array, weights: Floats) -> tuple[sparse.csr_array, Floats]:
    """As `weigh`, given a weight for each stored count. It also returns the rows' lengths before scaling."""
    values = np.log(counts.data, dtype=weights.dtype)
    values += 1
    values *= weights
    lengths = np.sqrt(with_values(counts, values**2).sum(axis=1))
    values /= lengths.repeat(np.diff(counts.indptr))
    return with_values(counts, values), lengths


def with_values(counts: sparse.csr_array, values: Floats) -> sparse.csr_array:
    """A matrix that has these values where `counts` has its own."""
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)
