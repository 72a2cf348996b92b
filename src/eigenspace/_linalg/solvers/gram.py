"""The `gram` solver, for wide data: the same eigenvalues from the rows' products."""

import numpy as np

from ..._base.execution import advance
from ..._base.types import Array
from ..._matrix.base import Matrix
from ..._matrix.centred import Centred
from ..._matrix.operand import EPSILON32, EPSILON64, is_single
from ..orthogonal import cholesky_qr, row_norms
from .finish import arithmetic_floor
from .problem import Eigenpairs, Problem, Request, Solution
from .refine import solve_squares

NAME = "gram"

# Components are orthogonal to about ε·λ₀/λₖ as they come; past this Cholesky QR mends them.
_MOST_SKEW = 1e-13


def from_gram(transposed: Centred, pairs: Eigenpairs, error: float = 0) -> Eigenpairs:
    """Components from eigenvectors of the Gram matrix, which are right to `error` or rounding."""
    values = pairs.values
    if not len(values):
        return pairs._replace(vectors=np.empty((0, transposed.shape[0]), pairs.vectors.dtype))
    values = values[values > arithmetic_floor(values[0], transposed.shape[0])]
    vectors = transposed.times(pairs.vectors[: len(values)])
    vectors /= row_norms(vectors)[:, None]
    epsilon = EPSILON32 if transposed.single else EPSILON64
    if max(error, epsilon * values[0] / values[-1]) > _MOST_SKEW:
        vectors = cholesky_qr(vectors)
    return pairs._replace(values=values, vectors=vectors)


def solve(X: Matrix, request: Request, weights: Array | None) -> Solution:
    """The covariance kernel on the transpose, LAPACK, then the projection kernel."""
    problem = Problem.of_rows(X, request, weights)
    data = problem.operator(X, weights, single=is_single(X.dtype))
    matrix, single = data.gram()
    transposed = data.T
    pairs, doubled = solve_squares(
        matrix,
        EPSILON32 if single else EPSILON64,
        problem,
        lambda: transposed,
        lambda: data.doubled().gram()[0],
    )
    advance(X.shape[0])
    return Solution(
        problem, from_gram(transposed.doubled() if doubled else transposed, pairs), NAME
    )
