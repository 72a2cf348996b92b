"""Null directions: those that have no more variance than rounding explains.

That is one rounding of their own columns, or several where these cancel, as a column that was
worked out from others does; and the rounding of our own float64 arithmetic.
"""

from functools import partial

import numpy as np

from ..._base.types import Array
from ..._matrix.operand import Operand
from ..._matrix.scatter import scatter
from ..cholesky import is_definite
from ..lapack import diagonal_jacobi
from ..problem import ROUNDING, Eigenpairs, Problem, Retry, Solution, count_for_sum, spacing
from .estimate import errors_along

# Columns cancel in a direction whose variance is below this share of that of its terms.
_CANCELLED = 1e-7
# A matrix can show that directions are null if a bound on its error is within this many times their
# rounding. The bound is at least as many times the usual error.
_LOOSEST_BOUND = 20

_NO_NULLS = np.empty(0, np.intp)


def arithmetic_floor(vectors: Array, spreads: Array) -> Array:
    """The sum of squares that float64 alone can leave along null rows, given the columns' norms."""
    return np.asarray((ROUNDING * np.einsum("kj,j->k", np.abs(vectors), spreads)) ** 2)


def least_rounding(input_epsilon: float) -> float:
    """A direction with less than this share of its columns' squares is null, whatever they hold."""
    return max(ROUNDING, input_epsilon / 4) ** 2


def _above_rounding(problem: Problem, value: float) -> bool:
    """A quick test that no direction with this eigenvalue can be null."""
    most = ROUNDING**2 * problem.request.rounding_growth * problem.total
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
    """The positions of the null directions among these."""
    if not len(values) or _above_rounding(problem, np.minimum.reduce(values)):
        return _NO_NULLS
    floor = arithmetic_floor(vectors, np.sqrt(problem.squares))
    shares = np.abs(vectors) ** 2
    one, several = (np.einsum("kj,j->k", shares, noise) for noise in _input_rounding(problem))
    cancelled = np.minimum(several, _CANCELLED / ROUNDING**2 * floor)
    return np.flatnonzero(
        values <= problem.request.rounding_growth * floor + np.maximum(one, cancelled)
    )


def _cancelled_rounding(problem: Problem) -> Array:
    """Each column's part in the sum of squares that is null where columns cancel."""
    return np.asarray(np.minimum(_input_rounding(problem)[1], _CANCELLED * problem.squares))


def null_level(problem: Problem, errors: Array | float = 0) -> float:
    """Up to this, an eigenvalue is null whatever its direction; 0 if the `errors` could hide it."""
    noise = _cancelled_rounding(problem)
    is_seen = (errors < _LOOSEST_BOUND * noise) | (problem.squares == 0)
    return float(noise[problem.squares > 0].min()) if is_seen.all() else 0


def all_null(problem: Problem, matrix: Array, basis: Array, errors: Array) -> bool:
    """Whether every direction is null in the span of the `basis`, which has this lower triangle.

    `errors` bound its diagonal's. One Cholesky factorisation shows that it is below the rounding.
    """
    noise = _cancelled_rounding(problem)
    most = np.maximum(errors / _LOOSEST_BOUND, matrix.diagonal().real)
    if not (most < errors_along(basis, noise)).all():
        return False
    floor = scatter(Operand(basis.conj(), column_scale=np.sqrt(noise)).T, basis.dtype)
    return is_definite(floor - matrix)


def outside_shares(vectors: Array) -> Array:
    """The share of each axis that is outside the span of the rows; 0 if rounding could be all."""
    shares = 1 - np.einsum("kj,kj->j", vectors, vectors.conj())
    return np.where(shares.real > 16 * np.finfo(vectors.dtype).eps, shares.real, 0)


def tail_may_be_null(problem: Problem, tail: float, vectors: Array) -> bool:
    """Whether rounding could explain all the variance that these directions leave."""
    if _above_rounding(problem, tail):
        return False
    noise = (
        _input_rounding(problem)[1]
        + ROUNDING**2 * problem.request.rounding_growth * problem.squares
    )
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
    jacobi = pairs.jacobi if pairs.tail else diagonal_jacobi(values)
    if pairs.tail and problem.wanted(partial(count_for_sum, values)) > len(values):
        return Retry.ALL_PAIRS
    return solution._replace(pairs=Eigenpairs(values, vectors, jacobi, pairs.tail))
