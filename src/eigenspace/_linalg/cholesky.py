"""Cholesky's method on lower triangles.

It is our own, as LAPACK's leaves BLAS's threads spinning for far longer than it runs.
"""

from typing import NamedTuple

import numpy as np

from .._base.threads import spans
from .._base.types import Array
from .._kernels.pca import cholesky as kernel
from .._matrix.operand import Operand
from .._matrix.product import times
from .lapack import routine

# Up to this order, one thread factors a matrix in its cache. Others go by panels of the second.
_CACHED, _PANEL = 640, 48


class Factor(NamedTuple):
    """Of the largest leading block `L Lᴴ` that is positive definite."""

    pivots: Array  # the squares of the diagonal of L
    inverse: Array  # of L


def _as_real(matrix: Array) -> Array:
    """Each entry of a complex matrix as a 2 × 2 block, which multiplies as it does."""
    return np.asarray(np.kron(matrix.real, np.eye(2)) + np.kron(matrix.imag, [[0, -1], [1, 0]]))


def inverse_factor(matrix: Array, spanned: float = 0) -> Factor:
    """In a small matrix, a row whose pivot is no more than a positive `spanned` gives zeros."""
    size = len(matrix)
    if size > _CACHED:
        factor, failed = routine(matrix, "potrf", "potrf")(matrix, lower=1)
        factor = factor[: failed - 1, : failed - 1] if failed else factor
        inverse = routine(matrix, "trtri", "trtri")(factor, lower=1)[0] if len(factor) else factor
        return Factor(factor.diagonal().real ** 2, inverse)
    if matrix.dtype.kind == "c":
        pivots, inverse = inverse_factor(_as_real(matrix), spanned)
        return Factor(pivots[1::2], inverse[1::2, 1::2] + 1j * inverse[1::2, :-1:2])
    pivots, inverse = np.empty(size), np.empty((size, size))
    order = kernel.factor(matrix, pivots, inverse, spanned)
    return Factor(pivots[:order], inverse[:order, :order])


def cholesky_pivots(matrix: Array) -> Array:
    """`Factor.pivots` alone. `matrix` may be overwritten."""
    pivots = np.empty(len(matrix))
    if len(matrix) <= _CACHED and matrix.dtype.kind == "f":
        return pivots[: kernel.factor(matrix, pivots, None, 0)]
    for panel in spans(0, len(matrix), _PANEL):
        start, stop = panel.start, panel.stop
        if start:
            matrix[start:, panel] -= times(Operand(matrix[start:, :start]), matrix[panel, :start])
        own, inverse = inverse_factor(matrix[panel, panel])
        if start + len(own) < stop:
            return np.append(pivots[:start], own)
        pivots[panel] = own
        if stop < len(matrix):
            matrix[stop:, panel] = times(Operand(matrix[stop:, panel]), inverse)
    return pivots


def is_definite(matrix: Array) -> bool:
    """Whether it is positive definite. It may be overwritten."""
    return len(cholesky_pivots(matrix)) == len(matrix)


def pivoted_cholesky(matrix: Array, least: float) -> tuple[Array, Array]:
    """An upper trapezoid `F` with `Fᵀ conj(F)` the matrix, and the order of its columns.

    It ends when no column has more than the share `least` of its own diagonal entry left.
    """
    sizes = matrix.diagonal().real
    roots = np.sqrt(np.where(sizes > 0, sizes, 1))
    scaled = matrix / roots / roots[:, None]
    upper, pivots, rank, _ = routine(matrix, "pstrf", "pstrf")(scaled.T, tol=least, overwrite_a=1)
    return np.triu(upper[:rank]) * roots[pivots - 1], pivots - 1


def semidefinite_factor(matrix: Array, epsilon: float) -> Array:
    """That `F` in the columns' own order, less what the matrix's rounding to `epsilon` explains."""
    upper, order = pivoted_cholesky(matrix, epsilon * (8 + len(matrix) ** 0.5))
    return upper.take(np.argsort(order), axis=1)
