"""The `covariance_eigh` solver, for tall data; and the same from moments or a given matrix."""

import warnings
from dataclasses import replace

import numpy as np

from ..._base.types import Array, Rows
from ..._matrix.centred import Centred
from ..._matrix.columns import Columns, measure_columns
from ..._matrix.moments import Moments, accumulate, add_outer
from ..._matrix.operand import EPSILON32, EPSILON64, input_epsilon, is_single, working_type
from ..lapack import Eigensystem, graded_eigenpairs, routine
from .finish import finish
from .problem import SINGLE_TOLERANCE, Eigenpairs, Request, Setting, Spectrum, listed
from .refine import solve_squares

NAME = "covariance_eigh"

# Rows that show whether the columns differ greatly in spread.
_GLANCED = 256


def _setting(moments: Moments, request: Request) -> Setting:
    columns = Columns(moments.count, moments.weight, moments.mean, moments.scatter.diagonal().real)
    return Setting(columns, moments.input_epsilon, request)


def _matrix(moments: Moments, setting: Setting) -> Array:
    matrix = moments.scatter
    if not setting.request.center:
        matrix = add_outer(matrix.copy(), moments.weight, moments.mean)
    if setting.scale is not None:
        matrix = matrix / setting.scale
        matrix /= setting.scale[:, None]
    return matrix


def _will_be_doubtful(X: Rows, request: Request) -> bool:
    """A guess that spares float32 data a pass that would only have to be done again.

    The smallest variance is at most that of any column, and the largest at least that.
    """
    if request.standardize or isinstance(request.keep, int | float):
        return False
    if not isinstance(X, np.ndarray) or len(X) < 16 * _GLANCED:
        return False
    with np.errstate(all="ignore"):
        variances = X[:: len(X) // _GLANCED].var(axis=0, dtype=working_type(X.dtype, False)).real
    return bool((variances[variances > 0] * SINGLE_TOLERANCE < EPSILON32 * variances.max()).any())


def solve(X: Rows, request: Request, weights: Array | None) -> tuple[Setting, Eigenpairs]:
    """The covariance kernel, then LAPACK."""
    double = is_single(X.dtype) and _will_be_doubtful(X, request)
    moments = accumulate(X, weights, double=double, n_jobs=request.n_jobs, tick=request.tick)
    setting = _setting(moments, request)

    def in_double() -> Array:
        return _matrix(accumulate(X, weights, double=True, n_jobs=request.n_jobs), setting)

    def data() -> Centred:
        # The rounding of the accumulated mean would show among such small variances.
        columns = measure_columns(X, weights, request.n_jobs) if request.center else None
        return Centred.of(X, weights, columns, setting.scale, n_jobs=request.n_jobs)

    pairs, _ = solve_squares(_matrix(moments, setting), moments.epsilon, setting, data, in_double)
    return setting, pairs


def _solve_alone(matrix: Array, epsilon: float, setting: Setting) -> tuple[Eigenpairs, bool]:
    """The eigenpairs with no data to go back to, and whether any that is wanted is doubtful."""
    system = Eigensystem(matrix, setting.request.n_jobs)
    values, vectors = system.leading(setting.wanted(system.values))
    if setting.trusted(values, epsilon) == len(values):
        return Eigenpairs(values, vectors, system.outline(), len(values) >= setting.rank), False
    values, vectors = graded_eigenpairs(matrix, setting.squares, epsilon)
    values, vectors = values[: setting.rank], vectors[: setting.rank]
    return Eigenpairs(values, vectors, listed(values), True), True


def _spectrum(moments: Moments, request: Request) -> tuple[Spectrum, bool]:
    def attempt(request: Request) -> tuple[Spectrum | None, bool]:
        setting = _setting(moments, request)
        pairs, doubtful = _solve_alone(_matrix(moments, setting), moments.epsilon, setting)
        return finish(setting, pairs, NAME, asked.keep), doubtful

    asked = request
    spectrum, doubtful = attempt(request)
    if spectrum is None:
        spectrum, doubtful = attempt(replace(request, keep=None))
    assert spectrum is not None
    return spectrum, doubtful


def solve_moments(moments: Moments, request: Request) -> Spectrum:
    """PCA of rows that were read once and are gone."""
    spectrum, doubtful = _spectrum(moments, request)
    if doubtful:
        narrow = "" if moments.epsilon == EPSILON64 else ", give the rows as float64"
        warnings.warn(
            "The smallest variances kept are doubtful: they are too far below the largest for "
            f"one pass over the data to be sure of them. Keep fewer components{narrow}, or fit "
            "PCA to rows that it can read twice.",
            RuntimeWarning,
            stacklevel=2,
        )
    return spectrum


def solve_covariance(cov: Array, mean: Array | None, request: Request) -> Spectrum:
    """PCA of a given Hermitian matrix."""
    d, epsilon = len(cov), max(input_epsilon(cov.dtype), EPSILON64)
    cov = cov.astype(working_type(cov.dtype, single=False))
    # In units of each column's own spread, so that a fault among small columns shows.
    roots = np.sqrt(np.abs(cov.diagonal()))
    roots[roots == 0] = roots.max() or 1
    shifted = cov / roots / roots[:, None] + np.eye(d) * max(10 * d * epsilon, 1e-6)
    if routine(shifted, "potrf", "potrf")(shifted, lower=1)[1]:
        raise ValueError(
            "The covariance is not positive semi-definite: it has a negative eigenvalue."
        )
    centre = np.zeros(d, cov.dtype) if mean is None else mean.astype(np.result_type(mean, cov))
    # As d + 1 rows about zero, which can have any rank, with nothing left to divide by.
    moments = Moments(d + 1, d + 1, np.zeros_like(centre), cov, epsilon, 0.0)
    spectrum, _ = _spectrum(moments, replace(request, ddof=d, center=True))
    return replace(spectrum, mean=centre, count=0, weight=0)
