"""The mean and spread of each column, without the products between columns."""

from typing import NamedTuple

import numpy as np

from .._base.threads import run_tasks, spans, threads_for
from .._base.types import Array, Rows
from .._input.arrays import raise_not_finite
from .._input.frames import is_sparse
from . import sparse
from .operand import Operand, working_type
from .scatter import READ_COST, column_sums

# Sums of squares outside this range have lost digits, or would in the solvers.
_SMALLEST, _LARGEST = 1e-270, 1e290
# A sparse column is centred implicitly while its squared mean is within this many variances, which
# costs two bits at most. Any other is three quarters full anyway, and is centred explicitly.
_IMPLICIT_LOSS = 3
# Weights that are counted and then summed while they are in the cache.
_WEIGHTS_AT_ONCE = 2**17


class Columns(NamedTuple):
    """What is known of each column. `mean + rest` is more exact, for data far from zero."""

    count: int  # type: ignore[assignment]  # rows of positive weight
    weight: float
    mean: Array
    squares: Array  # weighted sums of squared deviations from the mean
    rest: Array | float = 0


def count_rows(n: int, weights: Array | None, n_jobs: int | None = 1) -> tuple[int, float]:
    """The number of rows of positive weight, and the sum of the weights."""
    if weights is None:
        return n, n
    blocks = spans(0, n, _WEIGHTS_AT_ONCE)
    totals = np.zeros((len(blocks), 2))

    def add_up(number: int) -> None:
        block = weights[blocks[number]]
        totals[number] = np.count_nonzero(block > 0), block.sum()

    run_tasks(add_up, range(len(blocks)), threads_for(n * READ_COST, n_jobs))
    count, weight = totals.sum(axis=0)
    return int(count), float(weight)


def widest_range(X: Rows) -> float:
    """The largest range of a column, or 0 for data on disk.

    Squares that underflow to 0 in a column symmetric about its shift look like a constant's.
    """
    if not (hasattr(X, "max") and X.dtype.kind in "fc"):
        return 0
    return float(abs(X.max(axis=0) - X.min(axis=0)).max())


def check_range(X: Rows, squares: Array, offset: Array) -> None:
    """Refuse data that is not finite, or whose squares float64 cannot hold."""
    largest = squares.max()
    if not largest < _LARGEST:
        raise_not_finite(X)
        raise ValueError("X is too large: the squares of its values overflow float64. Rescale it.")
    if largest < _SMALLEST and (
        largest > 0 or offset.any() or 0 < widest_range(X) < _SMALLEST**0.5
    ):
        raise ValueError("X varies too little: its squares underflow float64. Rescale it.")


def measure_columns(X: Rows, weights: Array | None, n_jobs: int | None) -> Columns:
    """Deviations are taken from the heaviest row, so a constant column has exactly none."""
    count, weight = count_rows(X.shape[0], weights, n_jobs)
    row = 0 if weights is None else int(weights.argmax())
    with np.errstate(all="ignore"):
        if is_sparse(X):
            X = sparse.as_csr(X)
            origin = X[row : row + 1].toarray()[0].astype(float)
            sums, squares = sparse.column_sums(X, weights, origin, n_jobs)
        else:
            origin = np.asarray(X[row], working_type(X.dtype, single=False))
            roots = None if weights is None else np.sqrt(weights)
            sums, squares = column_sums(Operand(X, origin, row_scale=roots), n_jobs)
        offset = sums / weight
        check_range(X, squares, offset)
    spread = np.maximum(squares - weight * np.abs(offset) ** 2, 0)
    mean = origin + offset
    return Columns(count, weight, mean, spread, (origin - mean) + offset)


def bring_near(X: Rows, columns: Columns) -> tuple[Rows, Array]:
    """Sparse `X` with its far-off columns shifted, and the mean that it then has."""
    mean = columns.mean
    far = columns.weight * mean**2 > _IMPLICIT_LOSS * columns.squares
    if not far.any():
        return X, mean
    return sparse.shifted(X, mean * far), np.where(far, columns.rest, mean)
