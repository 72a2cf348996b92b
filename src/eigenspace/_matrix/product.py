"""The projection kernel over a whole matrix of any kind."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._base.threads import WORK_PER_STEP, WORK_PER_THREAD, run_tasks, spans, threads_for
from .._base.types import Array, Rows, Tick
from .._input.arrays import raise_not_finite
from .._input.frames import is_sparse
from .._kernels import projection as kernel
from . import sparse
from .operand import CONVERTED_CELLS, FLOAT64, NATIVE, Operand, disk_spans, working_type
from .scatter import READ_COST

# Tasks for each thread, so that one that is held up does not keep the others waiting.
_TASKS_PER_THREAD = 20
# Tasks take a multiple of this many rows, which is a multiple of every tile's.
_ROW_UNIT = 96
# With this many rows, copying strided directions costs less than reading them in place.
_ROWS_TO_COPY = 128
# Values in a block of residuals, which stays in the second-level cache.
_RESIDUAL_CELLS = 2**15
# A difference of squared norms is trusted while it keeps this share of the larger.
_LEAST_SHARE = 1e-4


def multiply(
    operand: Operand,
    W: Array,
    out: Array,
    *,
    scale: Array | None = None,
    offset: Array | None = None,
    n_jobs: int | None = None,
    tick: Tick | None = None,
) -> bool:
    """Set `out = operand @ Wᴴ * scale + offset`, with products in the type of `W`.

    Returns whether all of it is finite.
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
    threads = threads_for(n * work_per_row, n_jobs)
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
            finite.append(kernel.project(block, W, target, scale, offset))
        if tick:
            tick(len(target))

    run_tasks(project_block, spans(0, n, rows), threads)
    return all(finite)


def times(operand: Operand, W: Array, n_jobs: int | None = None) -> Array:
    """`operand @ Wᴴ` in double precision, with products in the type of `W`."""
    out = np.empty((operand.values.shape[0], len(W)), working_type(W.dtype, single=False))
    multiply(operand, W, out, n_jobs=n_jobs)
    return out


def combine(coefficients: Array, rows: Operand, n_jobs: int | None = None) -> Array:
    """`coefficients @ rows` in double precision, with products in the type of `coefficients`."""
    shape = len(coefficients), rows.values.shape[1]
    out = np.empty(shape, working_type(coefficients.dtype, single=False))
    multiply(rows.T, coefficients.conj(), out.T, n_jobs=n_jobs)
    return out


def project(
    X: Rows,
    W: Array,
    dtype: DTypeLike,
    *,
    shift: Array | None = None,
    scale: Array | None = None,
    out_scale: Array | None = None,
    offset: Array | None = None,
    out: Array | None = None,
    n_jobs: int | None = None,
    tick: Tick | None = None,
) -> Array:
    """`((X - shift) * scale) @ Wᴴ * out_scale + offset`, computed in and returned as `dtype`."""
    W = np.asarray(W, dtype)
    n = X.shape[0]
    if out is None:
        out = np.empty((n, len(W)), dtype)
    if (
        type(X) is np.ndarray
        and n * W.size < WORK_PER_THREAD
        and X.dtype in NATIVE
        and W.dtype in NATIVE
        and tick is None
    ):  # a few rows must cost microseconds
        finite = kernel.project(
            (
                X,
                None if shift is None else np.ascontiguousarray(shift, dtype),
                None if scale is None else np.ascontiguousarray(scale, dtype),
                None,
                None,
            ),
            W,
            out,
            None if out_scale is None else np.ascontiguousarray(out_scale, FLOAT64),
            None if offset is None else np.ascontiguousarray(offset, FLOAT64),
        )
    elif is_sparse(X):
        finite = _project_sparse(X, W, shift, scale, out_scale, offset, out, n_jobs)
        if tick:
            tick(n)
    else:
        operand = Operand(X, shift, scale)
        finite = all(
            multiply(
                operand.block(span),
                W,
                out[span],
                scale=out_scale,
                offset=offset,
                n_jobs=n_jobs,
                tick=tick,
            )
            for span in ([slice(None)] if isinstance(X, np.ndarray) else disk_spans(X))
        )
    if not finite:
        raise_not_finite(X)
        raise ValueError(f"The result overflows {W.dtype}. Rescale X, or convert it to float64.")
    return out


def _project_sparse(
    X: Rows,
    W: Array,
    shift: Array | None,
    scale: Array | None,
    out_scale: Array | None,
    offset: Array | None,
    out: Array,
    n_jobs: int | None,
) -> bool:
    if W.dtype.kind == "c":
        raise ValueError("A model of complex data cannot take sparse input. Use X.toarray().")
    W = W.astype(FLOAT64)
    if scale is not None:
        W *= scale
    if out_scale is not None:
        W *= out_scale[:, None]
    added: Any = 0 if offset is None else offset
    if shift is not None:
        added = added - np.einsum("kj,j->k", W, shift)
    return sparse.multiply(sparse.as_csr(X), W, added, out, n_jobs)


def residual_norms(
    X: Rows,
    W: Array,
    *,
    shift: Array | None = None,
    scale: Array | None = None,
    n_jobs: int | None = None,
) -> Array:
    """The squared distance of each row of `(X - shift) * scale` from the span of W's rows."""
    dtype = working_type(np.result_type(X.dtype, W.dtype), single=False)
    W = np.asarray(W, dtype)
    if not is_sparse(X):
        norms = _residual_norms(Operand(X, shift, scale), W, n_jobs)
    else:
        X = sparse.as_csr(X)
        scores = project(X, W, dtype, shift=shift, scale=scale, n_jobs=n_jobs)
        with np.errstate(all="ignore"):
            totals, sizes = sparse.row_norms(X, shift, scale)
            norms = totals - np.einsum("ik,ik->i", scores, scores)
        cancelled = np.flatnonzero(norms < _LEAST_SHARE * sizes)
        for span in spans(0, len(cancelled), max(1, CONVERTED_CELLS // X.shape[1])):
            rows = Operand(X[cancelled[span]].toarray(), shift, scale)
            norms[cancelled[span]] = _residual_norms(rows, W, n_jobs)
    if not np.isfinite(norms).all():
        raise_not_finite(X)
        raise ValueError("The squared errors overflow float64. Rescale X.")
    return norms


def _residual_norms(operand: Operand, W: Array, n_jobs: int | None) -> Array:
    """From the residuals themselves: a difference of squared norms would lose small ones."""
    n, d = operand.values.shape
    norms = np.empty(n)
    back = np.ascontiguousarray(W.conj().T)

    def measure(span: slice) -> None:
        with np.errstate(all="ignore"):
            rows = operand.block(span).dense(W.dtype)
            gaps = times(Operand(times(Operand(rows), W, 1)), back, 1)
            gaps -= rows
            norms[span] = np.einsum("ij,ij->i", gaps.view(FLOAT64), gaps.view(FLOAT64))

    rows = min(max(_ROW_UNIT, _RESIDUAL_CELLS // d), max(1, CONVERTED_CELLS // d))
    run_tasks(measure, spans(0, n, rows), threads_for(2 * n * d * (len(W) + READ_COST), n_jobs))
    return norms
