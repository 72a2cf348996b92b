"""Hermitian eigenproblems on SciPy's LAPACK. Only lower triangles are read."""

from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, eigh_tridiagonal, lapack, svd

from ..._base.types import Array
from ._problem import listed

# Finding every eigenvector by divide and conquer is quicker than picking some out when the
# matrix is this small, or when more than this share of them is wanted.
_SMALL, _MOST_PICKED = 64, 0.3
# Work space, in columns, that lets LAPACK use its blocked code.
_BLOCK = 64


def routine(matrix: Array, real: str, hermitian: str) -> Any:
    """The double-precision LAPACK routine for the matrix's type."""
    return getattr(lapack, "z" + hermitian if matrix.dtype.kind == "c" else "d" + real)


def eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """All the eigenvalues, descending, and the eigenvectors as rows."""
    values, vectors, info = routine(matrix, "syevd", "heevd")(matrix, lower=1)
    if info:
        raise LinAlgError(f"LAPACK could not solve the eigenproblem (info={info}).")
    return values[::-1], vectors.T[::-1]


class Eigensystem:
    """A positive semi-definite matrix, reduced once however much is asked of it.

    Rows whose diagonal entry is zero are set aside, so eigenvectors are exactly zero there.
    """

    def __init__(self, matrix: Array) -> None:
        self._live = matrix.diagonal().real > 0
        self.size = int(np.count_nonzero(self._live))
        self._matrix = matrix if self.size == len(matrix) else matrix[self._live][:, self._live]
        self._all: tuple[Array, Array] | None = None
        # Not a cached_property, whose lock in Python 3.11 would make all threads take turns.
        self._reduction: tuple[Array, Array, Array, Array] | None = None

    @property
    def _reduced(self) -> tuple[Array, Array, Array, Array]:
        """Reflectors, diagonal, off-diagonal and the reflectors' factors."""
        if self._reduction is None:
            reduce = routine(self._matrix, "sytrd", "hetrd")
            self._reduction = reduce(self._matrix, lower=1, lwork=_BLOCK * self.size)[:4]
        return self._reduction

    def values(self) -> Array:
        """All the eigenvalues, descending."""
        if self.size <= _SMALL:
            return self.leading(self.size)[0]
        diagonal, off = self._reduced[1:3]
        return eigh_tridiagonal(diagonal, off, eigvals_only=True, lapack_driver="sterf")[::-1]

    def outline(self) -> Array:
        """See `Spectrum`. Call `leading` first."""
        if self._all is not None:
            return listed(self._all[0])
        outline = listed(self._reduced[1])
        outline[1, :-1] = self._reduced[2]
        return outline

    def leading(self, k: int) -> tuple[Array, Array]:
        """The `k` largest eigenvalues, descending, and their eigenvectors as rows."""
        pairs = None
        if self._all is None and self.size > _SMALL and 0 < k <= _MOST_PICKED * self.size:
            pairs = self._pick(k)
        if pairs is None:
            if self._all is None:
                empty = np.empty(0), self._matrix
                self._all = eigenpairs(self._matrix) if self.size else empty
            pairs = self._all[0][:k], self._all[1][:k]
        if self.size == len(self._live):
            return pairs
        vectors = np.zeros((len(pairs[1]), len(self._live)), self._matrix.dtype)
        vectors[:, self._live] = pairs[1]
        return pairs[0], vectors

    def _pick(self, k: int) -> tuple[Array, Array] | None:
        """None if LAPACK fails, or finds too few, as it can when eigenvalues repeat."""
        reflectors, diagonal, off, factors = self._reduced
        size, unit = self.size, diagonal.max()
        found, values, vectors, info = lapack.dstemr(
            diagonal / unit, np.append(off / unit, 0), 2, 0, 0, size - k + 1, size
        )
        if info or found != k:
            return None
        result = np.array(vectors[:, :k], reflectors.dtype, order="F")
        # The reflectors are those of a QR factorisation that starts one row down.
        result[1:] = routine(reflectors, "ormqr", "unmqr")(
            "L", "N", reflectors[1:, :-1], factors, result[1:], _BLOCK * (k + _BLOCK + 1)
        )[0]
        return values[:k][::-1] * unit, result.T[::-1]


def graded_eigenpairs(matrix: Array, sizes: Array, epsilon: float) -> tuple[Array, Array]:
    """The eigenpairs of a positive semi-definite matrix, less those that are only rounding.

    Entry (i, j) is taken to be in error by `epsilon * sqrt(sizes[i] * sizes[j])`. A pivoted
    Cholesky factor of the matrix scaled by those sizes keeps that accuracy, and its singular values
    are square roots, so small eigenvalues survive that an eigensolver would lose beside large ones.
    """
    roots = np.sqrt(np.where(sizes > 0, sizes, 1))
    scaled = matrix / roots / roots[:, None]
    noise = epsilon * (8 + len(matrix) ** 0.5)
    if not len(matrix) or scaled.diagonal().real.max() <= noise:
        return np.empty(0), matrix[:0]
    triangle, pivots, rank, _ = routine(matrix, "pstrf", "pstrf")(scaled, tol=noise, lower=1)
    factor = np.empty((len(matrix), rank), matrix.dtype)
    factor[pivots - 1] = np.tril(triangle[:, :rank])
    vectors, singular, _ = svd(factor * roots[:, None], full_matrices=False, check_finite=False)
    return singular**2, vectors.T
