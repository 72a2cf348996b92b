"""The `covariance_eigh` solver, for tall data; and the same for a matrix whose rows are gone."""

import numpy as np

from ..._base.execution import unreported
from ..._base.types import Array
from ..._matrix.base import Matrix
from ..._matrix.centred import Centred
from ..._matrix.moments import Moments, add_outer
from ..._matrix.operand import EPSILON32, is_single, working_type
from ..._matrix.scatter import scatter
from ..lapack import semidefinite_factor
from .problem import SINGLE_TOLERANCE, Problem, Request, Solution
from .refine import solve_squares

NAME = "covariance_eigh"

# Rows that show whether the columns differ greatly in spread, and the share of columns that may.
_GLANCED, _FEW = 256, 0.2


def scaled(matrix: Array, problem: Problem) -> Array:
    """A scatter matrix in the units that are decomposed."""
    if problem.scale is not None:
        matrix = matrix / problem.scale
        matrix /= problem.scale[:, None]
    return matrix


def scatter_of(moments: Moments, problem: Problem) -> Array:
    """The matrix that is decomposed."""
    if problem.request.center:
        return scaled(moments.scatter, problem)
    return scaled(add_outer(moments.scatter.copy(), moments.weight, moments.mean), problem)


def _will_be_doubtful(X: Matrix, request: Request) -> bool:
    """A guess that spares float32 data a pass that would only have to be done again.

    A few odd columns are deflated at little cost, but columns of many scales are not.
    """
    if request.standardize or request.keep is not None:
        return False
    if X.shape[0] < 16 * _GLANCED or not len(sample := X.sample(_GLANCED)):
        return False
    with np.errstate(all="ignore"):
        variances = sample.var(axis=0, dtype=working_type(X.dtype, False)).real
        variances = np.sort(variances[variances > 0])
    odd = int(_FEW * len(variances))
    return len(variances) > 0 and variances[odd] * SINGLE_TOLERANCE < EPSILON32 * variances[~odd]


def solve(X: Matrix, request: Request, weights: Array | None) -> Solution:
    """The covariance kernel, then LAPACK."""
    moments = X.moments(weights, double=is_single(X.dtype) and _will_be_doubtful(X, request))
    problem = Problem.of_columns(moments.columns(), moments.input_epsilon, request)

    def in_double() -> Array:
        with unreported():
            return scatter_of(X.moments(weights, double=True), problem)

    def data() -> Centred:
        # The rounding of the accumulated mean would show among such small variances.
        columns = X.column_moments(weights) if request.center else None
        return X.centred(weights, columns, problem.scale)

    matrix = scatter_of(moments, problem)
    return Solution(problem, solve_squares(matrix, moments.epsilon, problem, data, in_double), NAME)


def solve_alone(matrix: Array, epsilon: float, problem: Problem) -> Solution:
    """From a matrix of precision `epsilon`, whose factor stands in for the rows if need be."""

    def data() -> Centred:
        return Centred.of_rows(semidefinite_factor(matrix, epsilon))

    def in_double() -> Array:
        return scatter(data().operand, matrix.dtype)

    return Solution(problem, solve_squares(matrix, epsilon, problem, data, in_double), NAME)
