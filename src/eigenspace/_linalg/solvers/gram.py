"""The `gram` solver, for wide data: the same eigenvalues from the rows' products."""

import numpy as np

from ..._base.types import Array, Rows
from ..._matrix.centred import Centred
from ..._matrix.columns import measure_columns
from ..._matrix.operand import EPSILON32, EPSILON64, input_epsilon, is_single
from ..orthogonal import row_norms, straightened
from .finish import arithmetic_floor
from .problem import Eigenpairs, Request, Setting
from .refine import solve_squares

NAME = "gram"

# Components are orthogonal to about ε·λ₀/λₖ as they come; past this they are straightened.
_MOST_SKEW = 1e-13


def measured(X: Rows, request: Request, weights: Array | None) -> Setting:
    """The setting, from a pass over the columns alone."""
    return Setting(measure_columns(X, weights, request.n_jobs), input_epsilon(X.dtype), request)


def carried_back(turned: Centred, pairs: Eigenpairs, error: float = 0) -> Eigenpairs:
    """Components from eigenvectors of the Gram matrix, which are right to `error` or rounding."""
    values = pairs.values
    if not len(values):
        return pairs._replace(vectors=np.empty((0, turned.shape[0]), pairs.vectors.dtype))
    values = values[values > arithmetic_floor(values[0], turned.shape[0])]
    vectors = turned.times(pairs.vectors[: len(values)])
    vectors /= row_norms(vectors)[:, None]
    epsilon = EPSILON32 if turned.single else EPSILON64
    if max(error, epsilon * values[0] / values[-1]) > _MOST_SKEW:
        vectors = straightened(vectors, turned.n_jobs)
    return pairs._replace(values=values, vectors=vectors)


def solve(X: Rows, request: Request, weights: Array | None) -> tuple[Setting, Eigenpairs]:
    """The covariance kernel on the transpose, LAPACK, then the projection kernel."""
    setting = measured(X, request, weights)
    data = setting.operator(X, weights, single=is_single(X.dtype))
    matrix, single = data.gram()
    turned = data.T
    pairs, doubled = solve_squares(
        matrix,
        EPSILON32 if single else EPSILON64,
        setting,
        lambda: turned,
        lambda: data.doubled().gram()[0],
    )
    if request.tick:
        request.tick(X.shape[0])
    return setting, carried_back(turned.doubled() if doubled else turned, pairs)
