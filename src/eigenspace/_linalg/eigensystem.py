"""The eigenproblem of a positive semi-definite matrix. Only its lower triangle is read."""

import numpy as np

from .._base.types import Array
from .._kernels.pca.tridiagonal import count_below
from .lapack import all_eigenpairs, diagonal_jacobi, tridiagonal_values
from .problem import count_for_sum
from .reduction import ComplexReduction, Reduction
from .tridiagonal import leading_pairs, least_value

# Up to this order LAPACK finds every pair sooner than we find any, and wakes no threads for it.
_SMALL = 48


class Eigensystem:
    """A matrix that is reduced once, however much is asked of it.

    Rows whose diagonal entry is zero are set aside, so eigenvectors are exactly zero there.
    """

    def __init__(self, matrix: Array) -> None:
        self.matrix = self._matrix = matrix
        self._live = None
        if len(matrix) and min(matrix.diagonal().real.tolist()) <= 0:
            self._live = matrix.diagonal().real > 0
            self._matrix = matrix.compress(self._live, 0).compress(self._live, 1)
        self.size = len(self._matrix)
        self._values: Array | None = None  # all of them, in the unit of any reduction
        self._pairs = np.empty(0), self._matrix[:0]  # the most that have been asked for
        self._reduced: Reduction | None = None
        if 0 < self.size <= _SMALL:
            self._pairs = all_eigenpairs(self._matrix)

    def _reduction(self) -> Reduction:
        if self._reduced is None:
            kind = ComplexReduction if self._matrix.dtype.kind == "c" else Reduction
            self._reduced = kind(self._matrix)
        return self._reduced

    def values(self) -> Array:
        """All the eigenvalues, descending."""
        if len(self._pairs[0]) == self.size:
            return self._pairs[0]
        reduced = self._reduction()
        if self._values is None:
            self._values = tridiagonal_values(reduced.diagonal, reduced.off)
        return self._values * reduced.unit

    def least(self) -> float:
        """The smallest eigenvalue, without finding the others."""
        if len(self._pairs[0]) == self.size:
            return float(self._pairs[0][-1])
        reduced = self._reduction()
        return least_value(reduced.diagonal, reduced.off) * reduced.unit

    def count_above(self, value: float) -> int:
        """How many eigenvalues exceed it."""
        if len(self._pairs[0]) == self.size:
            return int(np.count_nonzero(self._pairs[0] > value))
        reduced = self._reduction()
        return self.size - count_below(reduced.diagonal, reduced.off, value / reduced.unit)

    def count_for(self, amount: float) -> int:
        """How many eigenvalues it takes to exceed that sum."""
        return count_for_sum(self.values(), amount)

    def leading(self, k: int) -> tuple[Array, Array]:
        """The `k` largest eigenvalues, descending, and their eigenvectors as rows."""
        k = min(k, self.size)
        if k > len(self._pairs[0]):
            reduced = self._reduction()
            values, vectors = leading_pairs(reduced.diagonal, reduced.off, k, self._values)
            self._pairs = values * reduced.unit, reduced.carry_back(vectors)
        values, vectors = self._pairs[0][:k], self._pairs[1][:k]
        if self._live is not None:
            vectors, found = np.zeros((k, len(self._live)), vectors.dtype), vectors
            vectors[:, self._live] = found
        return values, vectors

    def unconverged(self) -> float:
        """The error, beyond rounding, of the sum of the values that `leading` last gave."""
        return 0

    def jacobi(self) -> Array:
        """See `Eigenpairs`."""
        if len(self._pairs[0]) == self.size or self._values is not None:
            return diagonal_jacobi(self.values())
        reduced = self._reduction()
        jacobi = diagonal_jacobi(reduced.diagonal * reduced.unit)
        jacobi[1, :-1] = reduced.off * reduced.unit
        return jacobi
