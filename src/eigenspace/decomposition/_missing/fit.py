"""`missing="em"`: fitting rows that have NaN cells."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from ..._base.execution import advance, unreported
from ..._base.memory import require_memory
from ..._base.types import Array
from ..._linalg.solvers import Request, Solution, solve
from ..._linalg.solvers.finish import find_nulls, outside_shares
from ..._linalg.solvers.problem import Eigenpairs, constant_spread
from ..._matrix.base import Matrix
from ..._matrix.dense import DenseMatrix
from ..._matrix.operand import input_epsilon, working_type
from .._model.build import build_model
from .._model.model import Model
from .._model.tail import tail_spectrum
from . import em

# Tables of `d × k²` numbers that one step of the fit holds at once.
_TABLES = 5
# A first guess at a residual is only rounding below this share of its column's variance.
_LEAST_RESIDUAL = 1e-12


def fit_with_gaps(X: Matrix, request: Request, weights: Array | None, names: Array | None) -> Model:
    """PCA from the observed cells; without gaps, plain PCA."""
    k = _checked_count(X, request.keep, weights)
    if not X.rows_with_gaps().size:
        return build_model(solve(X, request, weights), k, X.dtype)
    X.check_finite(allow_nan=True)
    with unreported():
        solution, observed = _solve(X, request, k, weights, names)
    advance(X.shape[0])
    return replace(build_model(solution, k, X.dtype), observed=observed)


def _solve(
    X: Matrix, request: Request, k: int, weights: Array | None, names: Array | None
) -> tuple[Solution, float]:
    """The solution, and the share of the cells that are observed.

    The requested solver finds the starting point, from the rows with each gap at its column's
    mean, and at the end the spectrum of the residuals.
    """
    n, d = X.shape
    dtype = working_type(X.dtype, single=False)
    require_memory(
        (dtype.itemsize + 2) * n * d + _TABLES * dtype.itemsize * d * k * k,
        f'missing="em" with {k} components on {n:,} × {d:,} cells',
        "Keep fewer components, or fit on fewer rows.",
    )
    values = np.array(X.dense() if weights is None else X.dense()[weights > 0], dtype, order="C")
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
    epsilon = input_epsilon(X.dtype)
    if request.standardize:
        spreads = np.sqrt(_column_variances(values, row_shares) / seen)
        values[:, spreads <= constant_spread(mean, epsilon)] = 0

    solution = solve(DenseMatrix(values), request, weights)
    problem, start = solution.problem, build_model(solution, k, dtype)
    if not start.total_variance:
        return solution._replace(problem=replace(problem, mean=mean)), 1.0
    scale = None
    if start.scale is not None:  # the solver took the gaps for zeros
        scale = np.where(values.any(axis=0), start.scale / np.sqrt(seen), 1.0)
    # Expectation-maximisation divides by the whole weight; this unit brings `ddof` back.
    unit = np.sqrt(start.total_variance * (1 - request.ddof / start.weight))
    divisors = unit if scale is None else unit * scale
    values /= divisors

    estimate = _maximise(values, gaps, row_shares, start, request)
    _, variances, axes = em.principal(estimate)
    size, mean = start.total_variance * problem.divisor, mean + estimate.mean * divisors
    problem = replace(problem, mean=mean, scale=scale, input_epsilon=epsilon)
    null = variances <= em.null_floor(estimate, axes)
    null[find_nulls(problem, variances * size, axes)] = True
    variances[np.logical_or.accumulate(null)] = 0
    # A fit of the loadings leaves out the null directions, and is zero in constant columns.
    loadings = axes * np.sqrt(variances)[:, None]
    vectors = solve(DenseMatrix(loadings), Request(k, False, ddof=0, solver="full")).pairs.vectors
    tail = estimate.residual.sum() if variances[-1] else 0.0

    _overwrite_with_residuals(values, gaps, seen, estimate)
    shares, counts = _tail_shares(values, weights, axes, seen.mean(), request)
    diagonal = np.append(variances, np.minimum(tail * shares, variances[-1])) * size
    outline = np.array([diagonal, np.zeros(len(diagonal)), np.append(np.ones(k), counts)])
    pairs = Eigenpairs(diagonal[:k], vectors, outline, float(tail) * size)
    return Solution(problem, pairs, solution.solver), float(seen.mean())


def _checked_count(X: Matrix, keep: int | float | None, weights: Array | None) -> int:
    X.require_dense(
        'missing="em" needs dense input, since the absent cells of a sparse matrix are zeros '
        "and not gaps. Pass an array with NaN in the gaps."
    )
    n, d = X.shape
    rows = n if weights is None else max(int(np.count_nonzero(weights)), int(weights.sum()))
    if not isinstance(keep, int) or not 1 <= keep < min(rows, d):
        raise ValueError(
            'missing="em" needs a whole n_components below min(n_samples, n_features), with '
            f"n_samples={rows} and n_features={d}: a model of full rank fits any filling."
        )
    return keep


def _take_off_means(values: Array, gaps: Array, row_shares: Array, seen: Array) -> Array:
    """Centre the observed cells in place, a constant column to exact zeros; gives the means."""
    first = values[gaps.argmin(axis=0), np.arange(values.shape[1])]
    values -= first
    values[gaps] = 0
    low = np.einsum("i,ij->j", row_shares, values) / seen
    values -= low
    mean: Array = first + low
    return mean


def _maximise(
    values: Array, gaps: Array, row_shares: Array, start: Model, request: Request
) -> em.Estimate:
    d = values.shape[1]
    shares = start.explained_variance / start.total_variance
    columns = _column_variances(values, row_shares)
    residual = columns - np.einsum("k,kd->d", shares, em.squared(start.components))
    estimate, change = em.converge(
        partial(em.step, values, gaps, row_shares, request.center),
        em.Estimate(
            start.components * np.sqrt(shares)[:, None],
            np.zeros(d, values.dtype),
            np.where(residual > _LEAST_RESIDUAL * columns, residual, 0),
        ),
    )
    if change > em.TOLERANCE:
        warnings.warn(
            f'missing="em" did not converge: after {em.MOST_STEPS} steps the model still '
            f"changes by {change:.1e} a step, above the tolerance of {em.TOLERANCE:g}. "
            "The observed cells may be too few for this many components.",
            RuntimeWarning,
            stacklevel=5,
        )
    return estimate


def _column_variances(values: Array, weights: Array) -> Array:
    variances: Array = np.einsum("i,ij,ij->j", weights, values, values.conj()).real
    return variances


def _overwrite_with_residuals(
    values: Array, gaps: Array, seen: Array, estimate: em.Estimate
) -> None:
    """Leave the residuals of the observed cells, scaled so that each column keeps its variance."""
    _, variances, axes = em.principal(estimate)
    gaussian = em.Gaussian(axes, variances, estimate.residual)
    for span in gaussian.blocks(len(values)):
        rows, _ = gaussian.complete(values[span] - estimate.mean, gaps[span])
        values[span] = em.off_axes(rows, axes) / np.sqrt(seen)


def _tail_shares(
    residuals: Array, weights: Array, axes: Array, seen: float, request: Request
) -> tuple[Array, Array]:
    """The discarded variances that complete rows would give, as shares of their sum, and counts.

    The fit knows only their sum, but the limit of Q also needs their spread. The covariance of
    the `residuals` has the right diagonal, while the gaps have shrunk its other entries by
    `seen`, the share of cells observed. Its eigenvalues are stretched about their mean by as
    much as undoing that would spread them, sampling noise apart.
    """
    dimensions = axes.shape[1] - len(axes)
    request = request._replace(keep=1, center=False, standardize=False)
    model = build_model(solve(DenseMatrix(residuals), request, weights), 1, residuals.dtype)
    if not model.total_variance:
        return np.empty(0), np.empty(0)
    variances, counts = tail_spectrum(model.outline, 0, model.total_variance, dimensions)
    shares = variances / model.total_variance
    columns = _column_variances(residuals, weights)
    white = outside_shares(axes) / dimensions
    spread = np.sum(counts * shares**2) - 1 / dimensions
    sampling = 1 / max(model.count, model.weight)
    correlation = spread - np.square(columns / columns.sum() - white).sum() - sampling
    if correlation > 0:
        stretch = np.sqrt(1 + correlation * (seen**-2 - 1) / spread)
        shares = np.maximum(stretch * shares - (stretch - 1) / dimensions, 0)
    return shares / np.sum(counts * shares), counts
