"""Hermitian eigenproblems on SciPy's LAPACK. Only lower triangles are read."""

from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, lapack, svd

from ..._base.types import Array
from ..._kernels.tridiagonal import Reduction
from ..._ops.operand import Operand
from ..._ops.product import times

# Finding every eigenvector by divide and conquer is quicker than picking some out when the
# matrix is this small, or when more than a few, and than this share of them, are wanted.
_SMALL, _FEW, _MOST_PICKED = 32, 64, 0.25
# Up to this size our own reduction is the quicker; _kernels/tridiagonal.pyx says why it exists.
_OWN_REDUCTION = 900
# Picked eigenvectors are rejected if a relative residual, or an overlap, is larger than this.
_MOST_ERROR = 1e-12
# A matrix is scaled by the reciprocal of its unit, which must not overflow.
_LEAST_UNIT = 1e-300
# Work space, in columns, that lets LAPACK use its blocked code.
_BLOCK = 64


def routine(matrix: Array, real: str, hermitian: str) -> Any:
    """The double-precision LAPACK routine for the matrix's type."""
    return getattr(lapack, "z" + hermitian if matrix.dtype.kind == "c" else "d" + real)


def _check(info: int) -> None:
    if info:
        raise LinAlgError(f"LAPACK could not solve the eigenproblem (info={info}).")


def eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """All the eigenvalues, descending, and the eigenvectors as rows."""
    values, vectors, info = routine(matrix, "syevd", "heevd")(matrix, lower=1)
    _check(info)
    return values[::-1], vectors.T[::-1]


class _Tridiagonal:
    """A Hermitian matrix as `unit` times a real tridiagonal one, and all its eigenvalues."""

    def __init__(self, matrix: Array) -> None:
        size = len(matrix)
        self.unit = max(float(matrix.diagonal().real.max()), _LEAST_UNIT)
        self._own = None
        if size <= _OWN_REDUCTION and matrix.dtype.kind == "f":
            self.diagonal, self.off = np.empty(size), np.empty(size - 1)
            self._own = Reduction(matrix, self.unit, self.diagonal, self.off)
        else:
            self._reflectors, self.diagonal, self.off, self._factors, _ = routine(
                matrix, "sytrd", "hetrd"
            )(np.divide(matrix, self.unit, order="F"), lower=1, lwork=_BLOCK * size, overwrite_a=1)
        self._ascending, info = lapack.dsterf(self.diagonal, self.off)
        _check(info)
        self.values: Array = self._ascending[::-1] * self.unit

    def vectors(self, k: int) -> Array | None:
        """The leading `k`, by inverse iteration; None if that fails, as it can on repeated ones."""
        size = len(self.diagonal)
        one_block = np.ones(size, np.int32), np.full(size, size, np.int32)
        columns, info = lapack.dstein(self.diagonal, self.off, self._ascending[-k:], *one_block)
        rows: Array = np.ascontiguousarray(columns.T[::-1])
        if info or not self._are_eigenvectors(rows):
            return None
        if self._own is not None:
            self._own.carry_back(rows)
            return rows
        # The reflectors are those of a QR factorisation that starts one row down.
        rows = rows.astype(self._reflectors.dtype)
        rows.T[1:] = routine(rows, "ormqr", "unmqr")(
            "L",
            "N",
            self._reflectors[1:, :-1],
            self._factors,
            rows.T[1:],
            _BLOCK * (k + _BLOCK + 1),
        )[0]
        return rows

    def _are_eigenvectors(self, rows: Array) -> bool:
        residuals = rows * (self.diagonal - self._ascending[::-1][: len(rows), None])
        residuals[:, 1:] += rows[:, :-1] * self.off
        residuals[:, :-1] += rows[:, 1:] * self.off
        skew = times(Operand(rows), rows, 1) - np.eye(len(rows))
        worst = max(np.abs(residuals).max() / self._ascending[-1], np.abs(skew).max())
        return bool(worst < _MOST_ERROR)


class Eigensystem:
    """A positive semi-definite matrix, reduced once however much is asked of it.

    Rows whose diagonal entry is zero are set aside, so eigenvectors are exactly zero there.
    """

    def __init__(self, matrix: Array) -> None:
        self._matrix, self._live = matrix, None
        if len(matrix) and min(matrix.diagonal().real.tolist()) <= 0:
            self._live = matrix.diagonal().real > 0
            self._matrix = matrix[np.ix_(self._live, self._live)]
        self.size = len(self._matrix)
        self._all: tuple[Array, Array] | None = None
        self._reduced: _Tridiagonal | None = None

    def _tridiagonal(self) -> _Tridiagonal:
        self._reduced = self._reduced or _Tridiagonal(self._matrix)
        return self._reduced

    def _everything(self) -> tuple[Array, Array]:
        if self._all is None:
            self._all = eigenpairs(self._matrix) if self.size else (np.empty(0), self._matrix)
        return self._all

    def values(self) -> Array:
        """All the eigenvalues, descending."""
        if self._all is None and self.size > _SMALL:
            return self._tridiagonal().values
        return self._everything()[0]

    def leading(self, k: int) -> tuple[Array, Array]:
        """The `k` largest eigenvalues, descending, and their eigenvectors as rows."""
        vectors = None
        if self._all is None and self.size > _SMALL and k <= max(_FEW, _MOST_PICKED * self.size):
            k = min(k, self.size)
            vectors = self._tridiagonal().vectors(k) if k else self._matrix[:0]
        if vectors is None:
            vectors = self._everything()[1][:k]
        if self._live is not None:
            vectors, found = np.zeros((len(vectors), len(self._live)), vectors.dtype), vectors
            vectors[:, self._live] = found
        return self.values()[:k], vectors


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
