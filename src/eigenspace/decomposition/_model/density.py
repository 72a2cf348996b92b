"""The Gaussian that a fitted PCA stands for: Tipping and Bishop's probabilistic PCA.

It has the fitted variance along each component and `noise_variance` in every other direction.
If some of these are 0, it lives on the subspace where they are not.
"""

import math

import numpy as np

from ..._base.memory import require_memory
from ..._base.types import Array, Rows
from .model import Fitted
from .scores import scores, squared_residuals


def _variances(fitted: Fitted) -> tuple[Array, float]:
    """The model's variances along the components, and across them."""
    noise = float(fitted.noise_variance)
    return np.maximum(fitted.explained_variance.astype(np.float64), noise), noise


def _inverses(variances: Array) -> Array:
    return np.asarray(np.reciprocal(variances, out=np.zeros_like(variances), where=variances > 0))


def _matrix(fitted: Fitted, along: Array, across: float, power: int) -> Array:
    """The matrix with these eigenvalues, its rows and columns times `scale ** power`."""
    components = fitted.components
    d = components.shape[1]
    require_memory(16 * d * d, f"A {d:,} × {d:,} matrix")
    matrix: Array = (components.T * (along - across)) @ components.conj()
    matrix.flat[:: d + 1] += across
    if fitted.scale is not None:
        matrix *= fitted.scale[:, None] ** power
        matrix *= fitted.scale**power
    return matrix.astype(np.result_type(components, fitted.explained_variance), copy=False)


def covariance(fitted: Fitted) -> Array:
    """The model's covariance, in the units of the data."""
    return _matrix(fitted, *_variances(fitted), power=1)


def precision(fitted: Fitted) -> Array:
    """The inverse of `covariance`, on the subspace where it has one."""
    along, noise = _variances(fitted)
    return _matrix(fitted, _inverses(along), 1 / noise if noise else 0.0, power=-1)


def log_density(X: Rows, fitted: Fitted, n_jobs: int | None) -> Array:
    """The log density of each row, without forming a d × d matrix."""
    along, noise = _variances(fitted)
    live = along > 0
    k, d = fitted.components.shape
    Y = scores(X, fitted, n_jobs)
    squares = np.square(np.abs(Y), dtype=np.float64)
    residuals = squared_residuals(X, fitted, n_jobs) if k < d else 0.0

    # A circular complex Gaussian is two real ones, each with half the variance.
    parts = 2 if fitted.components.dtype.kind == "c" else 1
    exponent = squares @ _inverses(along) + np.log(2 * math.pi / parts * along[live]).sum()
    if fitted.scale is not None:
        exponent += 2 * np.log(fitted.scale, dtype=np.float64).sum()
    if noise:
        exponent += residuals / noise + (d - k) * math.log(2 * math.pi / parts * noise)
    elif live.sum() < d:
        outside = residuals + squares[:, ~live].sum(axis=1)
        exponent[outside > _rounding(fitted, X, squares.sum(axis=1))] = np.inf
    return np.asarray(-parts / 2 * exponent, Y.real.dtype)


def _rounding(fitted: Fitted, X: Rows, energies: Array) -> Array:
    """A squared distance from the subspace that rounding cannot exceed for rows inside it."""
    types = [array.dtype for array in (fitted.components, X) if array.dtype.kind in "fc"]
    epsilon = max(float(np.finfo(dtype).eps) for dtype in types)
    offset = np.abs(fitted.mean) / (1 if fitted.scale is None else fitted.scale)
    storage = (2 * epsilon) ** 2 * np.square(offset, dtype=np.float64).sum()
    return np.asarray(16 * epsilon * (energies + fitted.total_variance) + storage)
