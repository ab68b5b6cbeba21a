"""Words and two-word phrases as sparse matrices, in memory that does not hold the texts."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from longnote.errors import InputError
from longnote.schema import Floats
from longnote.training.documents import pieces_of
from longnote.training.matrices import Matrix

_TERMS = {"ngram_range": (1, 2), "strip_accents": "unicode", "token_pattern": r"\w+", "dtype": np.float32}
_MOST_TERMS, _FEWEST_EXAMPLES = 100_000, 2
_SAMPLE_CHARACTERS, _MOST_OF_ONE = 15_000_000, 50_000


def learn_terms(shuffled_texts: Iterable[str]) -> list[str]:
    """The terms that occur in the most texts of a bounded sample: the words, and then the phrases."""
    sample, size = [], 0
    for text in shuffled_texts:
        sample.append(text[-_MOST_OF_ONE:])
        if (size := size + len(sample[-1])) > _SAMPLE_CHARACTERS:
            break
    counter = CountVectorizer(**_TERMS, binary=True, min_df=_FEWEST_EXAMPLES, max_features=_MOST_TERMS)
    try:
        return sorted(counter.fit(sample).get_feature_names_out(), key=lambda term: " " in term)
    except ValueError:
        raise InputError("The training examples have no word in common.") from None


def count_terms(texts: Iterable[str], terms: list[str]) -> dict[str, Matrix]:
    """The counts of the `words`, and of the `phrases` if there are any. Apart, each can have its own penalty."""
    counter, words = CountVectorizer(**_TERMS, vocabulary=terms), sum(" " not in term for term in terms)
    pieces = [(counts[:, :words], counts[:, words:]) for counts in map(counter.transform, pieces_of(texts))]
    halves = zip(("words", "phrases"), zip(*pieces, strict=True), strict=True)
    return {name: sparse.vstack(own, "csr") for name, own in halves if own[0].shape[1]}


def inverse_document_frequency(counts: Matrix) -> Floats:
    return 1 + np.log((1 + counts.shape[0]) / (1 + presence(counts).sum(axis=0)))


def weigh(counts: Matrix, idf: Floats) -> Matrix:
    """Turn the counts into unit TF-IDF vectors, in place."""
    np.log(counts.data, out=counts.data)
    counts.data += 1
    counts.data *= idf[counts.indices]
    return normalize(counts, copy=False)


def presence(terms: Matrix) -> Matrix:
    """1 wherever an example has a term."""
    return sparse.csr_array((np.ones_like(terms.data), terms.indices, terms.indptr), terms.shape)
