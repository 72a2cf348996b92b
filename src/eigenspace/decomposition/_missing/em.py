"""Expectation-maximisation of principal components from rows with gaps.

Expectation: the mean and covariance of each row's scores, given its observed cells, under a
Gaussian with the current components and, for the rest, independent noise in each column.
Maximisation: the regression of each column on the scores, over the rows where it is observed.
Without gaps this is subspace iteration, so it agrees with plain PCA.

Probabilistic PCA, with one noise level for all columns, does not do: where a component lies on
few columns and they are missing, it is inferred from columns that are merely noisy, which
feeds back into the fit and inflates its variance however many rows there are.

Every row has its own `k × k` matrices, but they are all sums over its cells of one table of
pairwise products, so they come from the projection kernel run on the byte mask.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ..._base.threads import spans
from ..._base.types import Array
from ..._linalg.solvers.finish import outside_shares
from ..._linalg.solvers.problem import ROUNDING
from ..._matrix.dense import DenseMatrix
from ..._matrix.operand import working_type

# The fit ends when one more step changes no parameter by more than this, relatively.
TOLERANCE = 1e-6
# Reached only when the observed cells hardly determine the model.
MOST_STEPS = 1500
# The least noise in a column, as a share of what all but its largest factor give it. Noiseless
# data would drive it to zero, and the matrices of a row with fewer observed cells than components
# would be singular. One large factor alone only scales them.
_LEAST_NOISE = 1e-12
# The least variance of anything, as a share of that of its own columns, and of the total.
_LEAST_SHARE, _LEAST_VARIANCE = 1e-24, 1e-100
# A residual below this share of its column's variance is measured, and not found as a difference.
_CANCELLED = 1e-7
# A solve, and each correction of it, leaves an error of epsilon times the condition number times
# the last. Up to this condition number one correction is enough.
_ILL_CONDITIONED = 1e9
# Below this share of the variance of a direction's own columns, changes count as absolute, since
# rounding never settles. A null direction is then left with no more than the second share.
_FAINT, _UNSETTLED = 1e-8, 1e-17
# Cells in the temporaries of one block of rows: 2 MB each.
_BLOCK_CELLS = 2**18
# How fast the longest extrapolation grows while extrapolations succeed, and falls otherwise.
_REACH_GROWTH = 4


class Estimate(NamedTuple):
    """What is iterated, in units where the data's total variance is near 1."""

    loadings: Array  # (k, d): components times standard deviations, in any rotation
    mean: Array
    residual: Array  # (d,): each column's variance off the components

    def column_variances(self) -> Array:
        return np.asarray(squared(self.loadings).sum(axis=0) + self.residual + _LEAST_VARIANCE)

    def own_scales(self, axes: Array) -> Array:
        """The variance that each of the directions would have if its columns were independent."""
        return np.asarray(np.einsum("kd,d->k", squared(axes), self.column_variances()))


def matmul(left: Array, right: Array) -> Array:
    """`left @ right` in double precision, on our own kernel and threads."""
    if right.dtype.kind == "c" and left.dtype.kind != "c":
        pairs = np.ascontiguousarray(right).view(np.float64)
        return matmul(left, pairs).view(np.complex128)
    return DenseMatrix(left).project(
        right.conj().T, working_type(np.result_type(left, right), False)
    )


def squared(values: Array) -> Array:
    """`|values|²`."""
    result: Array = (values * values.conj()).real
    return result


def _pairs(rows: Array) -> Array:
    """For each column `c` of `rows`, the lower triangle of `c cᴴ`."""
    first, second = np.tril_indices(len(rows))
    table: Array = (rows[first] * rows[second].conj()).T
    return table


def _hermitian(triangles: Array, size: int) -> Array:
    first, second = np.tril_indices(size)
    matrices = np.empty((len(triangles), size, size), triangles.dtype)
    matrices[:, second, first] = triangles.conj()
    matrices[:, first, second] = triangles
    return matrices


def _least_noise(factors: Array) -> Array:
    parts = np.sort(squared(factors), axis=0)
    least = _LEAST_NOISE * parts[:-1].sum(axis=0) + _LEAST_SHARE * parts[-1:].sum(axis=0)
    return np.asarray(least + _LEAST_VARIANCE)


def null_floor(estimate: Estimate, axes: Array) -> Array:
    """The variance that the iteration can leave along these axes if they are null."""
    noise = np.einsum("kd,d->k", squared(axes), _least_noise(estimate.loadings))
    return np.asarray(noise + _UNSETTLED * estimate.own_scales(axes))


class Gaussian:
    """Centred rows as `z @ factors` plus independent noise, for a standard normal `z`."""

    def __init__(self, axes: Array, variances: Array, residual: Array) -> None:
        k, d = axes.shape
        # The noise also lies along the axes, at its mean level, so the factors carry the rest.
        level = residual.sum() / max(d - k, 1)
        self.lengths = np.sqrt(np.maximum(variances - level, 0))
        self.factors = self.lengths[:, None] * axes
        least = _least_noise(self.factors)
        self.noise = np.maximum(residual + level * squared(axes).sum(axis=0), least)
        self._table = _pairs(self.factors / np.sqrt(self.noise))
        condition = (squared(self.factors) / self.noise).sum()  # at most
        self._corrections = 1 if condition < _ILL_CONDITIONED else 3

    def blocks(self, rows: int) -> list[slice]:
        """Slices of as many rows as `complete` should be given at a time."""
        k, d = self.factors.shape
        return spans(0, rows, max(k, _BLOCK_CELLS // max(d, k * k)))

    def complete(self, rows: Array, gaps: Array) -> tuple[Array, Array]:
        """`rows` with the expected values at their `gaps`, and the covariance of each row's `z`."""
        k = len(self.factors)
        precision = _hermitian(matmul((~gaps).view(np.uint8), self._table), k)
        precision += np.eye(k)

        def evidence(errors: Array) -> Array:
            return matmul(np.where(gaps, 0, errors / self.noise), self.factors.conj().T)

        # With little noise and few cells the matrices are nearly singular. So solve for `z`
        # rather than multiply by the inverse, and correct it from the cells' own errors.
        identity = np.broadcast_to(np.eye(k), precision.shape)
        solved = np.linalg.solve(precision, np.dstack([evidence(rows).conj(), identity]))
        z, covariance = solved[:, :, 0].conj(), solved[:, :, 1:]
        for _ in range(self._corrections):
            unexplained = evidence(rows - matmul(z, self.factors)) - z
            z = z + np.einsum("ia,iab->ib", unexplained, covariance)
        return np.where(gaps, matmul(z, self.factors), rows), covariance


def _graded_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """For rows of falling size. With the largest columns first, QR iteration keeps the small."""
    order = np.argsort(-np.abs(matrix).max(axis=0), kind="stable")
    left, values, right = scipy.linalg.svd(
        matrix[:, order], full_matrices=False, lapack_driver="gesvd"
    )
    return left, values, right[:, np.argsort(order)]


def principal(estimate: Estimate) -> tuple[Array, Array, Array]:
    """The rotation, the variances and the orthonormal axes of the loadings."""
    rotation, deviations, axes = _graded_svd(estimate.loadings)
    return rotation, np.maximum(deviations**2, _LEAST_SHARE * estimate.own_scales(axes)), axes


def off_axes(rows: Array, axes: Array) -> Array:
    """What the axes leave of the rows. A second projection takes the rounding of the first."""
    for _ in range(2):
        rows = rows - matmul(matmul(rows, axes.conj().T), axes)
    return rows


def step(values: Array, gaps: Array, weights: Array, center: bool, old: Estimate) -> Estimate:
    """One expectation and one maximisation. `values` is zero at the gaps; `weights` sum to 1."""
    rotation, variances, axes = principal(old)
    gaussian = Gaussian(axes, variances, old.residual)
    k, d = axes.shape
    whitening = axes / np.sqrt(variances)[:, None]
    # A row's gaps blur its scores by their share of `z` and by their own noise.
    overlap_table, noise_table = _pairs(axes), _pairs(whitening * np.sqrt(gaussian.noise))
    gains = gaussian.lengths[:, None] / np.sqrt(variances)

    size = k + center  # the mean is the loading of a constant score
    first, second = np.tril_indices(size)
    normal = np.zeros((d, len(first)), values.dtype)
    targets = np.zeros((d, size), values.dtype)
    overall = np.zeros((size, size), values.dtype)
    power, seen = np.zeros(d), np.zeros(d)
    close = np.flatnonzero(old.residual < _CANCELLED * old.column_variances())
    close_loadings, misfit = axes[:, close] * np.sqrt(variances)[:, None], np.zeros(len(close))
    for span in gaussian.blocks(len(values)):
        block, weight, missing = values[span], weights[span], gaps[span].view(np.uint8)
        completed, posterior = gaussian.complete(block - old.mean, gaps[span])
        scores = np.ones((len(block), size), values.dtype)
        scores[:, :k] = matmul(completed, whitening.conj().T)
        overlap = gains * _hermitian(matmul(missing, overlap_table), k)
        moments = scores.conj()[:, :, None] * scores[:, None, :]
        blur = overlap.conj().swapaxes(1, 2) @ posterior @ overlap
        blur += _hermitian(matmul(missing, noise_table), k)
        moments[:, :k, :k] += blur
        if len(close):
            spread, terms = (
                np.einsum(
                    "ac,iac->ic", part(close_loadings).conj(), part(blur) @ part(close_loadings)
                )
                for part in (np.asarray, np.abs)
            )
            errors = squared(off_axes(completed, axes)[:, close])
            errors += np.where(spread.real > ROUNDING * terms, spread.real, 0)
            misfit += np.einsum("i,ic,ic->c", weight, 1 - missing[:, close], errors)
        moments *= weight[:, None, None]
        overall += moments.sum(axis=0)
        normal += matmul(1 - missing.T, moments[:, first, second])
        targets += matmul(block.T, scores.conj() * weight[:, None])
        power += np.einsum("i,ij->j", weight, squared(block))
        seen += np.einsum("i,ij->j", weight, 1 - missing)

    systems = _hermitian(normal, size)
    # For a column with fewer observed cells than scores, and for scores that do not vary.
    systems[:, :k, :k] += (_LEAST_NOISE * seen)[:, None, None] * np.eye(k)
    slopes = np.linalg.solve(systems, targets[:, :, None])[:, :, 0].T
    residual = (power - np.einsum("kd,dk->d", slopes.conj(), targets).real) / seen
    residual -= _LEAST_NOISE * squared(slopes[:k]).sum(axis=0)  # what that has added
    residual[close] = misfit / seen[close]
    mean, covariance = old.mean, overall[:k, :k]
    if center:
        mean = slopes[k] + np.einsum("k,kd->d", overall[k, :k], slopes[:k])
        covariance = covariance - np.outer(overall[:k, k], overall[k, :k])
    # A triangular root mixes no large loading into a smaller one.
    root = scipy.linalg.cholesky(covariance + _LEAST_NOISE * np.diag(covariance.diagonal() + 1))
    loadings = matmul(root, slopes[:k])
    # Turned to face the old loadings, so that successive ones can be compared and extrapolated.
    left, _, right = _graded_svd(matmul(loadings, axes.conj().T))
    loadings = matmul(matmul(rotation, matmul(left, right).conj().T), loadings)
    return Estimate(loadings, mean, np.maximum(residual, 0))


def _change(old: Estimate, new: Estimate) -> float:
    """The largest change of a component, the mean or the noise, relative to its own spread."""
    rotation, variances, axes = principal(old)
    columns, variances = (
        old.column_variances(),
        np.maximum(variances, _FAINT * old.own_scales(axes)),
    )
    moved = np.einsum("ki,kd->id", rotation.conj(), new.loadings - old.loadings)
    units = np.maximum(variances[:, None], _FAINT * columns)
    outside = (outside_shares(axes) * columns).sum() + _LEAST_VARIANCE
    return max(
        float(np.sqrt((squared(moved) / units).sum(axis=1).max())),
        float(np.sqrt((squared(new.mean - old.mean) / units[-1]).sum())),
        np.abs(new.residual - old.residual).sum() / (old.residual.sum() + _LEAST_NOISE * outside),
    )


def converge(advance: Callable[[Estimate], Estimate], start: Estimate) -> tuple[Estimate, float]:
    """Iterate to `TOLERANCE` or for `MOST_STEPS`; gives the estimate and its last change.

    Close eigenvalues make plain steps crawl, so each pair of them is extrapolated (Varadhan and
    Roland's SQUAREM). Like the steps themselves, that moves away from a wrong set of components.
    """
    reach = 1.0
    for _ in range(0, MOST_STEPS, 3):
        once = advance(start)
        twice = advance(once)
        if (change := _change(once, twice)) <= TOLERANCE:
            break
        slope = [b - a for a, b in zip(start, once, strict=True)]
        bend = [c - b - s for b, c, s in zip(once, twice, slope, strict=True)]
        columns = twice.column_variances()
        speed, turn = (
            np.sqrt(((squared(a).sum(axis=0) + squared(b)) / columns + (c / columns) ** 2).sum())
            for a, b, c in (slope, bend)
        )
        stride = min(max(speed / turn, 1.0), reach) if turn else 1.0
        loadings, mean, residual = (
            a + 2 * stride * s + stride**2 * b for a, s, b in zip(start, slope, bend, strict=True)
        )
        far = Estimate(loadings, mean, np.maximum(residual, twice.residual / _REACH_GROWTH))
        start = advance(far)
        if _change(far, start) > stride * _REACH_GROWTH * change:
            start, reach = twice, max(1.0, stride / _REACH_GROWTH)
        elif stride == reach:
            reach *= _REACH_GROWTH
    return twice, change
