"""Eigenvalues that squaring has left in doubt, found again from the data."""

from collections.abc import Callable

import numpy as np

from ..._base.types import Array
from ..._matrix.centred import Centred
from ..._matrix.operand import EPSILON64
from ..lapack import Eigensystem, diagonal_outline, graded_eigenpairs
from ..orthogonal import combinations, inner_products
from .problem import Eigenpairs, Problem

# A pass over m doubtful directions of d costs about 5m/d times a whole float64 matrix.
_PASS_COST = 5


def wanted_pairs(system: Eigensystem, problem: Problem) -> Eigenpairs:
    """The leading pairs that the request needs, trusted or not."""
    values, vectors = system.leading(problem.wanted(system.values))
    # The system has set aside its zero rows, so it can be smaller than the rank's bound.
    complete = len(values) >= min(problem.rank, system.size)
    return Eigenpairs(values, vectors, system.outline(), complete)


def all_pairs(values: Array, vectors: Array, problem: Problem) -> Eigenpairs:
    """From every direction that has any variance."""
    values = values[: problem.rank]
    return Eigenpairs(values, vectors[: problem.rank], diagonal_outline(values), True)


def refine(data: Centred, values: Array, vectors: Array, trusted: int) -> tuple[Array, Array]:
    """Solve again past the first `trusted` pairs, from one float64 pass over the data.

    Scores on the doubtful directions are small, so their products carry none of the rounding of
    the large eigenvalues. They do carry a trace of the trusted directions, which the scores'
    products with those measure and the Schur complement removes. Directions that prove to be
    only rounding are left out of the result.
    """
    good, doubtful = vectors[:trusted], vectors[trusted:]
    back, squares = data.doubled().normal(doubtful, with_scores=True)
    cross = inner_products(back, good)
    leak = cross / values[:trusted]
    schur = squares - inner_products(cross, leak).conj()
    small, rotation = graded_eigenpairs(schur, squares.diagonal().real, EPSILON64)
    # `leak` is below the tolerance, so this rotation is orthogonal but for its square.
    small_vectors = combinations(rotation, doubtful - combinations(leak, good))
    good = good + combinations(leak.conj().T, doubtful)
    found = np.concatenate([values[:trusted], small])
    order = np.argsort(-found, kind="stable")
    return found[order], np.concatenate([good, small_vectors])[order]


def solve_squares(
    matrix: Array,
    epsilon: float,
    problem: Problem,
    data: Callable[[], Centred],
    in_double: Callable[[], Array],
) -> tuple[Eigenpairs, bool]:
    """The wanted eigenpairs of `Aᵀ conj(A)`, and whether they needed float64.

    `matrix` is that product to precision `epsilon`, `data()` is `A`, and `in_double()` forms the
    matrix again from float64 products.
    """
    system = Eigensystem(matrix)
    pairs = wanted_pairs(system, problem)
    if problem.trusted(pairs.values, epsilon) == len(pairs.values):
        return pairs, False
    all_values = system.values() if len(pairs.values) < system.size else pairs.values
    trusted = problem.trusted(all_values, epsilon)
    if epsilon > EPSILON64 and _PASS_COST * (system.size - trusted) > system.size:
        del system
        return solve_squares(in_double(), EPSILON64, problem, data, in_double)[0], True
    return all_pairs(*refine(data(), *system.leading(system.size), trusted), problem), True
