"""The projection kernel over a whole dense operand."""

import mmap

import numpy as np

from .._base.execution import advance
from .._base.threads import WORK_PER_STEP, WORK_PER_THREAD, run_tasks, shares, spans, threads_for
from .._base.types import Array
from .._kernels.pca import projection as kernel
from .operand import CONVERTED_CELLS, FLOAT64, Operand, working_type
from .scatter import READ_COST

# Tasks for each thread, so that one that is held up does not keep the others waiting.
_TASKS_PER_THREAD = 20
# Tasks take a multiple of this many rows, which is a multiple of every tile's.
_ROW_UNIT = 96
# With this many rows, copying strided directions costs less than reading them in place.
_ROWS_TO_COPY = 128
# Directions are orthonormal only to their rounding, so a projection leaves a trace of what it took.
# It is repeated while the rest is below this share of that, squared, and at most so many times.
_LEAST_LEFT, _MOST_PROJECTIONS = 1e-8, 5
# Values in a block of residuals, which stays in the second-level cache.
_RESIDUAL_CELLS = 2**15
# Multiply-adds that take as long as clearing a byte of a new page.
_FAULT_WORK = 2


def multiply(
    operand: Operand,
    W: Array,
    out: Array,
    scale: Array | None = None,
    offset: Array | None = None,
    report: bool = False,
    same_bits: bool = False,
) -> bool:
    """Set `out = operand @ Wᴴ * scale + offset`, with products in the type of `W`.

    Returns whether all of it is finite. With `report`, the rows count as progress. With
    `same_bits`, a real row gives the same bits in any batch.
    """
    (n, d), dtype = operand.values.shape, W.dtype
    if not out.size:
        return True
    if dtype.kind == "c":
        # Against interleaved parts, the rows of W give the real part and those of iW the imaginary.
        W = np.stack([W, 1j * W], axis=1).reshape(-1, d).copy().view(W.real.dtype)
        scale = None if scale is None else np.repeat(scale, 2)
        offset = None if offset is None else np.array(offset, np.complex128).view(FLOAT64)
    elif n >= _ROWS_TO_COPY and W.strides[1] != W.itemsize and W.size <= CONVERTED_CELLS:
        W = np.ascontiguousarray(W)
    scale = None if scale is None else np.ascontiguousarray(scale, FLOAT64)
    offset = None if offset is None else np.ascontiguousarray(offset, FLOAT64)

    work_per_row = W.size + READ_COST * sum(W.shape)
    threads = threads_for(n * work_per_row)
    rows = WORK_PER_STEP // work_per_row
    if threads > 1:
        share = max(n // (threads * _TASKS_PER_THREAD), WORK_PER_THREAD // work_per_row)
        rows = min(rows, share)
    if not operand.in_place:
        rows = min(rows, CONVERTED_CELLS // d)
    rows = -(-max(rows, 1) // _ROW_UNIT) * _ROW_UNIT
    if not operand.in_place and rows * d > 2 * CONVERTED_CELLS:
        rows = max(1, CONVERTED_CELLS // d)
    finite = []

    def project_block(span: slice) -> None:
        block, target = operand.block(span).ready(dtype), out[span]
        if dtype.kind == "c":
            parts = np.empty((len(target), len(W)), target.real.dtype)
            finite.append(kernel.project(block, W, parts, scale, offset))
            target[:] = parts.view(target.dtype)
        else:
            finite.append(kernel.project(block, W, target, scale, offset, same_bits))
        if report:
            advance(len(target))

    run_tasks(project_block, spans(0, n, rows), threads)
    return all(finite)


def times(operand: Operand, W: Array) -> Array:
    """`operand @ Wᴴ` in double precision, with products in the type of `W`."""
    out = np.empty((operand.values.shape[0], len(W)), working_type(W.dtype, single=False))
    multiply(operand, W, out)
    return out


def _take_pages(out: Array) -> None:
    """Have threads fault in their shares of new memory. Tasks that each write to every row would
    all wait for the same pages."""
    pages = out.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE]
    threads = threads_for(out.nbytes * _FAULT_WORK)
    if threads > 1:
        run_tasks(lambda share: np.copyto(pages[share], 0), shares(len(pages), threads), threads)


def combine(coefficients: Array, rows: Operand) -> Array:
    """`coefficients @ rows` in double precision, with products in the type of `coefficients`."""
    shape = len(coefficients), rows.values.shape[1]
    out = np.empty(shape, working_type(coefficients.dtype, single=False))
    _take_pages(out)
    multiply(rows.T, coefficients.conj(), out.T)
    return out


def residual_norms(operand: Operand, W: Array) -> Array:
    """Squared distances from the span of W's rows. A difference of norms would lose small ones."""
    n, d = operand.values.shape
    norms = np.empty(n)
    back = np.ascontiguousarray(W.conj().T)

    def measure(span: slice) -> None:
        with np.errstate(all="ignore"):
            rows = operand.block(span).dense(W.dtype)
            for _ in range(_MOST_PROJECTIONS):
                scores = times(Operand(rows), W)
                rows = np.subtract(rows, taken := times(Operand(scores), back), out=taken)
                norms[span] = np.einsum("ij,ij->i", rows.view(FLOAT64), rows.view(FLOAT64))
                parts = scores.view(FLOAT64)
                if not (norms[span] < _LEAST_LEFT * np.einsum("ik,ik->i", parts, parts)).any():
                    break

    rows = min(max(_ROW_UNIT, _RESIDUAL_CELLS // d), max(1, CONVERTED_CELLS // d))
    run_tasks(measure, spans(0, n, rows), threads_for(2 * n * d * (len(W) + READ_COST)))
    return norms
