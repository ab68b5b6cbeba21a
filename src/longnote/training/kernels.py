"""Score with a fitted RBF machine."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from longnote.schema import Floats, Indices, Scores
from longnote.training.matrices import Matrix


@dataclass(frozen=True)
class KernelMachine:
    """The decision function of a fitted SVM with an RBF kernel."""

    support: Matrix
    weights: Scores
    intercept: float
    gamma: float

    def __call__(self, rows: Matrix) -> Scores:
        return rbf_kernel(rows, self.support, gamma=self.gamma) @ self.weights + self.intercept

    def side_by_side(self, left: Matrix, right: Matrix) -> Callable[[Indices, Indices], Scores]:
        """A function that scores a row of `left` concatenated with a row of `right`, given their numbers.

        The kernel of the two is the product of each one's own, so a row's is computed once for all its pairs.
        """
        width = left.shape[1]
        of_left, of_right = self._kernels(left, slice(width)), self._kernels(right, slice(width, None))
        return lambda i, j: np.einsum("ps,ps,s->p", of_left(i), of_right(j), self.weights) + self.intercept

    def _kernels(self, rows: Matrix, columns: slice) -> Callable[[Indices], Floats]:
        support, is_known = self.support[:, columns], np.zeros(rows.shape[0], bool)
        table = np.empty((rows.shape[0], len(self.weights)), np.float32)

        def kernels(numbers: Indices) -> Floats:
            if len(new := np.unique(numbers[~is_known[numbers]])):
                table[new], is_known[new] = rbf_kernel(rows[new], support, gamma=self.gamma), True
            return table[numbers]

        return kernels
