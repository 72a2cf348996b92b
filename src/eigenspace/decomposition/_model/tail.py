"""The tail: the eigenvalues that a fit did not keep."""

from typing import Any

import numpy as np
import scipy.linalg

from ..._base.types import Array
from ..._linalg.solvers.problem import Problem
from ..._matrix.base import Matrix
from ..._matrix.operand import EPSILON32, EPSILON64, input_epsilon, is_single

# The shares of the total below which the difference keeps fewer than about three digits from
# float32 products, or six from float64 ones.
_LEAST_SHARE_SINGLE, _LEAST_SHARE_DOUBLE = 1e3 * EPSILON32, 1e6 * EPSILON64
# Roundings that a total, or a residual, is taken to carry.
_ROUNDINGS = 10


def tail_variance(
    problem: Problem,
    values: Array,
    vectors: Array,
    total: float,
    dtype: np.dtype[Any],
    X: Matrix | None,
    weights: Array | None,
) -> float:
    """Its sum, in the units of the kept `values`, or exactly 0 if rounding explains it.

    That is the total less those kept, unless the difference is mostly rounding: then `X` is read.
    """
    if len(values) == problem.most or (len(values) and not values[-1]):
        return 0.0
    tail = float(total - values.sum())
    if tail >= total * (_LEAST_SHARE_SINGLE if is_single(dtype) else _LEAST_SHARE_DOUBLE):
        return tail

    if X is None:
        floor = _ROUNDINGS * EPSILON64 * total
    else:
        scale = None if problem.scale is None else 1 / problem.scale
        squares = X.residual_norms(vectors, problem.mean, scale)
        tail = float((squares if weights is None else squares * weights).sum())
        floor = (_ROUNDINGS * len(problem.mean) * EPSILON64) ** 2 * total
    # The input was rounded, and so were the mean and the components.
    epsilon = max(input_epsilon(dtype), EPSILON64)
    floor += np.square(epsilon * problem.offsets()).sum() * problem.divisor
    floor += (epsilon**2 + (_ROUNDINGS * min(epsilon, EPSILON32)) ** 2) * total
    return tail if tail > floor else 0.0


def tail_spectrum(outline: Array, kept: int, total: float, dimensions: int) -> tuple[Array, Array]:
    """The positive variances after the first `kept`, and how many times each one counts.

    A direct solver lists every variance once. The Krylov solver gives a quadrature rule whose
    counts are estimates. Either way they are made to add up to `total`, which is known more
    accurately, and which is spread over all the `dimensions` if the outline shows none of it.
    """
    variances, off_diagonal, counts = outline
    if off_diagonal.any():
        variances = scipy.linalg.eigvalsh_tridiagonal(
            variances, off_diagonal[:-1], lapack_driver="sterf"
        )
    order = np.argsort(-variances, kind="stable")[kept:]
    order = order[variances[order] > 0]
    variances, counts = variances[order], counts[order]
    estimated = counts != 1
    if (mass := np.sum(counts * variances, where=estimated)) > 0:
        counts[estimated] *= max(total - variances[~estimated].sum(), 0) / mass
    if total <= 0 or dimensions <= 0:
        return np.empty(0), np.empty(0)
    if not variances.size:
        return np.array([total / dimensions]), np.array([float(dimensions)])
    return variances * (total / np.sum(counts * variances)), counts
