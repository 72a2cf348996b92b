"""Dense rows: in memory or mapped, and on disk."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from .._base.cached import cached
from .._base.execution import advance
from .._base.threads import WORK_PER_THREAD, spans
from .._base.types import Array
from .._kernels.pca import covariance, projection, triangles
from .arithmetic import Measured, Plain, quickest
from .base import Matrix
from .centred import Centred
from .moments import ColumnMoments, Moments, count_rows
from .operand import FLOAT64, NATIVE, Operand, input_epsilon, is_single, result_type, working_type
from .product import multiply, residual_norms
from .scatter import column_sums, hermitian, real_scatter
from .whole import BYTE, Grid

# Products are taken about a shift. If a column's squares about it are ten times those about the
# mean, so that this share of them cancels, the pass is repeated about the mean.
_MOST_CANCELLED = 0.9
# Each repeat gains the working precision in the shift, so this many reach the nearest value.
_MOST_PASSES = 4
# Mean squares below the first are near enough to underflow for float32 products to lose digits.
# Sums of squares up to the second cannot have overflowed them.
SMALLEST_SINGLE, LARGEST_SINGLE = 1e-28, 1e30
# Any step away from a float32 of this size has a square.
_ORDINARY = 2.0**-30
# Whole numbers are looked for in about this many cells, of at least this many rows.
_GRID_CELLS, _GRID_ROWS = 2**16, 8
# That pays from this many products and, for floats, which are read in place, from this order.
_GRID_WORK, _GRID_WIDTH = 2e7, 48
# Cells searched for NaN at a time, to keep the mask in cache.
_SCAN_CELLS = 2**18
# Bytes read from disk at a time, unless one row of the array's chunks is larger.
_DISK_BYTES = 16 * 2**20


class _Roots:
    """Square roots of weights, taken a block at a time by the threads that use them."""

    def __init__(self, weights: Array) -> None:
        self._weights = weights

    def __getitem__(self, rows: slice) -> Array:
        return np.asarray(np.sqrt(self._weights[rows]))


def _sample_medians(X: Array) -> Array:
    if X.dtype not in NATIVE:
        sample = X[:: max(1, len(X) // covariance.SAMPLE_SIZE)]
        dtype = working_type(X.dtype, single=False)
        return _sample_medians(np.array(sample, dtype, order="C").view(FLOAT64)).view(dtype)
    centre = np.empty(X.shape[1])
    covariance.sample_medians(X, centre)
    return centre


def _no_underflow(arithmetic: Plain, products: Array, count: int) -> bool:
    """Whether every column that varies was large enough for float32 products."""
    X, shift, scale, _, roots = arithmetic.operand
    assert shift is not None
    assert scale is not None
    squares = products.diagonal().real * scale**2
    tiny = squares < SMALLEST_SINGLE * count
    if squares[tiny].any():
        return False
    # Near zero, only the rows can tell.
    unsure = np.flatnonzero(tiny & ((np.abs(shift) < _ORDINARY) | (roots is not None)))
    if not len(unsure):
        return True
    band = slice(unsure[0], unsure[-1] + 1)
    exact = column_sums(Operand(X[:, band], shift[band], None, None, roots))[1]
    return not exact[unsure - band.start].any()


def is_small(X: object, W: Array) -> bool:
    """Whether `X` is an array that the kernel can project on `W` as it is, on one thread."""
    return (
        type(X) is np.ndarray
        and X.shape[1:] == W.shape[1:]
        and len(X) * W.size < WORK_PER_THREAD
        and X.dtype in NATIVE
        and W.dtype in NATIVE
    )


def _in_one_call(X: Array, W: Array, out: Array, *frame: Array | None) -> bool:
    shift, scale, out_scale, offset = frame
    shift = None if shift is None else np.ascontiguousarray(shift, W.dtype)
    scale = None if scale is None else np.ascontiguousarray(scale, W.dtype)
    out_scale = None if out_scale is None else np.ascontiguousarray(out_scale, FLOAT64)
    offset = None if offset is None else np.ascontiguousarray(offset, FLOAT64)
    return projection.project((X, shift, scale, None, None), W, out, out_scale, offset)


def project_small(X: Array, W: Array, *frame: Array | None) -> Array:
    """`Matrix.project` in microseconds, with no execution context, where `is_small` holds."""
    if X.dtype is not W.dtype:
        W = np.asarray(W, result_type(W.dtype, X.dtype))
    out = np.empty((len(X), len(W)), W.dtype)
    if _in_one_call(X, W, out, *frame):
        return out
    return DenseMatrix(X).project(W, W.dtype, *frame)  # which says what is not finite


class DenseMatrix(Matrix):
    """A NumPy array or memory map, of any numeric type and layout."""

    @cached
    def _grid(self) -> Grid | None:
        (n, d), dtype = self.shape, self.dtype
        if dtype == BYTE:
            return Grid()
        if n * d * min(n, d) < _GRID_WORK or (dtype.kind == "f" and min(n, d) < _GRID_WIDTH):
            return None
        return Grid.of(self.sample(max(_GRID_ROWS, _GRID_CELLS // d)))

    def grid(self, single: bool = False) -> Grid | None:
        if self._grid and is_single(self.dtype) and not single:
            return self._grid.if_exact()
        return self._grid

    def moments(
        self, weights: Array | None = None, *, single: bool = False, report: bool = True
    ) -> Moments:
        X = self.values
        count, weight = count_rows(len(X), weights)
        roots: Any = None if weights is None else _Roots(weights)
        single = single and weight < LARGEST_SINGLE
        grid = self.grid(single) if weights is None else None
        shift = _sample_medians(X)
        shift = grid.nearest(shift) if grid else shift
        for _ in range(_MOST_PASSES):
            arithmetic = quickest(Operand(X, shift, None, None, roots), single, grid)
            products, sums, rounding = real_scatter(arithmetic, report)
            mean = np.empty(len(sums))
            smallest, largest, cancelled = triangles.recentre(
                products, sums, weight, shift.view(FLOAT64), mean
            )
            if X.dtype.kind == "c":
                products, sums, mean = hermitian(products), sums.view(complex), mean.view(complex)
            if not (smallest > SMALLEST_SINGLE * count and largest < LARGEST_SINGLE):
                coarse = isinstance(arithmetic, Measured)
                if coarse and not (largest < np.inf and _no_underflow(arithmetic, products, count)):
                    self.check_finite()
                    return self.moments(weights, report=False)
                if cancelled <= _MOST_CANCELLED or not largest < np.inf or cancelled == np.inf:
                    self._check_range(products.diagonal().real, sums)
            low = (shift - mean) + sums / weight
            if cancelled <= _MOST_CANCELLED:
                break
            shift = grid.nearest(mean) if grid else mean.astype(arithmetic.dtype).astype(mean.dtype)
            report = False
        return Moments(count, weight, mean, products, input_epsilon(X.dtype), low, rounding)

    def centred(
        self,
        weights: Array | None,
        columns: ColumnMoments | None,
        scale: Array | None,
        *,
        single: bool = False,
        implicit: bool = False,
    ) -> Centred:
        shift, mean = None, np.zeros(self.shape[1]) if columns is None else columns.mean
        grid = self.grid(single)
        if columns is not None and not implicit:
            shift = grid.nearest(mean) if grid else mean
            shift = shift.astype(working_type(self.dtype, single))
            mean = (mean - shift) + columns.mean_low
        data = Centred.of(Operand(self.values, shift), mean, weights, scale, single)
        return replace(data, grid=grid)

    def _project(
        self, rows: Operand, W: Array, out: Array, scale: Array | None, offset: Array | None
    ) -> bool:
        if is_small(self.values, W):
            advance(len(out))
            return _in_one_call(self.values, W, out, rows[1], rows[2], scale, offset)
        return all(
            multiply(rows.block(run), W, out[run], scale, offset, report=True)
            for run in self._runs()
        )

    def dense(self, rows: slice = slice(None)) -> Array:
        return np.asarray(self.values[rows])

    def take(self, rows: Array | slice = slice(None)) -> Matrix:
        return DenseMatrix(np.array(self.dense()[rows], order="C"))

    def sample(self, count: int) -> Array:
        return self.dense(slice(None, None, max(1, self.shape[0] // count)))

    def rows_with_gaps(self) -> Array:
        n, d = self.shape
        gappy = np.zeros(n, bool)
        if self.dtype.kind in "fc":
            for span in spans(0, n, max(1, _SCAN_CELLS // d)):
                gappy[span] = np.isnan(self.dense(span)).any(axis=1)
        return np.flatnonzero(gappy)

    def _runs(self) -> list[slice]:
        """The runs of rows that are brought into memory at a time."""
        return [slice(None)]

    def _column_sums(self, weights: Array | None, shift: Array) -> tuple[Array, Array]:
        roots = None if weights is None else np.sqrt(weights)
        return column_sums(Operand(self.values, shift, row_scale=roots))

    def _residual_norms(self, rows: Operand, W: Array) -> Array:
        return residual_norms(rows, W)


class DiskMatrix(DenseMatrix):
    """An array that only gives slices of itself, such as HDF5's or Zarr's."""

    def moments(
        self, weights: Array | None = None, *, single: bool = False, report: bool = True
    ) -> Moments:
        parts = (
            DenseMatrix(self.dense(run)).moments(
                None if weights is None else weights[run], single=single, report=report
            )
            for run in self._runs()
            if weights is None or weights[run].any()
        )
        try:
            return reduce(Moments.merge, parts)
        except ValueError:
            self.check_finite()  # to count the row from the top of the file
            raise

    def sample(self, count: int) -> Array:
        return Matrix.sample(self, count)

    def pieces(self) -> Iterator[tuple[slice, Matrix]]:
        return ((run, DenseMatrix(self.dense(run))) for run in self._runs())

    def _runs(self) -> list[slice]:
        """In whole chunks, so that none is decoded twice."""
        unit = (getattr(self.values, "chunks", None) or (1,))[0]
        rows = _DISK_BYTES // (self.shape[1] * self.dtype.itemsize)
        return spans(0, self.shape[0], max(1, rows // unit) * unit)

    def _widest_range(self) -> float:
        return max(DenseMatrix(self.dense(run))._widest_range() for run in self._runs())
