"""The few operations that differ between dense vectors and TF-IDF's sparse ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

# A NumPy array or a SciPy CSR array, one row a vector.
Matrix = Any


def beside(matrices: Sequence[Matrix]) -> Matrix:
    """Concatenate matrices column-wise, whether dense or sparse."""
    return sparse.hstack(matrices, format="csr") if sparse.issparse(matrices[0]) else np.hstack(matrices)


def deviations(features: Matrix) -> Any:
    """The standard deviation of each column."""
    return np.sqrt(mean_variance_axis(features, 0)[1]) if sparse.issparse(features) else features.std(axis=0)


def reduce_groups(vectors: Matrix, groups: Sequence[Any], reduction: str) -> Matrix:
    """The mean or the max of each group of rows."""
    if not sparse.issparse(vectors):
        return np.stack([getattr(vectors[rows], reduction)(axis=0) for rows in groups])
    reduced = [sparse.csr_array(getattr(vectors[rows], reduction)(axis=0).reshape(1, -1)) for rows in groups]
    return sparse.vstack(reduced, format="csr", dtype=np.float32)
