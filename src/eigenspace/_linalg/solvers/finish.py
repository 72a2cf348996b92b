"""From any solver's eigenpairs to components: null directions, completion, and signs."""

import numpy as np

from ..._base.memory import require_memory
from ..._base.types import Array
from ..._kernels.projection import orient
from ..._matrix.operand import EPSILON32, EPSILON64
from ..orthogonal import cholesky_qr, combinations, gram_schmidt, inner_products, project_out
from .problem import Problem, Retry, Solution

# An axis this close to the span of the earlier components leaves only rounding noise.
_SPANNED = 1e-6
# Axes that are orthogonalised together, so that most of the work is matrix products.
_AXES = 48
# The overlap with an earlier component that one more projection can safely take out of a new one.
_MOST_LEAK = 1e-4

_NO_NULLS = np.empty(0, np.intp)


def arithmetic_floor(largest: float, d: int) -> float:
    """The variance that float64 arithmetic alone can leave in a null direction."""
    return (10 * d * EPSILON64) ** 2 * largest


def find_nulls(problem: Problem, values: Array, vectors: Array) -> Array:
    """The positions of the directions that have no more variance than rounding explains."""
    floor: float | Array = (
        arithmetic_floor(float(values[0]), vectors.shape[1]) if len(values) else 0
    )
    if len(values) and problem.columns is not None:
        weight, offsets = problem.columns.weight, problem.offsets()
        # Values are sums of squares, so a mean square counts once for each degree of freedom.
        factor = problem.input_epsilon**2 * problem.divisor
        largest = float(np.maximum.reduce(offsets))
        if values[-1] > floor + factor * (problem.total / weight + largest * largest):
            return _NO_NULLS
        offsets[problem.squares == 0] = 0
        noise = factor * (problem.squares / weight + offsets**2)
        floor = floor + np.einsum("kj,kj,j->k", vectors, vectors.conj(), noise).real
    return np.flatnonzero(values <= floor)


def without_nulls(solution: Solution) -> Solution | Retry:
    """The solution less its null directions, unless a real one may be hidden behind them."""
    pairs = solution.pairs
    if not len(nulls := find_nulls(solution.problem, pairs.values, pairs.vectors)):
        return solution
    if not pairs.complete:
        return Retry.ALL_PAIRS
    values, vectors = np.delete(pairs.values, nulls), np.delete(pairs.vectors, nulls, axis=0)
    return solution._replace(pairs=pairs._replace(values=values, vectors=vectors))


def components(solution: Solution, k: int) -> Array:
    """`k` orthonormal rows with their signs fixed; those past the rank are null directions."""
    vectors = solution.pairs.vectors
    if k != len(vectors):
        vectors = vectors[:k] if k < len(vectors) else _completed(vectors, k)
    return _oriented(vectors, solution.problem.input_epsilon)


def _completed(vectors: Array, k: int) -> Array:
    """Orthonormal rows extended to `k` by the coordinate axes, in order."""
    count, d = vectors.shape
    require_memory(k * d * vectors.itemsize, f"Keeping {k:,} components", "Lower n_components.")
    rows = np.empty((k, d), vectors.dtype)
    rows[:count] = vectors
    first, size = 0, _AXES
    while count < k:
        axes = np.eye(min(size, k - count, d - first), d, first, rows.dtype)
        new = gram_schmidt(project_out(axes, rows[:count]), _SPANNED, k - count)
        # A short remainder has magnified what rounding left of the earlier rows. A run of them can
        # magnify it until a spanned axis passes for a new one, so then fewer are taken at a time.
        along = inner_products(new, rows[:count])
        if len(axes) > 1 and np.abs(along).max(initial=0) > _MOST_LEAK:
            size = len(axes) // 2
            continue
        new = cholesky_qr(new - combinations(along, rows[:count]))
        rows[count : count + len(new)] = new
        first, count, size = first + len(axes), count + len(new), _AXES
    return rows


def _oriented(vectors: Array, input_epsilon: float) -> Array:
    """Each row with its largest entry real and positive; of equals to rounding, the first."""
    tie = min(max(input_epsilon, EPSILON64), EPSILON32) ** 0.5
    if vectors.dtype.kind == "f":
        # A few rows of a larger matrix are copied, so that the model does not keep it alive.
        rows = vectors if vectors.base is None and vectors.flags.c_contiguous else vectors.copy()
        orient(rows, tie)
        return rows
    sizes = np.abs(vectors)
    first = (sizes >= (1 - tie) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    chosen = np.arange(len(vectors)), first
    size = sizes[chosen]
    result: Array = np.multiply(vectors, (size / vectors[chosen])[:, None], order="C")
    result[chosen] = size
    return result
