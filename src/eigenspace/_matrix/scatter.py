"""The covariance kernel over a whole dense operand: sums of products, and sums of columns."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._base.execution import advance
from .._base.memory import aligned_zeros, require_memory
from .._base.threads import (
    WORK_PER_STEP,
    WORK_PER_THREAD,
    run_tasks,
    shares,
    spans,
    strand_count,
    threads_for,
)
from .._base.types import Array
from .._kernels.pca import covariance as kernel
from .arithmetic import Plain, Rounding, Totals
from .operand import CONVERTED_CELLS, FLOAT64, Operand, working_type

# Threads take separate rows, each into its own total, while those copies fit in this many bytes.
# Past that they share one total, cut into squares, so memory does not grow as threads × d².
_PRIVATE_BYTES = 32 * 2**20
# Rows that a thread must have for a total of its own to cost less than a few percent.
_STRAND_ROWS = 2048
# The side of a square: wide enough that packing is a few percent of the products, and a multiple
# of every tile's width.
_WIDEST_SQUARE, _SQUARE_UNIT = 1056, 48
# Steps take a multiple of the kernel's own block of rows.
_ROW_UNIT = 640
# A step takes at most this share of what its strand has left. Long steps waste the least, as a
# step's first block is not fetched ahead, and short last ones let the threads end together.
# Where each thread has several tasks, they even out its time, and the share is the larger one.
_STEP_SHARE, _LONG_STEP_SHARE, _SEVERAL_TASKS = 1 / 4, 1 / 2, 3
# Below this many multiply-adds, cutting the job into steps would take longer than doing it.
_ONE_CALL = 100_000
# Reading a value costs about as much as this many multiply-adds.
READ_COST = 8
# And adding a float64 value of one thread's running total to another's, this many.
SUM_COST = 32


def padded_count(count: int) -> int:
    return -(-count // kernel.PADDING) * kernel.PADDING


def _strands(n: int, count: int) -> list[slice]:
    return spans(0, n, -(-n // count))


def team_size(threads: int, size: int) -> int:
    """How many threads must share a total of `size` bytes, with room for an addend beside it."""
    return max(1, min(threads, -(-2 * threads * size // _PRIVATE_BYTES)))


def _steps(arithmetic: Plain, rows: slice, columns: int, share: float) -> Iterator[slice]:
    unit = _ROW_UNIT * arithmetic.units_per_step
    row_work = columns * (columns // 2 + READ_COST)
    most = WORK_PER_STEP // row_work
    if not arithmetic.in_place:
        most = CONVERTED_CELLS // columns
    least = WORK_PER_THREAD // row_work
    start = rows.start
    while start < rows.stop:
        count = max(1, min(most, max(least, int((rows.stop - start) * share))) // unit) * unit
        yield slice(start, min(start + count, rows.stop))
        start += count


def require_square(d: int, itemsize: int = 8) -> None:
    """Refuse a d × d problem that cannot be held, along with the solver's copy of it."""
    if d > 1024:
        require_memory(
            3 * d * d * itemsize,
            f"Solving a {d:,} × {d:,} covariance or Gram matrix",
            "PCA with few components, on rows in memory or memory-mapped, does not need one.",
        )


def scatter(operand: Operand, dtype: np.dtype[Any]) -> Array:
    """The lower triangle of `Bᵀ conj(B)` in double precision, from products in `dtype`."""
    return accounted_scatter(Plain(operand, dtype))[0]


def accounted_scatter(arithmetic: Plain) -> tuple[Array, Rounding | None]:
    """The same in any arithmetic, with the account of its rounding."""
    products, _, rounding = real_scatter(arithmetic)
    return hermitian(products) if arithmetic.parts == 2 else products, rounding


def real_scatter(arithmetic: Plain, report: bool = False) -> tuple[Array, Array, Rounding | None]:
    """The lower triangle of `Bᵀ B`, `Bᵀ row_scale` and the rounding.

    A complex column counts as two. With `report`, the rows count as progress.
    """
    operand, parts = arithmetic.operand, arithmetic.parts
    n, d = operand.values.shape
    width = parts * d
    padded = padded_count(width)
    work = n * width * (width / 2 + READ_COST)
    threads = threads_for(work)
    if threads == 1 and work < _ONE_CALL and type(arithmetic) is Plain and operand.in_place:
        products, sums = np.zeros((d, padded)), np.zeros(padded)
        block = operand if operand.row_scale is None else operand.block(slice(None))
        size = arithmetic.dtype.itemsize
        kernel.add_products(block.ready(arithmetic.dtype), None, size, products, sums)
        if report:
            advance(n)
        return products[:, :d], sums[:d], None

    require_square(width)
    count = min(strand_count(threads), n // _STRAND_ROWS, _PRIVATE_BYTES // (8 * width * padded))
    count = max(1, count)
    # Squares are handed out as threads come free, so there are several for each.
    cuts = max(-(-width // _WIDEST_SQUARE), math.isqrt(8 * threads // count) * (count < threads))
    bands = spans(0, d, -(-width // (cuts * _SQUARE_UNIT)) * _SQUARE_UNIT // parts)
    # Each strand has its products, and the three vectors of `Totals`.
    totals = [
        (aligned_zeros(width * padded).reshape(width, padded), np.zeros((3, padded)))
        for _ in range(count)
    ]

    def add_square(task: tuple[slice, tuple[Array, Array], slice, slice]) -> Iterator[None]:
        rows, (products, vectors), left, right = task
        out = products[parts * left.start :, parts * right.start :]
        # A new page that is read before it is written faults twice, and stops every core.
        out[: parts * (left.stop - left.start), : parts * (right.stop - right.start)] = 0
        for step in _steps(arithmetic, rows, parts * bands[0].stop, share):
            if left is right:
                arithmetic.add(step, left, None, Totals(out, *vectors[:, parts * left.start :]))
            else:
                arithmetic.add(step, left, right, Totals(out))
            if report and left is right is bands[-1]:
                advance(step.stop - step.start)
            yield

    squares = [(left, right) for i, left in enumerate(bands) for right in bands[:i]]
    squares += [(band, band) for band in bands]  # half the work each, so they go last
    strands = list(zip(_strands(n, count), totals, strict=False))
    tasks = [(*strand, *square) for square in squares for strand in strands]
    share = _LONG_STEP_SHARE if len(tasks) >= _SEVERAL_TASKS * threads else _STEP_SHARE
    run_tasks(add_square, tasks, threads)

    products, vectors = totals[0]
    if count > 1:
        _add_to_first([own for own, _ in totals])
        _add_to_first([own for _, own in totals])
    products, vectors = products[:, :width], vectors[:, :width]
    return products, vectors[0], arithmetic.finish(Totals(products, *vectors))


def _add_to_first(totals: list[Array]) -> None:
    """The other totals, in place."""

    def add_rows(rows: slice) -> None:
        with np.errstate(all="ignore"):  # the caller looks for what is not finite
            for more in totals[1:]:
                totals[0][rows] += more[rows]

    threads = threads_for(SUM_COST * totals[0].size * (len(totals) - 1))
    run_tasks(add_rows, shares(len(totals[0]), threads), threads)


def hermitian(products: Array) -> Array:
    """From the products of interleaved real and imaginary parts."""
    result = np.empty((len(products) // 2,) * 2, np.complex128)
    with np.errstate(all="ignore"):
        np.add(products[::2, ::2], products[1::2, 1::2], out=result.real)
        np.subtract(products[1::2, ::2], products[::2, 1::2], out=result.imag)
    np.fill_diagonal(result.imag, 0)
    return result


def column_sums(operand: Operand) -> tuple[Array, Array]:
    """`Bᵀ row_scale` and each column's sum of squared magnitudes, formed in double precision."""
    n, d = operand.values.shape
    dtype = working_type(operand.values.dtype, single=False)
    width = d if dtype == FLOAT64 else 2 * d
    threads = threads_for(n * width * READ_COST)
    team = threads if n < d else team_size(threads, 16 * width)
    strands, bands = _strands(n, threads // team), spans(0, d, padded_count(-(-d // team)))
    totals = np.empty((len(strands), 2, padded_count(width)))
    cells = WORK_PER_STEP // READ_COST if operand.in_place else CONVERTED_CELLS
    rows = max(1, cells * team // width)

    def add_band(task: tuple[int, slice]) -> Iterator[None]:
        number, band = task
        own = totals[number, :, band.start * width // d : padded_count(band.stop * width // d)]
        own.fill(0)
        sums, squares = own
        for step in spans(strands[number].start, strands[number].stop, rows):
            kernel.add_sums(operand.block(step, band).ready(dtype), sums, squares)
            yield

    run_tasks(
        add_band, [(number, band) for number in range(len(strands)) for band in bands], threads
    )
    with np.errstate(all="ignore"):
        sums, squares = functools.reduce(operator.iadd, totals)[:, :width]
        return sums.view(dtype), squares if width == d else squares[::2] + squares[1::2]
