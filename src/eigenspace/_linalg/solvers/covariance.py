"""The `covariance_eigh` solver, for tall data; and the same for a matrix whose rows are gone."""

from dataclasses import replace

from ..._base.execution import unreported
from ..._base.types import Array
from ..._matrix.base import Matrix
from ..._matrix.centred import Centred
from ..._matrix.moments import Moments, add_outer, scaled_both_ways
from ..._matrix.operand import EPSILON64, Operand, is_short
from ..._matrix.scatter import scatter
from ..cholesky import semidefinite_factor
from ..precision.choice import single_will_do
from ..precision.refine import Squares, accurate_pairs
from ..problem import Problem, Request, Solution

NAME = "covariance_eigh"


def scaled(matrix: Array, problem: Problem) -> Array:
    """A scatter matrix in the units that are decomposed."""
    return matrix if problem.scale is None else scaled_both_ways(matrix, 1 / problem.scale)


def scatter_of(moments: Moments, problem: Problem) -> Array:
    """The matrix that is decomposed."""
    if problem.request.center:
        return scaled(moments.scatter, problem)
    return scaled(add_outer(moments.scatter.copy(), moments.weight, moments.mean), problem)


def solve(X: Matrix, request: Request, weights: Array | None) -> Solution:
    """The covariance kernel, then its eigenproblem."""
    moments = X.moments(weights, single=single_will_do(X, request.keep))
    rounding = moments.rounding
    # Integers are owed a finer mean, spread and trace than float32 sums give.
    own_pass = rounding is not None and is_short(X.dtype)
    columns = X.column_moments(weights) if own_pass else moments.columns()
    problem = Problem.of_columns(columns, moments.input_epsilon, request)
    if rounding is not None and problem.scale is not None:
        rounding = rounding.times(problem.scale**-2)

    def exact() -> Problem:
        """With the columns' moments from float64 sums, whose rounding cannot show."""
        if own_pass or rounding is None:
            return problem
        return replace(problem, columns=X.column_moments(weights))

    def rows(single: bool) -> Centred:
        return (problem if single else exact()).operator(X, weights, single=single)

    def in_double() -> Array:
        with unreported():
            return scatter_of(X.moments(weights), problem)

    squares = Squares(
        scatter_of(moments, problem), rows, rounding, in_double, lambda: exact().trace()
    )
    return Solution(problem, accurate_pairs(squares, problem), NAME)


def solve_alone(matrix: Array, epsilon: float, problem: Problem) -> Solution:
    """From a matrix of precision `epsilon`, whose factor stands in for the rows if need be."""
    if epsilon == EPSILON64:
        squares = Squares(matrix, lambda _: Centred.of_rows(semidefinite_factor(matrix, epsilon)))
    else:  # the factor leaves out what the matrix's rounding explains
        factor = semidefinite_factor(matrix, epsilon)
        matrix = scatter(Operand(factor), factor.dtype) if len(factor) else matrix
        squares = Squares(matrix, lambda _: Centred.of_rows(factor))
    return Solution(problem, accurate_pairs(squares, problem), NAME)
