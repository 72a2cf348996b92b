"""The `gram` solver, for wide data: the same eigenvalues from the rows' products."""

import numpy as np

from ..._base.execution import advance
from ..._base.types import Array
from ..._matrix.base import Matrix
from ..._matrix.centred import Centred
from ..._matrix.operand import is_single
from ..orthogonal import DOUBLE_SKEW, SINGLE_SKEW, cholesky_qr, mended, normalise
from ..precision.bands import by_bands, has_bands
from ..precision.choice import has_wild_columns, single_carries_back, single_will_do
from ..precision.refine import Squares, accurate_pairs, slightly_mended_pairs
from ..problem import ROUNDING, Eigenpairs, Problem, Request, Solution

NAME = "gram"


def from_gram(transposed: Centred, pairs: Eigenpairs, most_skew: float = 0) -> Eigenpairs:
    """Components from eigenvectors of the Gram matrix, which overlap by about `most_skew`."""
    values = pairs.values
    if not len(values):
        return pairs._replace(vectors=np.empty((0, transposed.shape[0]), pairs.vectors.dtype))
    values = values[values > ROUNDING**2 * values.sum()]
    vectors = transposed.times(pairs.vectors[: len(values)])
    normalise(vectors)
    vectors = mended(vectors, most_skew) if most_skew else cholesky_qr(vectors)
    return pairs._replace(values=values, vectors=vectors)


def solve(X: Matrix, request: Request, weights: Array | None) -> Solution:
    """The covariance kernel on the transpose, its eigenproblem, then the projection kernel."""
    problem = Problem.of_rows(X, request, weights)
    single = single_will_do(X, request.keep, gram=True) and not has_wild_columns(problem.squares)
    data = problem.operator(X, weights, single=single)

    def rows(single: bool) -> Centred:
        return (data if single else data.doubled()).T

    matrix, rounding = data.gram()
    squares = Squares(
        matrix,
        rows,
        rounding,
        lambda: data.doubled().gram()[0],
        lambda: problem.total,
        of_columns=False,
    )
    if has_bands(problem):
        found = slightly_mended_pairs(squares, problem)
    else:
        found = accurate_pairs(squares, problem)
    if found is None:
        pairs = by_bands(X, problem, weights)
    else:
        transposed = rows(single_carries_back(X.dtype, found.values))
        most_skew = SINGLE_SKEW if is_single(X.dtype) else DOUBLE_SKEW
        pairs = from_gram(transposed, found, most_skew)
    advance(X.shape[0])
    return Solution(problem, pairs, NAME)
