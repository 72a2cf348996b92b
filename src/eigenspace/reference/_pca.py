"""PCA from the singular value decomposition of the centred rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._products import Array, double, weighted_deviations

_EPSILON = float(np.finfo(np.float64).eps)
# An axis this close to the span of the earlier components leaves only rounding noise.
_SPANNED = 1e-6


class Decomposition(NamedTuple):
    """The result of `pca`.

    Attributes
    ----------
    mean : ndarray of shape (d,)
    scale : ndarray of shape (d,)
        What the centred columns were divided by: ones unless they were standardised.
    components : ndarray of shape (k, d)
    variances : ndarray of shape (k,)
    total_variance : float
        The sum of all the eigenvalues, kept or not.
    """

    mean: Array
    scale: Array
    components: Array
    variances: Array
    total_variance: float


def pca(
    X: ArrayLike,
    n_components: int | None = None,
    *,
    weights: ArrayLike | None = None,
    center: bool = True,
    standardize: bool = False,
    ddof: float = 1,
) -> Decomposition:
    """The leading eigenvalues and eigenvectors of the covariance of the rows.

    A direction is null if the rounding of the input, or of the arithmetic, can explain its
    variance. The arithmetic is a plain SVD, which errs by a share of the largest singular value.
    Null components have variance 0; they are the coordinate axes, in order, orthogonalised against
    the earlier components. The largest entry of every component is real and positive; among
    entries equal to rounding, the first.

    Parameters
    ----------
    X : array-like of shape (n, d)
    n_components : int, optional
        By default ``min(d, max(rows of positive weight, ⌊Σw⌋))``.
    weights : array-like of shape (n,), optional
    center : bool, default True
    standardize : bool, default False
        Divide each column that is not constant by its standard deviation.
    ddof : float, default 1

    Returns
    -------
    Decomposition

    Examples
    --------
    >>> result = pca([[0, 0], [3, 4], [6, 8]])
    >>> result.variances.round(6)
    array([25.,  0.])
    >>> result.components.round(6)
    array([[ 0.6,  0.8],
           [ 0.8, -0.6]])
    """
    X = np.asarray(X)
    n, d = X.shape
    input_epsilon = float(np.finfo(X.dtype).eps) if X.dtype.kind in "fc" else 0.0
    w = np.ones(n) if weights is None else double(weights)
    mean, rows, weight = weighted_deviations(X, w, center)
    rows = rows / np.sqrt(weight - ddof)
    steps = double(np.spacing(np.abs(X))) if input_epsilon else np.zeros((n, d))
    one_rounding = np.average(steps**2, axis=0, weights=w) / 4
    scale = np.ones(d)
    if standardize:
        scale = np.linalg.norm(rows, axis=0)
        constant = scale <= np.sqrt(one_rounding) * (4 if input_epsilon == _EPSILON else 1)
        scale[constant], rows[:, constant] = 1, 0
    spreads = np.linalg.norm(rows, axis=0) / scale

    _, singular_values, directions = np.linalg.svd(rows / scale, full_matrices=False)
    variances, shares = singular_values**2, np.abs(directions) ** 2 * (spreads > 0)
    mean_squares = np.average(np.abs(double(X) / scale) ** 2, axis=0, weights=w)
    several_roundings = np.minimum(
        input_epsilon**2 * (shares @ mean_squares), 1e-7 * (np.abs(directions) @ spreads) ** 2
    )
    input_noise = np.maximum(shares @ (one_rounding / scale**2), several_roundings)
    live = variances > input_noise + (10 * d * _EPSILON) ** 2 * variances[0]

    k = n_components or min(d, max(int(np.count_nonzero(w)), int(weight)))
    components = _complete(directions[live][:k], k)
    tie = np.sqrt(np.clip(input_epsilon, _EPSILON, np.finfo(np.float32).eps))
    return Decomposition(
        mean,
        scale,
        np.array([_oriented(row, tie) for row in components]),
        np.concatenate([variances[live], np.zeros(k)])[:k],
        float(variances[live].sum()),
    )


def _complete(rows: Array, k: int) -> Array:
    """Extend orthonormal rows to `k` with the coordinate axes."""
    d = rows.shape[1]
    for j in range(d):
        if len(rows) == k:
            break
        axis = np.eye(1, d, j)[0]
        for _ in range(2):  # the second pass removes the rounding error of the first
            axis = axis - (rows.conj() @ axis) @ rows
        if np.linalg.norm(axis) > _SPANNED:
            rows = np.vstack([rows, axis / np.linalg.norm(axis)])
    return rows


def _oriented(component: Array, tie: float) -> Array:
    sizes = np.abs(component)
    first = np.argmax(sizes >= (1 - tie) * sizes.max())
    return np.asarray(component * (sizes[first] / component[first]))
