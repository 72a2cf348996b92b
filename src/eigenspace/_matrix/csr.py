"""The sparse kernels over a whole matrix. Nothing is made dense."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from .._base.cached import cached
from .._base.memory import aligned_empty
from .._base.threads import WORK_PER_STEP, run_tasks, shares, spans, strand_count, threads_for
from .._base.types import Array
from .._kernels.pca import sparse as kernel
from .operand import FLOAT32, FLOAT64
from .scatter import SUM_COST, require_square

if TYPE_CHECKING:
    from scipy.sparse import csr_array

CSR: TypeAlias = "csr_array[Any, tuple[int, int]]"

# A stored value times one dense column costs about as much as this many dense multiply-adds.
ENTRY_COST = 4
# Stored values, or results, in one step.
_STEP_ENTRIES = 2**18
# Stored values in one step of `normal`, which holds nothing for them: about a millisecond.
_NORMAL_STEP_ENTRIES = 2**20
# There, starting and ending a row costs as much as this many of them.
_ROW_COST = 6
# The stored values that `kernel.SUMMED_ROWS` rows must have for each column, for float32 sums of
# their products to save more time than it takes to add those to a float64 total.
_ENTRIES_TO_JOIN = 8
# Threads have running totals of their own while those take no more room than this, or than the
# stored values, or are this few. Past that, adding them up would take longer than forming them.
_PRIVATE_BYTES, _LEAST_STRANDS = 32 * 2**20, 4


def as_csr(X: Any) -> CSR:
    """CSR or CSC as the kernels take it: itself if it is CSR of floats, else a sparse copy."""
    X = X.tocsr()
    values = np.require(X.data, FLOAT32 if X.dtype == FLOAT32 else FLOAT64, ["C", "A"])
    indices = np.require(X.indices, np.result_type(X.indices, X.indptr), ["C", "A"])
    starts = np.require(X.indptr, indices.dtype, ["C", "A"])
    if values is not X.data or indices is not X.indices or starts is not X.indptr:
        X = type(X)(X.shape, dtype=values.dtype)
        X.data, X.indices, X.indptr = values, indices, starts
    return cast(CSR, X)


def _runs(X: CSR, count: int, row_cost: int) -> list[slice]:
    """Up to `count` runs of rows of about equal cost, where a stored value costs 1."""
    n = X.shape[0]
    costs = (int(X.indptr[n]) + row_cost * n) * np.arange(1, count) // count
    rows = np.zeros(count - 1, np.int64)  # the last rows with less than those costs before them
    for bit in reversed(range(n.bit_length() if count > 1 else 0)):
        later = np.minimum(rows + 2**bit, n - 1)
        np.copyto(rows, later, where=X.indptr[later] + row_cost * later < costs)
    inner = np.minimum(rows + 1, n).tolist()
    return [slice(start, stop) for start, stop in pairwise([0, *inner, n]) if start < stop]


def _steps(X: CSR, row_cost: int = 1) -> list[slice]:
    return _runs(X, (X.nnz + X.shape[0] * row_cost) // _STEP_ENTRIES + 1, row_cost)


def _strands(X: CSR, steps: list[slice], threads: int, size: int) -> list[list[slice]]:
    """The steps of each running total of `size` bytes."""
    most = max(_LEAST_STRANDS, max(_PRIVATE_BYTES, X.data.nbytes) // size)
    count = min(strand_count(threads), len(steps), most)
    return [steps[first::count] for first in range(count)]


def _columns(W: Array, dtype: np.dtype[Any] = FLOAT64) -> Array:
    """`W.T`, padded as the kernels need."""
    shape = W.shape[1], -(-len(W) // kernel.PADDING) * kernel.PADDING
    dense = aligned_empty(shape[0] * shape[1], dtype).reshape(shape)
    rows = np.require(W, FLOAT32 if W.dtype == FLOAT32 else FLOAT64, "A")
    threads = threads_for(SUM_COST * dense.size)

    def transpose_band(band: slice) -> None:
        kernel.transpose_padded(rows[:, band], dense[band])

    run_tasks(transpose_band, shares(len(dense), threads), threads)
    return dense


def multiply(X: CSR, W: Array, offset: Any, out: Array) -> bool:
    """Set `out = X @ W.T + offset`, and return whether all of it is finite."""
    dense = _columns(W)
    finite = []

    def multiply_rows(rows: slice) -> None:
        block = np.empty((rows.stop - rows.start, dense.shape[1]))
        kernel.multiply(X, rows.start, rows.stop, dense, block)
        with np.errstate(all="ignore"):
            np.add(block[:, : len(W)], offset, out=out[rows])
        finite.append(np.isfinite(out[rows]).all())

    threads = threads_for(ENTRY_COST * (X.nnz + len(out)) * len(W))
    run_tasks(multiply_rows, _steps(X, len(W)), threads)
    return all(finite)


def transposed(X: CSR) -> CSR:
    """A copy of `X.T` as CSR, which is the same on any number of threads."""
    n, d = X.shape
    # Each run of rows has a count for every column, and those take less room than the values.
    threads = min(threads_for(16 * ENTRY_COST * X.nnz), max(1, X.data.nbytes // (8 * d + 1)))
    runs = _runs(X, threads, 1)
    places = np.empty((len(runs), d), np.int64)
    starts = np.empty(d + 1, np.int64)
    result = type(X)((d, n), dtype=X.dtype)
    result.data = np.empty(X.nnz, X.dtype)
    result.indices = np.empty(X.nnz, np.int32 if max(n, X.nnz) < 2**31 else np.int64)

    def count(number: int) -> None:
        kernel.count_columns(X, runs[number].start, runs[number].stop, places[number])

    def place(number: int) -> None:
        kernel.place_columns(X, runs[number].start, runs[number].stop, places[number], result)

    run_tasks(count, range(len(runs)), threads)
    kernel.counts_to_places(places, starts)
    result.indptr = starts.astype(result.indices.dtype)
    run_tasks(place, range(len(runs)), threads)
    return result


class Repeated:
    """A matrix that is multiplied many times, with what those products can share."""

    def __init__(self, X: CSR) -> None:
        self.X = X
        self._steps: dict[int, list[slice]] = {}

    @cached
    def T(self) -> "Repeated":
        return Repeated(transposed(self.X))

    def steps(self, threads: int) -> list[slice]:
        """Runs of rows, as many for each thread."""
        if threads not in self._steps:
            cost = self.X.nnz + _ROW_COST * self.X.shape[0]
            count = threads * (1 + cost // (threads * _NORMAL_STEP_ENTRIES))
            self._steps[threads] = _runs(self.X, count, _ROW_COST)
        return self._steps[threads]


def normal(
    rows: Repeated, W: Array, offset: Array, left: Array, weights: Array | None, single: bool
) -> tuple[Array, Array]:
    """With `S = X @ W.T - outer(left, offset)` and `D = diag(weights)`: `Sᵀ D X` and `Sᵀ D left`.

    `single` allows float32 products. For the second one, threads need either a total each, or the
    transpose and all of `S`. Past a few threads, it takes whichever is smaller.
    """
    X = rows.X
    n, d = X.shape
    dense = _columns(W, FLOAT32 if single else FLOAT64)
    width = dense.shape[1]
    offsets = np.zeros(width)
    offsets[: len(W)] = offset
    scores = kernel.Scores(X, dense, left[:, None], offsets, weights)
    back = np.empty((len(W), d))
    threads = threads_for(2 * ENTRY_COST * X.nnz * len(W))
    transpose_bytes = X.data.nbytes + X.indices.nbytes + 8 * n * width
    if threads > _LEAST_STRANDS and transpose_bytes < threads * 8 * dense.size:
        left_sums = _back_by_columns(rows, scores, width, threads, back)
    else:
        summed_entries = X.nnz * min(1, kernel.SUMMED_ROWS / n)
        narrow = single and summed_entries >= _ENTRIES_TO_JOIN * d
        left_sums = _back_by_rows(rows, scores, width, threads, narrow, back)
    return back, np.add.reduce(left_sums)[: len(W)]


def _back_by_rows(
    rows: Repeated, scores: kernel.Scores, width: int, threads: int, narrow: bool, back: Array
) -> Array:
    """Fill `back`, reading each run of rows once for both products. Returns parts of the sums."""
    d = back.shape[1]
    strands = _strands(rows.X, rows.steps(threads), threads, 8 * d * width)
    totals = aligned_empty(len(strands) * d * width).reshape(-1, d, width)
    left_sums = np.zeros((len(strands), width))

    def add_strand(number: int) -> Iterator[None]:
        total, sums = totals[number], left_sums[number]
        for step, run in enumerate(strands[number]):
            scores.add_back(run.start, run.stop, total, sums, step == 0, narrow)
            yield

    def add_band(band: slice) -> None:
        kernel.sum_transposed(totals, band.start, band.stop, back)

    run_tasks(add_strand, range(len(strands)), threads)
    adding = threads_for(SUM_COST * totals.size)
    run_tasks(add_band, shares(d, adding), adding)
    return left_sums


def _back_by_columns(
    rows: Repeated, scores: kernel.Scores, width: int, threads: int, back: Array
) -> Array:
    """The same from the transpose, so that each column of `back` is one thread's alone."""
    steps = rows.steps(threads)
    columns = rows.T
    formed = aligned_empty(rows.X.shape[0] * width).reshape(-1, width)
    left_sums = np.zeros((len(steps), width))

    def form(number: int) -> None:
        scores.write(steps[number].start, steps[number].stop, formed, left_sums[number])

    run_tasks(form, range(len(steps)), threads)
    run_tasks(
        kernel.TransposedProduct(columns.X, formed, back).write, columns.steps(threads), threads
    )
    return left_sums


def column_sums(X: CSR, weights: Array | None, shift: Array) -> tuple[Array, Array]:
    """Each column's weighted sum of `x - shift` and of its square, zeros included."""
    threads = threads_for(16 * ENTRY_COST * X.nnz)
    strands = _strands(X, _steps(X), threads, 24 * X.shape[1])
    totals = np.zeros((len(strands), X.shape[1], 3))

    def add_strand(number: int) -> Iterator[None]:
        for rows in strands[number]:
            kernel.add_sums(X, rows.start, rows.stop, weights, shift, totals[number])
            yield

    run_tasks(add_strand, range(len(strands)), threads)
    stored, sums, squares = totals.sum(axis=0).T
    weight = X.shape[0] if weights is None else weights.sum()
    absent = weight - stored
    absent[absent <= X.shape[0] * np.finfo(float).eps * weight] = 0  # only the order of a sum
    return sums - absent * shift, squares + absent * shift**2


def shifted(X: CSR, shift: Array) -> CSR:
    """`X - shift` in float64, for a `shift` that is zero except in columns that are mostly full."""
    n = X.shape[0]
    columns = np.flatnonzero(shift)
    values = shift[X.indices[: X.nnz]]
    if np.count_nonzero(values) == n * len(columns):  # they are full, so the indices can be shared
        result = type(X)(X.shape, dtype=FLOAT64)
        result.data = np.subtract(X.data[: X.nnz], values, out=values)
        result.indices, result.indptr = X.indices[: X.nnz], X.indptr
        return result
    del values
    indptr = len(columns) * np.arange(n + 1, dtype=np.int64)
    parts = np.tile(shift[columns], n), np.tile(columns, n), indptr
    return as_csr(X - type(X)(parts, shape=X.shape))


def scatter(X: CSR, weights: Array | None) -> Array:
    """The lower triangle of `Xᵀ diag(weights) X`."""
    d = X.shape[1]
    require_square(d)
    out = np.zeros((d, d))
    # Runs of rows stay in the cache, as far as their products pay for a pass over the result each.
    runs = max(1, int(min(X.nnz / _STEP_ENTRIES, pair_count(X) / d**2)))
    for rows in spans(0, X.shape[0], -(-X.shape[0] // runs) or 1):
        _add_products(X if runs == 1 else X[rows], None if weights is None else weights[rows], out)
    return out


def _add_products(X: CSR, weights: Array | None, out: Array) -> None:
    transpose = X.T.tocsr()
    work = pair_count(X) * 4 * ENTRY_COST
    threads = threads_for(work)
    # Row i of the triangle costs in proportion to i.
    count = int(max(4 * threads, work // WORK_PER_STEP))
    edges = np.unique((len(out) * np.sqrt(np.linspace(0, 1, count + 1))).astype(int)).tolist()
    run_tasks(
        lambda band: kernel.add_products(X, transpose, band[0], band[1], weights, out),
        list(pairwise(edges)),
        threads,
    )


def pair_count(X: CSR) -> float:
    """The products that `scatter` forms."""
    return float(np.square(np.diff(X.indptr), dtype=float).sum() / 2)


def row_norms(X: CSR, shift: Array | None, scale: Array | None) -> tuple[Array, Array]:
    """Squared norms of the rows of `(X - shift) * scale`, and the size of the terms of each."""
    d = X.shape[1]
    factors = np.ones(d) if scale is None else np.square(scale, dtype=float)
    centre = np.zeros(d) if shift is None else shift.astype(float)
    squares = type(X)((np.square(X.data, dtype=float), X.indices, X.indptr), shape=X.shape)
    sizes = squares @ factors + (factors * centre**2).sum()
    return sizes - 2 * (X @ (factors * centre)), sizes
