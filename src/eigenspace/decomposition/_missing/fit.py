"""`missing="em"`: fitting rows that have NaN cells, and filling such cells."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._base.arguments import is_integer
from ..._base.memory import require_memory
from ..._base.threads import spans
from ..._base.types import Array, Rows
from ..._input.arrays import raise_not_finite
from ..._input.frames import is_sparse
from ..._linalg.solvers import Request, Spectrum, solve
from .._model.outline import discarded
from .._model.view import Model
from . import em as _em

# Cells searched for NaN at a time, to keep the mask in cache.
_SCAN_CELLS = 2**18
# Tables of `d × k²` numbers that one step of the fit holds at once.
_TABLES = 5


def _rows_with_gaps(X: Rows) -> Array:
    if is_sparse(X) or X.dtype.kind not in "fc":
        return np.empty(0, np.intp)
    n, d = X.shape
    gappy = np.empty(n, bool)
    for span in spans(0, n, max(1, _SCAN_CELLS // d)):
        gappy[span] = np.isnan(X[span]).any(axis=1)
    return np.flatnonzero(gappy)


def fill(X: Rows, model: Model, n_jobs: int | None = None) -> Rows:
    """`X` itself if it has no NaN, else a copy with each NaN replaced by its expected value.

    The expectation is given the row's other cells, for a Gaussian that has the model's
    components and spreads the discarded variance evenly over the other directions.
    """
    gappy = _rows_with_gaps(X)
    if not gappy.size:
        return X
    raise_not_finite(X, allow_nan=True)
    k, d = model.components.shape
    require_memory(16 * d * k * k, f"Filling gaps from {k} components", "Keep fewer components.")
    dtype = model.components.dtype
    filled = np.array(X, np.promote_types(X.dtype, "complex64" if dtype.kind == "c" else "float32"))

    total = model.total_variance or 1.0
    axes = model.components.astype(np.promote_types(dtype, np.float64))
    level = model.discarded_variance / total / (d - k) if k < d else 0.0
    residual = level * (1 - _em.squared(axes).sum(axis=0))
    gaussian = _em.Gaussian(axes, model.variances.astype(np.float64) / total, residual, n_jobs)
    for span in gaussian.blocks(len(gappy)):
        rows = filled[gappy[span]]
        gaps = np.isnan(rows)
        completed, _ = gaussian.complete(model.deviations(rows), gaps)
        if model.scale is not None:
            completed *= model.scale
        filled[gappy[span]] = np.where(gaps, completed + model.mean, rows)
    return filled


def solve_with_gaps(
    X: Rows, request: Request, weights: Array | None = None, names: Array | None = None
) -> Spectrum:
    """PCA from the observed cells; without gaps, plain PCA.

    The requested solver finds the starting point, from the rows with each gap at its column's
    mean, and at the end the spectrum of the residuals.
    """
    k = _checked_count(X, request.keep, weights)
    if not _rows_with_gaps(X).size:
        return solve(X, request, weights)
    raise_not_finite(X, allow_nan=True)
    n, d = X.shape
    dtype = np.promote_types(X.dtype, np.float64)
    require_memory(
        (dtype.itemsize + 2) * n * d + _TABLES * dtype.itemsize * d * k * k,
        f'missing="em" with {k} components on {n:,} × {d:,} cells',
        "Keep fewer components, or fit on fewer rows.",
    )
    tick, request = request.tick, replace(request, tick=None)
    values = np.array(X if weights is None else np.asarray(X)[weights > 0], dtype, order="C")
    weights = np.ones(n) if weights is None else weights[weights > 0]
    gaps, row_shares = np.isnan(values), weights / weights.sum()
    seen = np.einsum("i,ij->j", row_shares, ~gaps)
    if not seen.all():
        column = int(np.argmin(seen))
        raise ValueError(
            f"Column {column if names is None else repr(names[column])} has no observed value, "
            "so nothing can be estimated for it. Drop the column."
        )
    mean = _take_off_means(values, gaps, row_shares, seen) if request.center else np.zeros(d)
    values[gaps] = 0

    start = solve(values, request, weights)
    if not start.total_variance:
        return replace(start, mean=mean)
    scale = None
    if start.scale is not None:  # the solver took the gaps for zeros
        scale = np.where(values.any(axis=0), start.scale / np.sqrt(seen), 1.0)
    # Expectation-maximisation divides by the whole weight; this unit brings `ddof` back.
    unit = np.sqrt(start.total_variance * (1 - request.ddof / start.weight))
    divisors = unit if scale is None else unit * scale
    values /= divisors

    estimate = _maximise(values, gaps, row_shares, start, request)
    _, variances, axes = _em.principal(estimate)
    columns = _column_variances(values, row_shares) / seen
    rounding = float(np.finfo(X.dtype).eps) ** 2 * (columns + _em.squared(mean / divisors))
    floor = np.einsum("kd,d->k", _em.squared(axes), _em.LEAST_NOISE * columns + rounding)
    variances[np.logical_or.accumulate(variances <= floor + _em.LEAST_VARIANCE)] = 0
    # A fit of the loadings gives the components their usual signs, and completes null ones.
    loadings = axes * np.sqrt(variances)[:, None]
    components = solve(loadings, Request(k, center=False, ddof=0, solver="full")).components
    rest = estimate.residual.sum() if variances[-1] else 0.0

    _overwrite_with_residuals(values, gaps, seen, estimate, request.n_jobs)
    shares, counts = _discarded_shares(values, weights, axes, seen.mean(), request)
    diagonal = np.append(variances, np.minimum(rest * shares, variances[-1])) * start.total_variance
    if tick:
        tick(n)
    return replace(
        start,
        mean=mean + estimate.mean * divisors,
        scale=scale,
        components=components,
        variances=diagonal[:k],
        total_variance=float(variances.sum() + rest) * start.total_variance,
        outline=np.array([diagonal, np.zeros(len(diagonal)), np.append(np.ones(k), counts)]),
        observed=float(seen.mean()),
    )


def _checked_count(X: Rows, keep: Any, weights: Array | None) -> int:
    if is_sparse(X):
        raise TypeError(
            'missing="em" needs dense input, since the absent cells of a sparse matrix are zeros '
            "and not gaps. Pass an array with NaN in the gaps."
        )
    n, d = X.shape
    rows = n if weights is None else max(int(np.count_nonzero(weights)), int(weights.sum()))
    if not is_integer(keep) or not 1 <= keep < min(rows, d):
        raise ValueError(
            'missing="em" needs a whole n_components below min(n_samples, n_features), with '
            f"n_samples={rows} and n_features={d}: a model of full rank fits any filling."
        )
    return int(keep)


def _take_off_means(values: Array, gaps: Array, row_shares: Array, seen: Array) -> Array:
    """Centre the observed cells in place, a constant column to exact zeros; gives the means."""
    first = values[gaps.argmin(axis=0), np.arange(values.shape[1])]
    values -= first
    values[gaps] = 0
    rest = np.einsum("i,ij->j", row_shares, values) / seen
    values -= rest
    mean: Array = first + rest
    return mean


def _maximise(
    values: Array, gaps: Array, row_shares: Array, start: Spectrum, request: Request
) -> _em.Estimate:
    d = values.shape[1]
    shares = start.variances / start.total_variance
    estimate, change = _em.converge(
        partial(_em.step, values, gaps, row_shares, request.center, request.n_jobs),
        _em.Estimate(
            start.components * np.sqrt(shares)[:, None],
            np.zeros(d, values.dtype),
            np.maximum(
                _column_variances(values, row_shares)
                - np.einsum("k,kd->d", shares, _em.squared(start.components)),
                0,
            ),
        ),
    )
    if change > _em.TOLERANCE:
        warnings.warn(
            f'missing="em" did not converge: after {_em.MOST_STEPS} steps the model still '
            f"changes by {change:.1e} a step, above the tolerance of {_em.TOLERANCE:g}. "
            "The observed cells may be too few for this many components.",
            RuntimeWarning,
            stacklevel=4,
        )
    return estimate


def _column_variances(values: Array, weights: Array) -> Array:
    variances: Array = np.einsum("i,ij,ij->j", weights, values, values.conj()).real
    return variances


def _overwrite_with_residuals(
    values: Array, gaps: Array, seen: Array, estimate: _em.Estimate, n_jobs: int | None
) -> None:
    """Leave the residuals of the observed cells, scaled so that each column keeps its variance."""
    _, variances, axes = _em.principal(estimate)
    gaussian = _em.Gaussian(axes, variances, estimate.residual, n_jobs)
    for span in gaussian.blocks(len(values)):
        rows, _ = gaussian.complete(values[span] - estimate.mean, gaps[span])
        rows -= _em.times(_em.times(rows, axes.conj().T, n_jobs), axes, n_jobs)
        values[span] = rows / np.sqrt(seen)


def _discarded_shares(
    residuals: Array, weights: Array, axes: Array, seen: float, request: Request
) -> tuple[Array, Array]:
    """The discarded variances that complete rows would give, as shares of their sum, and counts.

    The fit knows only their sum, but the limit of Q also needs their spread. The covariance of
    the `residuals` has the right diagonal, while the gaps have shrunk its other entries by
    `seen`, the share of cells observed. Its eigenvalues are stretched about their mean by as
    much as undoing that would spread them, sampling noise apart.
    """
    dimensions = axes.shape[1] - len(axes)
    spectrum = solve(residuals, replace(request, keep=1, center=False, standardize=False), weights)
    if not spectrum.total_variance:
        return np.empty(0), np.empty(0)
    variances, counts = discarded(spectrum.outline, 0, spectrum.total_variance, dimensions)
    shares = variances / spectrum.total_variance
    columns = _column_variances(residuals, weights)
    white = (1 - _em.squared(axes).sum(axis=0)) / dimensions
    spread = np.sum(counts * shares**2) - 1 / dimensions
    sampling = 1 / max(spectrum.count, spectrum.weight)
    correlation = spread - np.square(columns / columns.sum() - white).sum() - sampling
    if correlation > 0:
        stretch = np.sqrt(1 + correlation * (seen**-2 - 1) / spread)
        shares = np.maximum(stretch * shares - (stretch - 1) / dimensions, 0)
    return shares / np.sum(counts * shares), counts
