"""Square roots of scatter matrices.

A *factor* is any rows `F` with the scatter `Fᵀ conj(F)`. Rounding changes entry (i, j) of a scatter
by about `ε σᵢ σⱼ`, so each eigenvalue by a share `ε / τ`, where `τ` is the least eigenvalue once
the columns are scaled to unit length. For a factor that share is `ε / √τ`, which is what the
rounding of the input does. Scatters are lower triangles in C order, so LAPACK is given their
transposes, and its upper Cholesky triangles are factors.
"""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from ..._base.memory import require_memory
from ..._base.threads import spans
from ..._base.types import Array
from ..._linalg.lapack import Eigensystem, definite_order, pivoted_cholesky, routine
from ..._linalg.orthogonal import combinations, row_norms
from ..._matrix.base import Matrix
from ..._matrix.dense import DenseMatrix
from ..._matrix.moments import ColumnMoments, Moments
from ..._matrix.operand import CONVERTED_CELLS, Operand
from ..._matrix.scatter import scatter

# The least τ at which a scatter may be kept squared: its eigenvalues then keep about 8 digits.
LEAST_SHARE = 1e-7
# A τ that most data has. Proving it lets a thousand times as many rows follow with no more proof.
_USUAL_SHARE = 1e-4
# A column is far from dependent while the earlier ones leave this share of its squares.
_LEAST_PIVOT = 1e-5
# Dense copies that are alive at once while rows are centred, stacked or rotated.
_COPIES = 3
# Columns that QR reflects at a time; wider panels were no quicker.
_PANEL = 32


def _definite_columns(matrix: Array, share: float) -> int:
    """How many leading columns stay positive definite with that share of the diagonal taken off."""
    shifted, squares = matrix.copy(), matrix.diagonal().real
    np.fill_diagonal(shifted, np.where(squares > 0, squares * (1 - share), 1))
    return definite_order(shifted)


def proven_floor(matrix: Array) -> Array | None:
    """The diagonal of a matrix that is below this scatter, or None if it is ill-conditioned."""
    for share in (_USUAL_SHARE, 2 * LEAST_SHARE):
        if _definite_columns(matrix, share) == len(matrix):
            return np.asarray(share * matrix.diagonal().real)
    return None


def centred_rows(X: Matrix, weights: Array | None, columns: ColumnMoments) -> Array:
    """The plainest factor: the rows themselves, dense, centred and weighted."""
    n, d = X.shape
    require_memory(
        _COPIES * n * d * columns.mean.itemsize,
        f"A dense factor of the scatter of {n:,} rows of {d:,} columns",
        "A pickle keeps sparse rows as they are, and a PCA is saved without them.",
    )
    data = DenseMatrix(X.dense()).centred(weights, columns, None)
    rows = data.operand.dense(data.dtype)
    rows -= np.outer(data.left, data.right)
    return rows


def triangular(*factors: Array) -> Array:
    """One factor for the sum of their scatters, with no more rows than columns."""
    rows = np.vstack(factors)
    packed = routine(rows, "geqrt", "geqrt")(min(_PANEL, *rows.shape), rows, overwrite_a=1)[0]
    return np.asarray(np.triu(packed[: rows.shape[1]]))


def factor_of_rows(X: Matrix, weights: Array | None, moments: Moments) -> Array:
    """A factor of an ill-conditioned scatter, from its rows.

    The columns that are far from dependent are regressed out of the others, and only those
    residuals go through Householder's QR. So a repeated column costs a few thin products.
    """
    (n, d), columns, matrix = X.shape, moments.columns(), moments.scatter
    upper, order = pivoted_cholesky(matrix, _LEAST_PIVOT)
    kept = order[: len(upper)]
    # Large pivots nearly always mean a large least eigenvalue, but not on Kahan's matrices.
    leading = matrix[np.ix_(kept, kept)]
    rank = _definite_columns(
        np.where(kept[:, None] >= kept, leading, leading.conj().T), LEAST_SHARE
    )
    dependent = rank + np.flatnonzero(columns.squares[order[rank:]] > 0)
    good, rest, triangle = order[:rank], order[dependent], upper[:rank, :rank]
    if not len(rest):
        return upper[:, np.argsort(order)]
    regress = len(rest) < rank  # otherwise QR of all the columns is as quick
    if regress:
        W = np.zeros((len(rest), d), upper.dtype)  # the residuals are the scores on these rows
        W[:, rest] = np.eye(len(rest))
        W[:, good] = -solve_triangular(triangle, upper[:rank, dependent]).conj().T
        # The slopes come from squares, so they are refined once against the rows.
        leak = X.centred(weights, columns, None).normal(W)[0][:, good]
        W[:, good] -= cho_solve((triangle, False), leak.conj().T).conj().T

    found = np.empty((0, len(rest) if regress else d))
    for span in spans(0, n, max(4 * found.shape[1], CONVERTED_CELLS // d)):
        block, own = X.take(span), None if weights is None else weights[span]
        if regress:
            found = triangular(found, block.centred(own, columns, None).times(W).T)
        else:
            found = triangular(found, centred_rows(block, own, columns))
    if not regress:
        return found
    factor = np.zeros((rank + len(found), d), upper.dtype)
    factor[:rank, good], factor[rank:, rest] = triangle, found
    factor[:rank, rest] = -combinations(triangle, W[:, good].conj().T)
    return factor


def rotated(factor: Array) -> Array:
    """A factor that depends on the scatter alone, so that no row that went into it shows.

    Its rows are the principal axes of the scaled columns. They need not be accurate as axes:
    any rotation keeps the scatter.
    """
    if len(factor) > factor.shape[1]:
        factor = triangular(factor)
    lengths = row_norms(factor.T)
    if not lengths.any():
        return factor[:0]
    scaled = Operand(factor, column_scale=1 / np.where(lengths > 0, lengths, 1))
    system = Eigensystem(scatter(scaled.T, factor.dtype))
    return combinations(system.leading(system.size)[1].conj(), factor)
