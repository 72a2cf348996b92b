"""Eigenvalues that squaring has left in doubt, found again from the data."""

from collections.abc import Callable

import numpy as np

from ..._base.types import Array
from ..._matrix.centred import Centred
from ..._matrix.operand import EPSILON64
from ..lapack import Eigensystem, graded_eigenpairs
from ..orthogonal import mix, overlaps
from .problem import Eigenpairs, Setting, listed

# A pass over m doubtful directions of d costs about 5m/d times a whole float64 matrix.
_PASS_COST = 5


def refine(data: Centred, values: Array, vectors: Array, trusted: int) -> tuple[Array, Array]:
    """Solve again past the first `trusted` pairs, from one float64 pass over the data.

    Scores on the doubtful directions are small, so their products carry none of the rounding of
    the large eigenvalues. They do carry a trace of the trusted directions, which the scores'
    products with those measure and the Schur complement removes. Directions that prove to be
    only rounding are left out of the result.
    """
    n_jobs, good, doubtful = data.n_jobs, vectors[:trusted], vectors[trusted:]
    back, squares = data.doubled().normal(doubtful, with_scores=True)
    cross = overlaps(back, good, n_jobs)
    leak = cross / values[:trusted]
    schur = squares - overlaps(cross, leak, n_jobs).conj()
    small, rotation = graded_eigenpairs(schur, squares.diagonal().real, EPSILON64)
    # `leak` is below the tolerance, so this rotation is orthogonal but for its square.
    small_vectors = mix(rotation, doubtful - mix(leak, good, n_jobs), n_jobs)
    good = good + mix(leak.conj().T, doubtful, n_jobs)
    found = np.concatenate([values[:trusted], small])
    order = np.argsort(-found, kind="stable")
    return found[order], np.concatenate([good, small_vectors])[order]


def solve_squares(
    matrix: Array,
    epsilon: float,
    setting: Setting,
    data: Callable[[], Centred],
    in_double: Callable[[], Array],
) -> tuple[Eigenpairs, bool]:
    """The wanted eigenpairs of `Aᵀ conj(A)`, and whether they needed float64.

    `matrix` is that product to precision `epsilon`, `data()` is `A`, and `in_double()` forms the
    matrix again from float64 products.
    """
    system = Eigensystem(matrix, setting.request.n_jobs)
    values, vectors = system.leading(setting.wanted(system.values))
    if setting.trusted(values, epsilon) == len(values):
        return Eigenpairs(values, vectors, system.outline(), len(values) >= setting.rank), False
    trusted = setting.trusted(system.values() if len(values) < system.size else values, epsilon)
    if epsilon > EPSILON64 and _PASS_COST * (system.size - trusted) > system.size:
        del system
        return solve_squares(in_double(), EPSILON64, setting, data, in_double)[0], True
    values, vectors = refine(data(), *system.leading(system.size), trusted)
    values, vectors = values[: setting.rank], vectors[: setting.rank]
    return Eigenpairs(values, vectors, listed(values), True), True
