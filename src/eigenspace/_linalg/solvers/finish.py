"""From any solver's eigenpairs to components: null directions, completion, and signs."""

import numpy as np

from ..._base.memory import require_memory
from ..._base.types import Array
from ..._kernels.projection import orient
from ..._matrix.operand import EPSILON32, EPSILON64
from ..lapack import diagonal_outline
from ..orthogonal import cholesky_qr, combinations, gram_schmidt, inner_products, project_out
from .problem import ROUNDING, Eigenpairs, Problem, Retry, Solution, arithmetic_floor, spacing

# An axis this close to the span of the earlier components leaves only rounding noise.
_SPANNED = 1e-6
# Axes that are orthogonalised together, so that most of the work is matrix products.
_AXES = 48
# The overlap with an earlier component that one more projection can safely take out of a new one.
_MOST_LEAK = 1e-4

# Columns cancel in a direction whose variance is below this share of that of its terms.
_CANCELLED = 1e-7

_NO_NULLS = np.empty(0, np.intp)


def _above_rounding(problem: Problem, value: float) -> bool:
    """A quick test that no direction with this eigenvalue can be null."""
    most = ROUNDING**2 * problem.request.wear * problem.total
    if problem.columns is not None:
        largest = float(np.maximum.reduce(problem.offsets()))
        size = problem.total / problem.columns.weight + len(problem.mean) * largest * largest
        most += problem.input_epsilon**2 * problem.divisor * size
    return value > most


def _input_rounding(problem: Problem) -> tuple[Array, Array]:
    """Each column's sum of squares from one rounding of the input, and from several."""
    if problem.columns is None:
        return (np.zeros(len(problem.mean)),) * 2
    varied, epsilon = problem.squares > 0, problem.input_epsilon
    sizes = np.hypot(np.sqrt(problem.squares / problem.columns.weight), problem.offsets()) * varied
    scale = 1 if problem.scale is None else np.where(varied, problem.scale, 1)
    one = spacing(sizes * scale, epsilon) / scale / 2
    return problem.divisor * one**2, problem.divisor * (epsilon * sizes) ** 2


def find_nulls(problem: Problem, values: Array, vectors: Array) -> Array:
    """The positions of the directions that have no more variance than rounding explains.

    That is one rounding of their own columns, or several where these cancel, as a column that was
    worked out from others does; and the solver's own.
    """
    if not len(values) or _above_rounding(problem, np.minimum.reduce(values)):
        return _NO_NULLS
    floor = arithmetic_floor(vectors, np.sqrt(problem.squares))
    shares = np.abs(vectors) ** 2
    one, several = (np.einsum("kj,j->k", shares, noise) for noise in _input_rounding(problem))
    cancelled = np.minimum(several, _CANCELLED / ROUNDING**2 * floor)
    return np.flatnonzero(values <= problem.request.wear * floor + np.maximum(one, cancelled))


def outside_shares(vectors: Array) -> Array:
    """The share of each axis that is outside the span of the rows; 0 if rounding could be all."""
    shares = 1 - np.einsum("kj,kj->j", vectors, vectors.conj())
    return np.where(shares.real > 16 * np.finfo(vectors.dtype).eps, shares.real, 0)


def tail_may_be_null(problem: Problem, tail: float, vectors: Array) -> bool:
    """Whether rounding could explain all the variance that these directions leave."""
    if _above_rounding(problem, tail):
        return False
    noise = _input_rounding(problem)[1] + ROUNDING**2 * problem.request.wear * problem.squares
    return bool(tail <= (outside_shares(vectors) * noise).sum())


def without_nulls(solution: Solution) -> Solution | Retry:
    """The solution less its null directions, unless real ones may be hidden behind them."""
    problem, pairs = solution.problem, solution.pairs
    if len(pairs.values) and _above_rounding(problem, min(pairs.values[-1], pairs.tail or np.inf)):
        return solution
    unchecked = pairs.tail and not solution.tail_is_real
    if unchecked and tail_may_be_null(problem, pairs.tail, pairs.vectors):
        return Retry.ALL_PAIRS
    if not len(nulls := find_nulls(problem, pairs.values, pairs.vectors)):
        return solution
    values, vectors = np.delete(pairs.values, nulls), np.delete(pairs.vectors, nulls, axis=0)
    outline = pairs.outline if pairs.tail else diagonal_outline(values)
    if pairs.tail and problem.wanted(lambda: values) > len(values):
        return Retry.ALL_PAIRS
    return solution._replace(pairs=Eigenpairs(values, vectors, outline, pairs.tail))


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
