"""The leading eigenpairs of a real tridiagonal matrix, in time proportional to their size.

Each vector is found on its own, many to a register. Those of close eigenvalues then overlap a
little, which is mended. The result is checked, and LAPACK takes over if it fails.
"""

import functools

import numpy as np

from .._base.memory import aligned_zeros
from .._base.threads import run_tasks, spans, threads_for
from .._base.types import Array
from .._kernels.pca import tridiagonal as kernel
from .._matrix.operand import EPSILON64
from .._matrix.scatter import padded_count
from .lapack import inverse_iteration, tridiagonal_eigenpairs
from .orthogonal import combinations, complement, inner_products, random_signs

# A row of the matrix costs about this many multiply-adds for each eigenvalue, and for each vector.
_VALUE_WORK, _VECTOR_WORK = 500, 200
# Pairs in a task: a multiple of what any instruction set takes at once.
_TASK = 32
# Eigenvalues are repeated if their gap is below this share of the largest. LAPACK's inverse
# iteration parts their vectors, while they are no more than this many or this share of them all.
_REPEATED, _FEW_REPEATED, _REPEATED_SHARE = 1e-11, 32, 1 / 16
# Pairs are rejected past this residual, as a share of the largest value, or these overlaps.
_MOST_RESIDUAL, _MOST_SKEW = 8 * EPSILON64, 1e-13
# Vectors are mended in blocks of this many, each against the one before, or else against all.
_MENDED = 32


def _bound(diagonal: Array, off: Array) -> float:
    """On the size of every eigenvalue."""
    return float(np.abs(diagonal).max() + 2 * np.abs(off).max())


def least_value(diagonal: Array, off: Array) -> float:
    value = np.empty(1)
    kernel.bisect(diagonal, off, _bound(diagonal, off), len(diagonal) - 1, value)
    return float(value[0])


def leading_pairs(diagonal: Array, off: Array, k: int, every: Array | None) -> tuple[Array, Array]:
    """The `k` largest eigenvalues, and their vectors as rows padded to `padded_count`.

    `every` is all the eigenvalues, descending, if they are known. Entries are near 1 at most.
    """
    size = len(diagonal)
    vectors = aligned_zeros(k * padded_count(size)).reshape(k, -1)
    bound = _bound(diagonal, off)
    values = np.empty(k) if every is None else every[:k].copy()
    residuals = np.zeros(k)
    rank = _rank(diagonal, off, _MOST_RESIDUAL * bound, k)

    def find(span: slice) -> None:
        if every is None:
            kernel.bisect(diagonal, off, bound, span.start, values[span])
        kernel.twist(diagonal, off, values[span], vectors[span], residuals[span])

    work = rank * size * (_VECTOR_WORK + _VALUE_WORK * (every is None))
    run_tasks(find, spans(0, rank, _TASK), threads_for(work))
    exact = (residuals <= _MOST_RESIDUAL * bound).all()
    if exact and _parted(diagonal, off, values[:rank], vectors[:rank]) and _mended(vectors[:rank]):
        if rank < k:
            values[rank:] = 0
            vectors[rank:, :size] = complement(vectors[:rank, :size].T)[: k - rank]
        return values, vectors
    values, rows = tridiagonal_eigenpairs(diagonal, off)
    vectors[:, :size] = rows[:k]
    vectors[:, size:] = 0
    return values[:k], vectors


def _rank(diagonal: Array, off: Array, rounding: float, k: int) -> int:
    """How many of the first `k` pairs must be found. If many values after them are only `rounding`,
    any basis of the space that is left will do for those."""
    if k <= 2 * _FEW_REPEATED:
        return k
    below = [kernel.count_below(diagonal, off, shift) for shift in (-rounding, rounding)]
    rank = len(diagonal) - below[1]
    return rank if not below[0] and 0 < rank < k - _FEW_REPEATED else k


def _parted(diagonal: Array, off: Array, values: Array, vectors: Array) -> bool:
    """Give repeated eigenvalues vectors of their own, in place, if that can be done."""
    close = np.diff(values) > -_REPEATED * values[0]
    if not close.any():
        return True
    repeated = np.flatnonzero(np.append(close, False) | np.append(False, close))
    if len(repeated) > max(_FEW_REPEATED, _REPEATED_SHARE * len(diagonal)):
        return False
    values[:] = np.sort(values)[::-1]
    found = inverse_iteration(diagonal, off, values[repeated])
    residuals = found * (diagonal - values[repeated, None])
    residuals[:, 1:] += found[:, :-1] * off
    residuals[:, :-1] += found[:, 1:] * off
    vectors[repeated, : len(diagonal)] = found
    return bool(np.abs(residuals).max() <= _MOST_RESIDUAL * values[0])


def _mended(vectors: Array) -> bool:
    """Take small overlaps out of the rows, in place. Returns whether they are then orthonormal."""
    k = len(vectors)
    signs = random_signs(k)

    def mend(reach: int, block: slice) -> None:
        kernel.mend(vectors, max(block.start - reach, 0), block.start, block.stop)

    blocks = spans(0, k, _MENDED)
    threads = threads_for(8 * _MENDED * vectors.size)
    # Blocks that do not read each other are mended at once.
    near = _MENDED, [blocks[::2], blocks[1::2]]
    far = k, [[block] for block in blocks]
    for reach, rounds in (near, far):
        for apart in rounds:
            run_tasks(functools.partial(mend, reach), apart, threads)
        # With random signs, each entry sums the overlaps of one row.
        skew = inner_products(combinations(signs, vectors), vectors) - signs
        if np.abs(skew).max() <= _MOST_SKEW:
            return True
    return False
