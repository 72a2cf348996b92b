"""Eigenpairs of a matrix of sums of products, each accurate on the scale of its own columns.

The wanted pairs are found and judged. Slight doubt is cleared by scores on those pairs alone.
Otherwise the pairs that can be trusted are settled, and what is left is solved on its own scale,
level by level. That takes no more data, until columns cancel. Then the data is read again, in the
basis that is left.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._base.types import Array
from ..._matrix.arithmetic import Rounding
from ..._matrix.centred import Centred
from ..._matrix.operand import EPSILON32, EPSILON64
from .. import costs
from ..eigensystem import Eigensystem
from ..iteration import IteratedEigensystem
from ..lapack import diagonal_jacobi
from ..orthogonal import combinations
from ..problem import Eigenpairs, Problem, all_pairs
from .estimate import (
    Estimate,
    column_errors,
    eigensolver_error,
    errors_along,
    least_sure,
    plainly_sure,
    sharper_errors,
    tolerance_for,
)
from .levels import Level
from .nulls import all_null, null_level

# A float32 score errs by this many roundings of the size of its terms, and a sum of their squares
# by this many of itself.
_SCORE_ROUNDINGS, _SQUARE_ROUNDINGS = 4, 53
# The pairs that follow the last one wanted are scored with it: this many, and this share more.
_GUARDS, _GUARD_SHARE = 8, 1 / 8
# A float64 pass over m doubtful directions of d costs about 5m/d times a whole float64 matrix.
_PASS_COST = 5
# Eigenvectors are a good enough basis unless the columns' sums of squares differ by this factor.
_GRADED = 100
# A pass resolves ten orders of cancellation, and float64 leaves thirty to resolve.
_MOST_PASSES = 4


class Squares(NamedTuple):
    """The lower triangle of `Aᵀ conj(A)`, and the ways back to `A`."""

    matrix: Array
    rows: Callable[[bool], Centred]  # `A`, given whether its products may be float32
    rounding: Rounding | None = None
    # With any `rounding` come the matrix and its trace from float64 products.
    in_double: Callable[[], Array] | None = None
    trace: Callable[[], float] | None = None
    of_columns: bool = True  # whether its directions are the problem's, unlike a Gram matrix's

    @property
    def is_single(self) -> bool:
        return self.rounding is not None and bool(self.rounding.single.any())


class _Doubt(NamedTuple):
    """Pairs that are not sure."""

    level: Level
    pairs: Eigenpairs
    estimate: Estimate


def accurate_pairs(squares: Squares, problem: Problem) -> Eigenpairs:
    """The wanted pairs and their tail, within the tolerance."""
    found: Eigenpairs | _Doubt | None = _first_level(squares, problem)
    if isinstance(found, _Doubt):
        found = _by_levels(squares, problem, *found)
    if found is None:
        assert squares.in_double is not None
        return accurate_pairs(squares._replace(matrix=squares.in_double(), rounding=None), problem)
    return found


def slightly_mended_pairs(squares: Squares, problem: Problem) -> Eigenpairs | None:
    """The same, or None if the doubt is not slight."""
    found = _first_level(squares, problem)
    return None if isinstance(found, _Doubt) else found


def _first_level(squares: Squares, problem: Problem, iterate: bool = True) -> Eigenpairs | _Doubt:
    matrix, rounding = squares.matrix, squares.rounding
    tolerance = tolerance_for(problem.input_epsilon)
    system = IteratedEigensystem(matrix, tolerance) if iterate else Eigensystem(matrix)
    wanted = problem.wanted(system.count_for)
    if (real := _real_pairs(squares, problem, system, wanted)) is not None:
        return real
    pairs = _leading(system, wanted, problem.rank)
    unconverged = system.unconverged()
    if not len(pairs.values):
        return pairs
    if rounding is None and plainly_sure(pairs, system.size, unconverged, tolerance):
        return pairs
    level, estimate = _judged(squares, pairs, tolerance)
    estimate = replace(estimate, solver=estimate.solver + unconverged)
    if estimate.is_sure(tolerance):
        return pairs
    if squares.is_single and (scored := _scored_again(squares, system, estimate, level, tolerance)):
        return scored
    if unconverged:  # deflation needs directions that are exact
        return _first_level(squares, problem, iterate=False)
    return _Doubt(level, pairs, estimate)


def _real_pairs(
    squares: Squares, problem: Problem, system: Eigensystem, wanted: int
) -> Eigenpairs | None:
    """All that are not null, if no more are wanted and the eigenvalues alone show which they are.

    That takes float64 products of coarser input. The null directions are then never found.
    """
    if squares.rounding or not squares.of_columns or problem.input_epsilon < EPSILON32:
        return None
    if not system.size or costs.iterates_when_formed(system.size, wanted):
        return None
    tolerance = tolerance_for(problem.input_epsilon)
    rank = system.count_above(least_sure(problem.total, system.size, tolerance))
    if not 0 < rank <= min(wanted, problem.rank - 1):
        return None
    if system.count_above(null_level(problem)) > rank:
        return None
    values, vectors = system.leading(rank)
    errors = column_errors(squares.matrix, None, tolerance) + eigensolver_error(values)
    return all_pairs(values, vectors, problem) if null_level(problem, errors) else None


def _judged(squares: Squares, pairs: Eigenpairs, tolerance: float) -> tuple[Level, Estimate]:
    matrix, rounding = squares.matrix, squares.rounding
    level = Level.first(matrix, column_errors(matrix, rounding, tolerance))
    if rounding is None or not squares.is_single:
        return level, level.estimate(pairs)
    estimate = level.estimate(pairs, rounding.drift)
    if pairs.tail or estimate.is_sure(tolerance):
        return level, estimate
    # Two factorisations take little time beside that of all the pairs.
    errors = sharper_errors(matrix, rounding, tolerance)
    if errors is None:
        return level, estimate
    level = Level.first(matrix, errors)
    return level, level.estimate(pairs, rounding.drift)


def _leading(system: Eigensystem, count: int, rank: int) -> Eigenpairs:
    values, vectors = system.leading(max(count, min(rank, 1)))
    # The system has set aside its zero rows, so it can be smaller than the rank's bound.
    complete = len(values) >= min(rank, system.size)
    tail = 0.0 if complete else _difference(_trace(system.matrix), values)
    return Eigenpairs(values, vectors, system.jacobi(), tail)


def _trace(matrix: Array) -> float:
    return math.fsum(matrix.diagonal().real.tolist())


def _difference(trace: float, values: Array) -> float:
    """Never 0, which would say that nothing is left. If it cancels, it is not trusted."""
    return max(trace - math.fsum(values.tolist()), EPSILON64 * trace)


class _Scoring(NamedTuple):
    """A way to clear slight doubt."""

    start: int  # the first pair that is scored again
    single: bool  # whether in float32
    own_trace: bool  # whether the tail can come from the matrix's trace


def _scored_again(
    squares: Squares, system: Eigensystem, first: Estimate, level: Level, tolerance: float
) -> Eigenpairs | None:
    """The wanted pairs after Rayleigh-Ritz on the doubtful ones, if that is sure to be enough.

    Scores are squared after their columns have cancelled, so they carry little rounding. What is
    left of the first error is its second order: the coupling with the pairs that are not scored.
    """
    k = len(first.values)
    if (first.errors > first.values / 2).any():
        return None
    values, vectors = system.leading(k + _GUARDS + int(_GUARD_SHARE * k))
    complete = len(values) == system.size
    beyond = 0.0 if complete else level.largest_error_beside(vectors)
    gaps = values[:k] - (0 if complete else values[-1] + beyond)
    if gaps[-1] <= 0:
        return None
    sizes = errors_along(vectors[:k], squares.matrix.diagonal().real)
    way = _cheapest_scoring(first, first.errors * beyond / gaps, sizes, tolerance)
    if way is None or (2 - way.single) * (len(values) - way.start) > system.size:
        return None  # or a float64 matrix would cost less

    start = way.start
    values, vectors = values.copy(), vectors.copy()
    if start < k:
        scores = Eigensystem(squares.rows(way.single).scatter_of_scores(vectors[start:]))
        mended, turn = scores.leading(k - start)
        values[start:k], vectors[start:k] = mended, combinations(turn, vectors[start:])
    tail = 0.0
    if first.tail:
        assert squares.trace is not None
        tail = _difference(_trace(squares.matrix) if way.own_trace else squares.trace(), values[:k])
    order = np.argsort(-values[:k], kind="stable")
    return Eigenpairs(values[order], vectors[order], system.jacobi(), tail)


def _cheapest_scoring(
    first: Estimate, coupled: Array, sizes: Array, tolerance: float
) -> _Scoring | None:
    """Given each pair's coupling with those that cannot be scored, and the size of its columns."""
    values = first.values
    rounding = 2 * _SCORE_ROUNDINGS * np.sqrt(sizes * values) + _SQUARE_ROUNDINGS * values
    # Rounding the weights and scales moves each value of the matrix by a share of itself. That
    # cancels in the tail only between the matrix's own trace and the values that are not scored.
    relative = EPSILON32 * values
    for own_trace in (True, False):
        unscored = first.errors + coupled + (not own_trace) * relative
        trace_error = first.trace_error if own_trace else 0
        before = replace(first, errors=unscored, beyond=0, trace_error=trace_error, outside=np.inf)
        start = before.first_to_mend(tolerance)
        for single in (True, False):
            errors = tolerance * first.errors + coupled + own_trace * relative
            errors += single * EPSILON32 * rounding
            errors[:start] = unscored[:start]
            if replace(before, errors=errors).is_sure(tolerance):
                all_exact = not (start or single)  # the matrix's rounding then cancels nothing
                return _Scoring(start, single, own_trace and not all_exact)
    return None


def _by_levels(
    squares: Squares, problem: Problem, level: Level, pairs: Eigenpairs, estimate: Estimate
) -> Eigenpairs | None:
    """From the first level; None if forming the matrix again in float64 would cost less.

    Each round settles a pair or makes a pass.
    """
    tolerance = tolerance_for(problem.input_epsilon)
    diagonal = squares.matrix.diagonal().real
    spreads = np.sqrt(np.maximum(diagonal, 0))
    live = diagonal[diagonal > 0]
    passes = 0
    while True:
        count = estimate.trusted(tolerance)
        if passes == _MOST_PASSES:  # the leading pair is as good as it can be
            count = max(count, 1)
        needs_pass = passes < _MOST_PASSES and not (count and estimate.deflation_may_do(tolerance))
        left = len(live) - len(level.values) - count
        if needs_pass and not passes and squares.is_single and _PASS_COST * left > len(live):
            return None

        errors = estimate.errors[:count] + estimate.solver
        at_hand = len(pairs.values) == len(live) and not len(level.values) and not passes
        if needs_pass and at_hand and live.max() < _GRADED * live.min():
            level = level.split(pairs.values, pairs.vectors, errors, estimate.solver)
        elif count:
            level = level.deflated(pairs.values[:count], pairs.vectors[:count], errors)
            level = level.without_rounding(spreads)
        if needs_pass and not _is_spent(level, squares, problem):
            level = level.measured(squares.rows(False)).without_rounding(spreads)
            passes += 1
        if _is_spent(level, squares, problem):
            return level.pairs(problem)

        system, found = Eigensystem(level.matrix), level.values
        # What needed a pass is probably null, and only all the pairs can tell.
        wanted = problem.rank if passes else problem.wanted(system.count_for, found)
        pairs = _leading(system, wanted - len(found), problem.rank - len(found))
        estimate = level.estimate(pairs)
        if estimate.is_sure(tolerance):
            level = level.settled(pairs.values, pairs.vectors, estimate.errors)
            jacobi = np.hstack([diagonal_jacobi(found), pairs.jacobi])
            return level.pairs(problem)._replace(jacobi=jacobi, tail=pairs.tail)


def _is_spent(level: Level, squares: Squares, problem: Problem) -> bool:
    """Whether no direction that is left can have more variance than rounding explains."""
    if not len(level.matrix) or len(level.values) >= problem.rank:
        return True
    if not squares.of_columns or not len(level.values):
        return False
    return all_null(problem, level.matrix, level.directions(), level.diagonal_errors())
