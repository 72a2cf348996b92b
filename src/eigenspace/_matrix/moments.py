"""The covariance accumulator: one pass over any rows, and merging."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from .._base.types import Array, Rows, Tick
from .._input.arrays import raise_not_finite
from .._input.frames import is_sparse
from .._kernels import covariance as kernel
from . import sparse
from .columns import bring_near, check_range, count_rows, measure_columns, widest_range
from .operand import (
    EPSILON32,
    EPSILON64,
    FLOAT32,
    FLOAT64,
    NATIVE,
    Operand,
    disk_spans,
    input_epsilon,
    is_single,
    working_type,
)
from .scatter import hermitian, real_scatter

# Products are taken about a shift. If a column's squares about it are this many times those about
# the mean, that factor of precision is lost, so the pass is repeated about the mean.
_MOST_LOSS = 10
# Each repeat gains the working precision in the shift, so this many reach the nearest value.
_MOST_PASSES = 4
# Below this, float32 products are near enough to underflow to have lost digits.
SMALLEST_SINGLE = 1e-28
# Sums of squares up to this cannot have overflowed float32 products.
LARGEST_SINGLE = 1e30


def divisor(weight: float, ddof: float, count: int) -> float:
    """What sums of squares are divided by, or an error that says what to change."""
    if weight - ddof >= 1e-6 * weight:
        return weight - ddof
    if weight == count:
        raise ValueError(
            f"A variance with ddof={ddof:g} needs more than {ddof:g} row(s), but "
            f"n_samples={count}. Give more rows, or use ddof=0."
        )
    raise ValueError(
        f"The weights sum to {weight:.6g}, which leaves nothing to divide by with ddof={ddof:g}. "
        "A weight counts as that many rows; if they are probabilities, use ddof=0."
    )


def add_outer(matrix: Array, factor: float, vector: Array, other: Array | None = None) -> Array:
    """A lower triangle `matrix + other + factor * v vᴴ`, in place unless `other` is given."""
    if matrix.dtype.kind == "c" or vector.dtype.kind == "c":
        base = matrix if other is None else matrix + other
        return np.asarray(base + np.outer(factor * vector, vector.conj()))
    out = matrix if other is None else np.zeros(matrix.shape)
    kernel.add_outer(matrix, other, factor, np.ascontiguousarray(vector), out)
    return out


@dataclass(frozen=True)
class Moments:
    """All that PCA needs of some rows."""

    count: int  # rows of positive weight
    weight: float
    mean: Array
    scatter: Array  # Σ w (x - mean)(x - mean)ᴴ; only the lower triangle is meaningful
    epsilon: float  # precision of the products
    input_epsilon: float

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows, by the update of Chan, Golub and LeVeque."""
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        with np.errstate(all="ignore"):
            both = add_outer(self.scatter, self.weight * share, gap, other.scatter)
            if not np.isfinite(both.trace()):
                raise ValueError("The squares of the values overflow float64. Rescale them.")
        return Moments(
            self.count + other.count,
            weight,
            self.mean + share * gap,
            both,
            max(self.epsilon, other.epsilon),
            max(self.input_epsilon, other.input_epsilon),
        )

    def covariance(self, ddof: float) -> Array:
        """The whole matrix."""
        lower = np.tril(self.scatter, -1)
        whole: Array = lower + lower.conj().T
        np.fill_diagonal(whole, self.scatter.diagonal().real)
        whole /= divisor(self.weight, ddof, self.count)
        return whole


def accumulate(
    X: Rows,
    weights: Array | None = None,
    *,
    double: bool = False,
    n_jobs: int | None = None,
    tick: Tick | None = None,
) -> Moments:
    """The moments of the rows of `X`; with `double`, from float64 products whatever its type."""
    if isinstance(X, np.ndarray):
        return _accumulate_dense(X, weights, double, n_jobs, tick)
    if is_sparse(X):
        moments = _accumulate_sparse(X, weights, n_jobs)
        if tick:
            tick(X.shape[0])
        return moments
    parts = (
        _accumulate_dense(
            np.asarray(X[span]), None if weights is None else weights[span], double, n_jobs, tick
        )
        for span in disk_spans(X)
        if weights is None or weights[span].any()
    )
    try:
        return reduce(Moments.merge, parts)
    except ValueError:
        raise_not_finite(X)  # to count the row from the top of the file
        raise


class _Roots:
    """Square roots of weights, taken a block at a time by the threads that use them."""

    def __init__(self, weights: Array) -> None:
        self._weights = weights

    def __getitem__(self, rows: slice) -> Array:
        return np.asarray(np.sqrt(self._weights[rows]))


def _rough_centre(X: Array) -> Array:
    if X.dtype not in NATIVE:
        sample = X[:: max(1, len(X) // kernel.SAMPLE_SIZE)]
        dtype = working_type(X.dtype, single=False)
        return _rough_centre(np.array(sample, dtype, order="C").view(FLOAT64)).view(dtype)
    centre = np.empty(X.shape[1])
    kernel.sample_medians(X, centre)
    return centre


def _accumulate_dense(
    X: Array, weights: Array | None, double: bool, n_jobs: int | None, tick: Tick | None
) -> Moments:
    count, weight = count_rows(len(X), weights, n_jobs)
    roots: Any = None if weights is None else _Roots(weights)
    whole = X.dtype.char == "B" and weights is None
    single = is_single(X.dtype) and not double
    dtype: Any = FLOAT32 if whole else working_type(X.dtype, single)
    shift = _rough_centre(X)
    for _ in range(_MOST_PASSES):
        operand = Operand(X, shift, None, None, roots)
        products, sums = real_scatter(operand, dtype, whole, n_jobs, tick)
        mean = np.empty(len(sums))
        smallest, largest, loss = kernel.recentre(products, sums, weight, shift.view(FLOAT64), mean)
        if dtype.kind == "c":
            products, sums, mean = hermitian(products), sums.view(complex), mean.view(complex)
        if not (smallest > SMALLEST_SINGLE * count and largest < LARGEST_SINGLE):
            if single and not (largest < np.inf and _no_underflow(X, products, sums, count)):
                raise_not_finite(X)
                return _accumulate_dense(X, weights, True, n_jobs, None)
            if loss <= 1 - 1 / _MOST_LOSS or not largest < np.inf or loss == np.inf:
                check_range(X, products.diagonal().real, sums)
        if loss <= 1 - 1 / _MOST_LOSS:
            break
        shift, tick = (np.rint(mean) if whole else mean.astype(dtype).astype(mean.dtype)), None
    epsilon = EPSILON32 if single else EPSILON64
    return Moments(count, weight, mean, products, epsilon, input_epsilon(X.dtype))


def _no_underflow(X: Array, products: Array, offset: Array, count: int) -> bool:
    """Whether every column that varies is large enough for float32 products."""
    squares = products.diagonal().real
    tiny = np.flatnonzero(squares < SMALLEST_SINGLE * count)
    if not tiny.size:
        return True
    # A constant column has no offset, and no product with any column.
    if offset[tiny].any() or products[tiny].any() or products[:, tiny].any():
        return False
    return tiny.size < len(squares) or not widest_range(X)


def _accumulate_sparse(X: Rows, weights: Array | None, n_jobs: int | None) -> Moments:
    rows = sparse.as_csr(X)
    columns = measure_columns(rows, weights, n_jobs)
    rows, mean = bring_near(rows, columns)
    products = add_outer(sparse.scatter(rows, weights, n_jobs), -columns.weight, mean)
    return Moments(
        columns.count, columns.weight, columns.mean, products, EPSILON64, input_epsilon(X.dtype)
    )
