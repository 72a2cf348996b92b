"""The `gram` solver, for wide data: the same eigenvalues from the rows' products."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._base.execution import advance
from ..._base.threads import spans
from ..._base.types import Array
from ..._matrix.base import Matrix
from ..._matrix.centred import Centred
from ..._matrix.operand import EPSILON32, EPSILON64, Operand, is_single
from ..._matrix.scatter import scatter
from ..lapack import Eigensystem
from ..orthogonal import cholesky_qr, combinations, row_norms
from ..reflection import axes
from .problem import ROUNDING, Eigenpairs, Problem, Request, Solution
from .refine import leading_pairs, refine, solve_squares

NAME = "gram"

# Components are orthogonal to about ε·λ₀/λₖ as they come; past this Cholesky QR mends them.
_MOST_SKEW = 1e-13
# Columns that are copied out in one pass.
_COPIED = 64


def from_gram(transposed: Centred, pairs: Eigenpairs, error: float = 0) -> Eigenpairs:
    """Components from eigenvectors of the Gram matrix, which are right to `error` or rounding."""
    values = pairs.values
    if not len(values):
        return pairs._replace(vectors=np.empty((0, transposed.shape[0]), pairs.vectors.dtype))
    values = values[values > ROUNDING**2 * values.sum()]
    vectors = transposed.times(pairs.vectors[: len(values)])
    vectors /= row_norms(vectors)[:, None]
    epsilon = EPSILON32 if transposed.single else EPSILON64
    if max(error, epsilon * values[0] / values[-1]) > _MOST_SKEW:
        vectors = cholesky_qr(vectors)
    return pairs._replace(values=values, vectors=vectors)


def _compress(
    X: Matrix, problem: Problem, weights: Array | None, band: Array
) -> tuple[Array, Callable[[Array], Array]]:
    """The scores, as rows, on a basis of the band's rows, and the map from it to its columns."""
    n, d = X.shape
    scale = np.full(d, np.inf)  # hides the other columns
    scale[band] = 1 if problem.scale is None else problem.scale[band]
    whole = problem.request._replace(keep=None)
    part = replace(problem, scale=scale, request=whole)
    data = part.operator(X, weights, single=False)
    if len(band) <= n:
        blocks = (axes(band[span], d, data.dtype) for span in spans(0, len(band), _COPIED))
        return np.concatenate([data.times(block) for block in blocks]), lambda rows: rows
    transposed = data.T
    values, left, *_ = solve_squares(data.gram()[0], EPSILON64, part, lambda: transposed)
    singular = np.sqrt(values[values > ROUNDING**2 * values.sum()])
    left = left[: len(singular)]
    return left * singular[:, None], lambda rows: transposed.times(
        combinations(rows.conj() / singular, left)
    )[:, band]


def _by_bands(X: Matrix, problem: Problem, weights: Array | None) -> Eigenpairs:
    """A Gram matrix adds up the columns, so the small ones are lost in it beside the large.

    Each band of columns of one scale is therefore turned into at most `n` columns by a Gram matrix
    of its own, and these are solved together through their covariance, which keeps them apart.
    """
    bands = problem.bands()
    scores, maps = zip(*(_compress(X, problem, weights, band) for band in bands), strict=True)
    rows = np.concatenate(scores).T
    matrix = scatter(Operand(rows), rows.dtype)
    pairs = solve_squares(matrix, EPSILON64, problem, lambda: Centred.of_rows(rows))
    parts = np.split(pairs.vectors, np.cumsum([len(part) for part in scores[:-1]]), axis=1)
    vectors = np.zeros((len(pairs.values), X.shape[1]), rows.dtype)
    for band, to_columns, part in zip(bands, maps, parts, strict=True):
        vectors[:, band] = to_columns(part)
    return pairs._replace(vectors=cholesky_qr(vectors))


def solve(X: Matrix, request: Request, weights: Array | None) -> Solution:
    """The covariance kernel on the transpose, LAPACK, then the projection kernel."""
    problem = Problem.of_rows(X, request, weights)
    data = problem.operator(X, weights, single=is_single(X.dtype))
    matrix, single = data.gram()
    system, epsilon = Eigensystem(matrix), EPSILON32 if single else EPSILON64
    pairs = leading_pairs(system, problem)
    if problem.settled(pairs, epsilon):
        pairs = from_gram(data.T, pairs)
    elif len(problem.bands()) > 1:
        pairs = _by_bands(X, problem, weights)
    else:
        data = data.doubled()
        transposed = data.T
        pairs = refine(system, pairs, epsilon, problem, lambda: transposed, lambda: data.gram()[0])
        pairs = from_gram(transposed, pairs)
    advance(X.shape[0])
    return Solution(problem, pairs, NAME)
