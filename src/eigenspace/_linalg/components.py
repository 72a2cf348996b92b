"""From any solver's eigenpairs to components: completion with null directions, and signs."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from .._base.memory import require_memory
from .._base.threads import run_tasks, shares, threads_for
from .._base.types import Array
from .._kernels.pca.directions import orient
from .._matrix.operand import EPSILON32, EPSILON64
from .._matrix.scatter import SUM_COST
from .cholesky import inverse_factor
from .orthogonal import (
    cholesky_qr,
    combinations,
    complement,
    inner_products,
    project_out,
    row_norms,
)
from .problem import Solution

# An axis with no more than this share of its square outside the earlier components is spanned.
_SPANNED = 1e-12
# Axes that are orthogonalised together, so that most of the work is matrix products: at most
# this many, and so many for each row that is wanted.
_AXES, _TRIED = 160, 16
# The most that a block of axes may magnify squared rounding: so that it is still only rounding, and
# so that one more projection mends it.
_SLIGHT_GROWTH, _MOST_GROWTH = 8, 1e6


def components(solution: Solution, k: int, dtype: np.dtype[Any]) -> Array:
    """`k` orthonormal rows with their signs fixed; those past the rank are null directions."""
    vectors = solution.pairs.vectors
    count, d = vectors.shape
    tie = min(max(solution.problem.input_epsilon, EPSILON64), EPSILON32) ** 0.5
    # A few rows of a larger matrix are copied, so that the model does not keep it alive.
    is_own = vectors.base is None and vectors.flags.c_contiguous
    if is_own and k == count and vectors.dtype == dtype:
        rows = vectors
    else:
        require_memory(k * d * vectors.itemsize, f"Keeping {k:,} components", "Lower n_components.")
        rows = np.empty((k, d), dtype)
    done = 0
    for block in chain([vectors[:k]], _null_directions(vectors, k - count)):
        _orient(block, tie, rows[done : done + len(block)])
        done += len(block)
    return rows


def _null_directions(vectors: Array, count: int) -> Iterator[Array]:
    """Blocks of `count` more orthonormal rows, from the coordinate axes in order.

    Once an axis has been taken, every later row is zero there. So the earlier rows matter only
    through `spanning`, a basis of what they span beside those axes, which never grows.
    """
    d = vectors.shape[1]
    spanning = vectors
    is_taken = np.zeros(d, bool)
    tried = 0  # the first columns of `spanning`, whose axes are spanned
    while count > 0:
        axes = slice(tried, tried + min(_AXES, _TRIED * count))
        along = np.ascontiguousarray(spanning[:, axes].conj().T)
        mixing, taken, used = _gram_schmidt_of_axes(along, count)
        is_steep = row_norms(mixing).max(initial=0) ** 2 > _SLIGHT_GROWTH
        if is_steep and spanning is vectors:
            # Their overlaps, if only those of float32, could pass for the rest of a spanned axis.
            spanning = cholesky_qr(vectors)
            continue
        first, tried = tried, tried + used - len(taken)
        if not len(taken):
            continue
        new = combinations(combinations(-mixing, along[:used]), spanning)
        new[:, first : first + used] += mixing
        if is_steep:
            new = cholesky_qr(project_out(new, spanning))
        yield _spread(new, is_taken)
        count -= len(new)
        if not count:
            return
        taken += first
        is_taken[np.flatnonzero(~is_taken)[taken]] = True
        if is_steep:
            both = np.concatenate([spanning, new])
            spanning = combinations(complement(both[:, taken]), np.delete(both, taken, axis=1))
        else:  # the new rows then lie in what is left of the earlier ones, to rounding
            spanning = cholesky_qr(cholesky_qr(np.delete(spanning, taken, axis=1)))


def _spread(rows: Array, is_zero: Array) -> Array:
    """The rows with columns of zeros put in."""
    if not is_zero.any():
        return rows
    wide = np.zeros((len(rows), len(is_zero)), rows.dtype)
    wide[:, ~is_zero] = rows
    return wide


def _gram_schmidt_of_axes(along: Array, most: int) -> tuple[Array, Array, int]:
    """Orthonormalise what is left of some axes, given their parts `along` orthonormal rows.

    Returns each new row as a mix of what is left of the axes, the axes that gave one, and how many
    were dealt with, which is at least one.
    """
    gram = np.eye(len(along), dtype=along.dtype)
    gram -= inner_products(along, along) if along.size else 0
    pivots, mixing = inverse_factor(gram, _SPANNED)
    taken = np.flatnonzero(pivots)
    too_steep = row_norms(mixing[taken[1:]]) ** 2 > _MOST_GROWTH
    count = min(most, 1 + too_steep.argmax() if too_steep.any() else len(taken))
    used = int(taken[count]) if count < len(taken) else len(pivots)
    return mixing[taken[:count], :used], taken[:count], used


def _orient(vectors: Array, tie: float, out: Array) -> None:
    """Give each row's largest entry a phase of 0; of those within the share `tie`, the first."""
    if vectors.dtype.kind == out.dtype.kind == "f":
        rows = np.ascontiguousarray(vectors)
        threads = threads_for(SUM_COST * rows.size)
        run_tasks(lambda own: orient(rows[own], tie, out[own]), shares(len(rows), threads), threads)
        return
    sizes = np.abs(vectors)
    first = (sizes >= (1 - tie) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    chosen = np.arange(len(vectors)), first
    size = sizes[chosen]
    np.multiply(vectors, (size / vectors[chosen])[:, None], out=out, casting="same_kind")
    out[chosen] = size
