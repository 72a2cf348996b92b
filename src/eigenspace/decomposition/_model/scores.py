"""Between rows and their scores."""

import numpy as np

from ..._base.types import Array, Rows, Tick
from ..._matrix.product import project, residual_norms
from .model import Fitted, result_type


def _whitening(fitted: Fitted) -> Array:
    """The factor that gives each score unit variance, and 0 for a null direction."""
    deviations = np.sqrt(fitted.explained_variance)
    return np.asarray(np.reciprocal(deviations, out=deviations, where=deviations > 0))


def scores(
    X: Rows,
    fitted: Fitted,
    n_jobs: int | None,
    whiten: bool = False,
    out: Array | None = None,
    tick: Tick | None = None,
) -> Array:
    """The coordinates of the rows along the components."""
    components = fitted.components
    dtype = result_type(components.dtype, X.dtype)
    if out is not None:
        _check_out(out, X, (X.shape[0], len(components)), dtype)
    return project(
        X,
        components,
        dtype,
        shift=fitted.mean,
        scale=None if fitted.scale is None else 1 / fitted.scale,
        out_scale=_whitening(fitted) if whiten else None,
        out=out,
        n_jobs=n_jobs,
        tick=tick,
    )


def _check_out(out: Array, X: Rows, shape: tuple[int, int], dtype: np.dtype[np.generic]) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array or memory map, not {type(out).__name__}.")
    if out.shape != shape or out.dtype != dtype:
        raise ValueError(
            f"out must have shape {shape} and type {dtype}, but has {out.shape} and {out.dtype}."
        )
    if not out.flags.writeable:
        raise ValueError("out is read-only.")
    if isinstance(X, np.ndarray) and np.shares_memory(out, X):
        raise ValueError("out must not overlap X.")


def rebuild(Y: Rows, fitted: Fitted, n_jobs: int | None, whiten: bool = False) -> Array:
    """The rows that have the scores `Y` and no residual."""
    components = fitted.components
    if Y.shape[1] != len(components):
        raise ValueError(
            f"X has {Y.shape[1]} columns, but the model has {len(components)} components."
        )
    return project(
        Y,
        components.conj().T,
        result_type(components.dtype, Y.dtype),
        scale=np.sqrt(fitted.explained_variance) if whiten else None,
        out_scale=fitted.scale,
        offset=fitted.mean,
        n_jobs=n_jobs,
    )


def squared_residuals(X: Rows, fitted: Fitted, n_jobs: int | None) -> Array:
    """Each row's squared distance from its reconstruction, in the units that were decomposed."""
    scale = None if fitted.scale is None else 1 / fitted.scale
    # With no components, a direction of zero length leaves the whole row.
    directions = fitted.components if len(fitted.components) else np.zeros_like(fitted.mean)[None]
    return residual_norms(X, directions, shift=fitted.mean, scale=scale, n_jobs=n_jobs)


def affine_map(fitted: Fitted, whiten: bool) -> tuple[Array, Array]:
    """The `W` and `b` with which `X @ W + b` gives the scores."""
    dtype = fitted.components.dtype
    W = fitted.components.conj().T * (_whitening(fitted) if whiten else 1)
    if fitted.scale is not None:
        W = W / fitted.scale[:, None]
    W = np.ascontiguousarray(W, dtype)
    # Summed in double precision from the rounded W, so that the mean maps as near 0 as it can.
    b = -(fitted.mean.astype(np.result_type(dtype, np.float64)) @ W)
    return W, b.astype(dtype)
