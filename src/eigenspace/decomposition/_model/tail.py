"""The sum of the eigenvalues that a fit did not keep.

It is the total less those kept, unless that difference is mostly rounding.
"""

from typing import Any

import numpy as np

from ..._base.types import Array, Rows
from ..._linalg.solvers import Request, Spectrum, most_components
from ..._matrix.operand import EPSILON32, EPSILON64, input_epsilon, is_single
from ..._matrix.product import residual_norms

# The shares of the total below which the difference keeps fewer than about three digits from
# float32 products, or six from float64 ones.
_LEAST_SHARE_SINGLE, _LEAST_SHARE_DOUBLE = 1e3 * EPSILON32, 1e6 * EPSILON64
# Roundings that a total, or a residual, is taken to carry.
_ROUNDINGS = 10


def rest_count(spectrum: Spectrum) -> int:
    """How many eigenvalues were not kept."""
    k, d = len(spectrum.variances), len(spectrum.mean)
    return (most_components(spectrum.count, spectrum.weight, d) if spectrum.count else d) - k


def rest_variance(
    spectrum: Spectrum,
    request: Request,
    dtype: np.dtype[Any],
    X: Rows | None = None,
    weights: Array | None = None,
) -> float:
    """The sum, or exactly 0 if rounding explains it. `X` is read only if the sum is tiny."""
    variances, total = spectrum.variances, spectrum.total_variance
    if not rest_count(spectrum) or (len(variances) and not variances[-1]):
        return 0.0
    rest = float(total - variances.sum())
    if rest >= total * (_LEAST_SHARE_SINGLE if is_single(dtype) else _LEAST_SHARE_DOUBLE):
        return rest

    scale = None if spectrum.scale is None else 1 / spectrum.scale
    if X is None:
        floor = _ROUNDINGS * EPSILON64 * total
    else:
        squares = residual_norms(
            X, spectrum.components, shift=spectrum.mean, scale=scale, n_jobs=request.n_jobs
        )
        summed = (squares if weights is None else squares * weights).sum()
        rest = float(summed) / (spectrum.weight - request.ddof)
        floor = (_ROUNDINGS * len(spectrum.mean) * EPSILON64) ** 2 * total
    # The input was rounded, and so were the mean and the components.
    epsilon = max(input_epsilon(dtype), EPSILON64)
    floor += np.square(epsilon * np.abs(spectrum.mean) * (1 if scale is None else scale)).sum()
    floor += (epsilon**2 + (_ROUNDINGS * min(epsilon, EPSILON32)) ** 2) * total
    return rest if rest > floor else 0.0
