"""Eigenpairs of a matrix of sums of products, each accurate on the scale of its own columns.

An eigensolver errs by a share of the largest eigenvalue. So the pairs that it can be trusted for
are deflated, and what is left is solved on its own scale, level by level. Entry (i, j) of the
matrix errs only by a share of the sizes of columns i and j, so that takes no more data, until
columns cancel. Then the data is read again, in the basis that is left.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._base.types import Array
from ..._matrix.centred import Centred
from ..._matrix.operand import EPSILON64
from ..lapack import Eigensystem, both_triangles, diagonal_outline
from ..orthogonal import combinations, inner_products
from ..reflection import Reflection, axes
from .problem import Eigenpairs, Problem, arithmetic_floor

# A pass over m doubtful directions of d costs about 5m/d times a whole float64 matrix.
_PASS_COST = 5
# Deflating is worth its time if the columns' sums of squares differ by this factor, and while it
# lowers the noise by the second.
_GRADED, _LEAST_GAIN = 100, 4
# A pass resolves ten orders of cancellation, and float64 leaves thirty to resolve.
_MOST_PASSES = 4


def leading_pairs(system: Eigensystem, problem: Problem) -> Eigenpairs:
    """The pairs that the request needs, of which `problem.settled` says if they will do."""
    values, vectors = system.leading(problem.wanted(system.values))
    # The system has set aside its zero rows, so it can be smaller than the rank's bound.
    complete = len(values) >= min(problem.rank, system.size)
    tail = 0.0 if complete else _difference(system.matrix, values)
    return Eigenpairs(values, vectors, system.outline(), tail)


def all_pairs(values: Array, vectors: Array, problem: Problem) -> Eigenpairs:
    """From every direction that has any variance, in any order."""
    order = np.argsort(-values, kind="stable")[: problem.rank]
    return Eigenpairs(values[order], vectors[order], diagonal_outline(values[order]), 0.0)


def _difference(matrix: Array, values: Array) -> float:
    """Never 0, which would say that nothing is left. If it cancels, it is not trusted."""
    trace = math.fsum(matrix.diagonal().real.tolist())
    return max(trace - math.fsum(values.tolist()), EPSILON64 * trace)


@dataclass(eq=False, repr=False)
class _Level:
    """The pairs that are settled, and the problem in an orthonormal basis of what is left."""

    values: Array
    errors: Array  # of the values
    vectors: Array
    basis: Array | None  # as rows; None for the axes
    matrix: Array  # with both triangles, and acting on rows
    sizes: Array  # entry (i, j) errs by `epsilon * sizes[i] * sizes[j]`
    epsilon: float
    noise: float  # the error that this leaves in an eigenvalue

    def rows(self, coordinates: Array) -> Array:
        return coordinates if self.basis is None else combinations(coordinates, self.basis)

    def settle(self, values: Array, vectors: Array, error: float) -> Self:
        return replace(
            self,
            values=np.append(self.values, values),
            errors=np.append(self.errors, np.full(len(values), error)),
            vectors=np.concatenate([self.vectors, self.rows(vectors)]),
        )

    def deflate(self, values: Array, vectors: Array, error: float) -> Self:
        """The next level, after these trusted pairs of this one."""
        # One step of the power method makes each small entry right to its own size.
        turn = Reflection(combinations(vectors / values[:, None], self.matrix))
        d, dtype, others = len(self.matrix), self.matrix.dtype, turn.others

        def turned(rows: Array) -> Array:
            return np.ascontiguousarray(turn.reduce(rows)[:, others].conj().T)

        basis = np.eye(d, dtype=dtype) if self.basis is None else self.basis.conj().T
        sizes = turn.sizes(self.sizes)[others]
        return replace(
            self.settle(values, turn.expand(axes(turn.pivots, d, dtype)), error),
            basis=turned(basis),
            matrix=turned(turned(self.matrix)),
            sizes=sizes,
            noise=min(error, self.epsilon * float(sizes.max(initial=0)) ** 2),
        )

    def measure(self, data: Centred) -> Self:
        """The same level, from one float64 pass over the data.

        Scores on the basis are small, so their products carry none of the rounding of the large
        eigenvalues. They do carry a trace of the settled directions, which the scores' products
        with those measure and the Schur complement removes.
        """
        assert self.basis is not None
        back, squares = data.doubled().normal(self.basis, with_scores=True)
        cross = inner_products(back, self.vectors)
        leak = cross / self.values
        unsure = np.einsum("ik,k->i", np.abs(leak) ** 2, self.errors)
        sizes = np.sqrt(squares.diagonal().real + unsure / EPSILON64)
        # `leak` is below the tolerance, so this rotation is orthogonal but for its square.
        return replace(
            self,
            vectors=self.vectors + combinations(leak.conj().T, self.basis),
            basis=self.basis - combinations(leak, self.vectors),
            matrix=both_triangles(squares).conj() - inner_products(cross, leak),
            sizes=sizes,
            epsilon=EPSILON64,
            noise=EPSILON64 * float(sizes.max()) ** 2,
        )

    def without_rounding(self, spreads: Array) -> Self:
        """Less the basis vectors that hold only the solver's rounding, before it can mix in."""
        assert self.basis is not None
        least = self.epsilon * self.sizes**2
        squares = np.maximum(self.matrix.diagonal().real, self.epsilon * least)
        real = squares + least > arithmetic_floor(self.basis, spreads)
        matrix, sizes = self.matrix[np.ix_(real, real)], self.sizes[real]
        np.fill_diagonal(matrix, squares[real])
        noise = min(self.noise, self.epsilon * float(sizes.max(initial=0)) ** 2)
        return replace(self, basis=self.basis[real], matrix=matrix, sizes=sizes, noise=noise)


def refine(
    system: Eigensystem,
    pairs: Eigenpairs,
    epsilon: float,
    problem: Problem,
    data: Callable[[], Centred],
    in_double: Callable[[], Array] | None = None,
) -> Eigenpairs:
    """The wanted eigenpairs of `Aᵀ conj(A)` and their tail, when its `leading_pairs` will not do.

    `system` is that product to precision `epsilon`, `data()` is `A`, and `in_double()` forms the
    matrix again from float64 products, if these were not.
    """
    squares = np.maximum(system.matrix.diagonal().real, 0)
    spreads, live = np.sqrt(squares), squares[squares > 0]
    values, vectors = pairs[:2] if len(pairs.values) else system.leading(1)
    error = epsilon * float(values[0])
    level = _Level(values[:0], values[:0], vectors[:0], None, vectors[:0], spreads, epsilon, error)
    graded = live.max() > _GRADED * live.min()
    if graded:
        level.matrix = both_triangles(system.matrix).conj()
    passes = 0
    while True:
        # After the last pass, the leading pair is as good as it can be.
        error = min(error, problem.tolerance * values[0]) if passes == _MOST_PASSES else error
        count = int(np.count_nonzero(problem.tolerance * values >= error))
        if count and graded:
            level = level.deflate(values[:count], vectors[:count], error)
            level = level.without_rounding(spreads)
        stalled = not (count and graded) or _LEAST_GAIN * level.noise > error
        left = len(level.matrix) if graded else system.size - count
        if stalled and left and passes < _MOST_PASSES:
            if in_double and level.epsilon > EPSILON64 and _PASS_COST * left > len(live):
                del level, system
                return solve_squares(in_double(), EPSILON64, problem, data)
            if not graded:  # the other eigenvectors are as good a basis as any
                values, vectors = system.leading(system.size)
                level = level.settle(values[:count], vectors[:count], error)
                level.basis, graded = vectors[count:], True
            level, passes = level.measure(data()).without_rounding(spreads), passes + 1
        if not (left and len(level.matrix)) or len(level.values) >= problem.rank:
            return all_pairs(level.values, level.vectors, problem)

        system, found = Eigensystem(level.matrix.conj()), level.values
        # What needed a pass is probably null, and only all the pairs can tell.
        wanted = problem.rank if passes else problem.wanted(system.values, found)
        values, vectors = system.leading(max(wanted - len(found), 1))
        error = max(level.noise, EPSILON64 * float(values[0]))
        complete = len(values) >= min(problem.rank - len(found), system.size)
        tail = 0.0 if complete else _difference(level.matrix, values)
        sure = problem.sure_of_tail(tail, error, level.epsilon)
        if sure and problem.tolerance * values[-1] >= error:
            level = level.settle(values, vectors, error)
            outline = np.hstack([diagonal_outline(found), system.outline()])
            return all_pairs(level.values, level.vectors, problem)._replace(
                outline=outline, tail=tail
            )


def solve_squares(
    matrix: Array,
    epsilon: float,
    problem: Problem,
    data: Callable[[], Centred],
    in_double: Callable[[], Array] | None = None,
) -> Eigenpairs:
    """`leading_pairs`, refined if need be."""
    system = Eigensystem(matrix)
    pairs = leading_pairs(system, problem)
    if problem.settled(pairs, epsilon):
        return pairs
    return refine(system, pairs, epsilon, problem, data, in_double)
