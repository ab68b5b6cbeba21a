"""The lexical baseline's note vectors."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from longnote.training.matrices import Matrix

OPTIONS = {"sublinear_tf": True, "max_features": 50_000, "strip_accents": "unicode", "token_pattern": r"\w+"}


def tfidf_vectors(training_texts: Iterable[str], texts: Iterable[str]) -> Matrix:
    """Unit vectors of `texts`, with the vocabulary and its weights taken from `training_texts` alone."""
    return sparse.csr_array(TfidfVectorizer(dtype=np.float32, **OPTIONS).fit(training_texts).transform(texts))
