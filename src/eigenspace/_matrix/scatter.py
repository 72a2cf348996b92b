"""The covariance kernel over a whole dense operand: sums of products, and sums of columns."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._base.execution import advance
from .._base.memory import aligned_zeros, require_memory
from .._base.threads import WORK_PER_STEP, run_tasks, spans, strand_count, threads_for
from .._base.types import Array
from .._kernels import covariance as kernel
from .operand import CONVERTED_CELLS, FLOAT64, Operand, working_type

# Threads take separate rows, each into its own total, while those copies fit in this many bytes.
# Past that they share one total, cut into squares, so memory does not grow as threads × d².
_PRIVATE_BYTES = 32 * 2**20
# Rows that a thread must have for a total of its own to cost less than a few percent.
_STRAND_ROWS = 2048
# The side of a square: wide enough that packing is a few percent of the products, and a multiple
# of every tile's width.
_WIDEST_SQUARE, _SQUARE_UNIT = 1056, 48
# Steps take a multiple of the kernel's own block of rows, which is deepest for bytes.
_ROW_UNIT, _BYTE_UNITS = 640, 2
# A step takes at most this share of what its strand has left. Long steps waste the least, as a
# step's first block is not fetched ahead, and short last ones let the threads end together.
_STEP_SHARE = 1 / 4
# Below this many multiply-adds, cutting the job into steps would take longer than doing it.
_ONE_CALL = 100_000
# Reading a value costs about as much as this many multiply-adds.
READ_COST = 8


def padded_count(count: int) -> int:
    return -(-count // kernel.PADDING) * kernel.PADDING


def _strands(n: int, count: int) -> list[slice]:
    return spans(0, n, -(-n // count))


def team_size(threads: int, size: int) -> int:
    """How many threads must share a total of `size` bytes, with room for an addend beside it."""
    return max(1, min(threads, -(-2 * threads * size // _PRIVATE_BYTES)))


def _steps(operand: Operand, rows: slice, columns: int, integers: bool) -> Iterator[slice]:
    unit = _ROW_UNIT * (_BYTE_UNITS if integers else 1)
    most = WORK_PER_STEP // (columns * (columns // 2 + READ_COST))
    if not operand.in_place:
        most = CONVERTED_CELLS // columns
    start = rows.start
    while start < rows.stop:
        count = max(1, min(most, int((rows.stop - start) * _STEP_SHARE)) // unit) * unit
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


def scatter(operand: Operand, dtype: np.dtype[Any], *, integers: bool = False) -> Array:
    """The lower triangle of `Bᵀ conj(B)`, in double precision. See `real_scatter`."""
    products = real_scatter(operand, dtype, integers)[0]
    return hermitian(products) if dtype.kind == "c" else products


def real_scatter(
    operand: Operand, dtype: np.dtype[Any], integers: bool, report: bool = False
) -> tuple[Array, Array]:
    """The lower triangle of `Bᵀ B`, and `Bᵀ row_scale`, a complex column counting as two.

    Products are formed in `dtype`, or exactly if the values are `integers` within ±255. With
    `report`, the rows count as progress.
    """
    n, d = operand.values.shape
    parts = 2 if dtype.kind == "c" else 1
    width, size = parts * d, dtype.itemsize // parts
    padded = padded_count(width)
    work = n * width * (width / 2 + READ_COST)
    threads = threads_for(work)
    if threads == 1 and work < _ONE_CALL and operand.in_place:
        products, sums = np.zeros((d, padded)), np.zeros(padded)
        block = operand if operand.row_scale is None else operand.block(slice(None))
        kernel.add_products(block.ready(dtype), None, products, sums, size, integers)
        if report:
            advance(n)
        return products[:, :d], sums[:d]

    require_square(width)
    count = min(strand_count(threads), n // _STRAND_ROWS, _PRIVATE_BYTES // (8 * width * padded))
    count = max(1, count)
    # Squares are handed out as threads come free, so there are several for each.
    cuts = max(-(-width // _WIDEST_SQUARE), math.isqrt(8 * threads // count) * (count < threads))
    bands = spans(0, d, -(-width // (cuts * _SQUARE_UNIT)) * _SQUARE_UNIT // parts)
    totals = [
        (aligned_zeros(width * padded).reshape(width, padded), np.zeros(padded))
        for _ in range(count)
    ]

    def add_square(task: tuple[slice, tuple[Array, Array], slice, slice]) -> Iterator[None]:
        rows, (products, sums), left, right = task
        out = products[parts * left.start :, parts * right.start :]
        side = parts * bands[0].stop
        # A new page that is read before it is written faults twice, and stops every core.
        out[: parts * (left.stop - left.start), : parts * (right.stop - right.start)] = 0
        for step in _steps(operand, rows, side, integers):
            block = operand.block(step, left).ready(dtype)
            if left is right:
                kernel.add_products(block, None, out, sums[parts * left.start :], size, integers)
            else:
                other = operand.block(step, right).ready(dtype)
                kernel.add_products(block, other, out, None, size, integers)
            if report and left is right is bands[-1]:
                advance(step.stop - step.start)
            yield

    squares = [(left, right) for i, left in enumerate(bands) for right in bands[:i]]
    squares += [(band, band) for band in bands]  # half the work each, so they go last
    strands = list(zip(_strands(n, count), totals, strict=False))
    run_tasks(add_square, [(*strand, *square) for square in squares for strand in strands], threads)

    products, sums = totals[0]
    with np.errstate(all="ignore"):  # the caller looks for what is not finite
        for more_products, more_sums in totals[1:]:
            products += more_products
            sums += more_sums
    return products[:, :width], sums[:width]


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
    team = team_size(threads, 16 * width)
    strands, bands = _strands(n, threads // team), spans(0, d, padded_count(-(-d // team)))
    totals = np.zeros((len(strands), 2, padded_count(width)))
    cells = WORK_PER_STEP // READ_COST if operand.in_place else CONVERTED_CELLS
    rows = max(1, cells * team // width)

    def add_band(task: tuple[int, slice]) -> Iterator[None]:
        number, band = task
        sums, squares = totals[number, :, band.start * width // d :]
        for step in spans(strands[number].start, strands[number].stop, rows):
            kernel.add_sums(operand.block(step, band).ready(dtype), sums, squares)
            yield

    run_tasks(
        add_band, [(number, band) for number in range(len(strands)) for band in bands], threads
    )
    with np.errstate(all="ignore"):
        sums, squares = totals.sum(axis=0)[:, :width]
        return sums.view(dtype), squares if width == d else squares[::2] + squares[1::2]
