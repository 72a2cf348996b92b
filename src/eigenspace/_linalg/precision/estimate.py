"""The tolerances, and how far rounding can have moved an eigenvalue.

The products leave an error `E` in a matrix of sums of products. `column_errors` gives a diagonal
matrix `D` with `-D ≤ E ≤ D`, so the eigenvalue of the direction `v` errs by at most `vᴴ D v`,
however close its neighbours are. That is a share of the size of its own columns, and not of the
largest eigenvalue.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._base.types import Array
from ..._kernels.pca.triangles import correlations
from ..._matrix.arithmetic import Rounding
from ..._matrix.operand import EPSILON32, EPSILON64
from ..cholesky import cholesky_pivots
from ..problem import Eigenpairs

# The share that rounding may change a variance by: for float32 or float16 input, and for any other.
SINGLE_TOLERANCE, DOUBLE_TOLERANCE = 1e-4, 1e-6

# The terms of `column_errors`, in roundings. Its tests fail if any one of them is taken out.
_DOUBLE = 52  # float64 sums, which are not measured, for each √d
_SUM = 6  # about the worst that a float32 sum does
_REPEATED = 48  # and what it can add to that by repeating one product
_NORM = 6  # from the size of the entries of E to its norm, with a margin
_MOVED = 4  # values that were rounded to a grid
# Columns can be correlated within each block of rows and not over all. So their products are taken
# to round as if the square of their correlation were at least this.
_LEAST_CORRELATION = 0.12
# From this order, the norm of E counts this many times less if few directions are weak. That still
# leaves six standard deviations of the error along any one.
_MANY_COLUMNS, _SHARPER = 256, 8
# A dense eigensolver errs by this many roundings of the largest eigenvalue.
_EIGENSOLVER = 8


def tolerance_for(input_epsilon: float) -> float:
    return SINGLE_TOLERANCE if input_epsilon >= EPSILON32 else DOUBLE_TOLERANCE


def double_error(d: int) -> float:
    """What float64 products of `d` columns can leave in one, as a share of its squares."""
    return _DOUBLE * math.sqrt(d) * EPSILON64


def column_errors(
    matrix: Array, rounding: Rounding | None, tolerance: float, norm_share: float = 1
) -> Array:
    """The diagonal of `D` for this lower triangle."""
    d = len(matrix)
    errors: Array = double_error(d) * np.maximum(matrix.diagonal().real, 0)
    if rounding is None:
        return errors
    # Values moved by δ change a variance λ by 2√λ·δ, which is below tolerance·λ/4 + 4δ²/tolerance.
    errors += _MOVED * rounding.moved / tolerance
    if rounding.single.any():
        totals, peaks = np.empty((2, d))
        correlations(np.abs(matrix) if matrix.dtype.kind == "c" else matrix, totals, peaks)
        # A sum rounds in proportion to its size, so entry (i, j) errs by about the drift of the
        # diagonal times the correlation. The entries err independently, and their squares add.
        entries = _usual_drift(rounding) * np.sqrt(1 + totals + _LEAST_CORRELATION * d)
        errors += _NORM * norm_share * entries
        # A close pair of columns has too few entries to rely on the two that were measured.
        errors += peaks**2 * EPSILON32 * (_SUM * rounding.single + _REPEATED * rounding.repeated)
    return errors


def sharper_errors(matrix: Array, rounding: Rounding, tolerance: float) -> Array | None:
    """A smaller `D`, which is within the tolerance in every direction; None if there is no such.

    Independent errors reach their norm only along directions that are picked from many. With `μ`
    the eigenvalues of the usual `D S⁻¹`, they change the matrix `S` by a share of at most about
    `√(max μ · mean μ)`. So the largest may exceed the tolerance as many times as the mean is below
    it. Two determinants bound the mean, as `log det S - log det(S - D)` is at least `Σμ`.
    """
    live = matrix.diagonal().real > 0
    if np.count_nonzero(live) < _MANY_COLUMNS:
        return None
    errors = column_errors(matrix, rounding, tolerance, 1 / _SHARPER)
    logarithms = []
    for shift in (errors / tolerance, 0):
        shifted = matrix.copy()
        np.fill_diagonal(shifted, np.where(live, matrix.diagonal().real - shift, 1))
        pivots = cholesky_pivots(shifted)
        if len(pivots) < len(matrix):
            return None
        logarithms.append(np.log(pivots[live]))
    mean_share = _SHARPER * np.mean(logarithms[1] - logarithms[0])
    return errors if mean_share <= 1 / _SHARPER else None


def _usual_drift(rounding: Rounding) -> Array:
    """Halfway between each column's own drift, which may be small by luck, and that of them all."""
    drift, varied = np.abs(rounding.drift), rounding.single > 0
    share = np.mean(drift[varied] / rounding.single[varied])
    return np.asarray((drift + share * rounding.single) / 2)


def eigensolver_error(values: Array) -> float:
    """What a dense eigensolver can add to each of these descending eigenvalues."""
    return _EIGENSOLVER * EPSILON64 * max(float(values[0]), 0) if len(values) else 0.0


def errors_along(vectors: Array, errors: Array) -> Array:
    """`vᴴ D v` for each row."""
    return np.asarray(np.einsum("kj,kj,j->k", vectors, vectors.conj(), errors).real)


def largest_error(errors: Array, shares: Array) -> float:
    """The most that `vᴴ D v` can be in a subspace which holds those shares of the axes."""
    order = np.argsort(-errors)
    filled = np.minimum(np.cumsum(shares[order]), 1)
    return float((errors[order] * np.diff(filled, prepend=0)).sum())


def least_sure(largest: float, d: int, tolerance: float) -> float:
    """Eigenvalues from this up are accurate, from float64 products with none above `largest`."""
    return (double_error(d) + _EIGENSOLVER * EPSILON64) * largest / tolerance


def plainly_sure(pairs: Eigenpairs, d: int, unconverged: float, tolerance: float) -> bool:
    """A quick test of pairs from float64 products: no column's squares exceed the largest value."""
    values = pairs.values
    least = least_sure(values[0], d, tolerance) + unconverged / tolerance
    return bool(least <= min(values[-1], (pairs.tail or np.inf) / d))


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """Bounds on the errors of a matrix's leading eigenvalues, and of the sum of the others."""

    values: Array
    errors: Array  # from the products
    solver: float  # from the eigensolver, in each
    tail: float = 0
    beyond: float = 0  # the most that the products can have left in one of the others
    outside: float = 0  # and in their sum
    trace_error: float = np.inf  # if it was measured

    def _tail_error(self) -> float:
        """The tail is a trace less the values, whose errors add as independent ones do."""
        by_parts = self.trace_error + float(np.hypot.reduce(self.errors))
        return min(by_parts, self.outside) + self.solver * math.sqrt(len(self.values))

    def is_sure(self, tolerance: float) -> bool:
        """Whether all the values are within the tolerance, and so is the tail."""
        if not (self.errors + self.solver <= tolerance * self.values).all():
            return False
        if not self.tail:
            return True
        # A direction that was left out must not be able to overtake the last that was kept.
        lead = max(self.values[-1] - self.tail, 0) + tolerance * self.values[-1]
        return bool(self.beyond <= lead and self._tail_error() <= tolerance * self.tail)

    def trusted(self, tolerance: float) -> int:
        """How many leading pairs are within the tolerance, and clear of the doubt in later ones."""
        later = np.maximum.accumulate(np.append(self.errors, self.beyond)[::-1])[::-1][1:]
        sure = (self.errors + self.solver <= tolerance * self.values) & (4 * later <= self.values)
        return int(np.logical_and.accumulate(sure).sum())

    def deflation_may_do(self, tolerance: float) -> bool:
        """Whether the products would be accurate enough, were the eigensolver exact."""
        tail = self.tail and self.tail + self.solver
        values = np.maximum(self.values, 0) + self.solver
        return replace(self, values=values, solver=0, tail=tail, trace_error=np.inf).is_sure(
            tolerance
        )

    def first_to_mend(self, tolerance: float) -> int:
        """The first pair whose error is too much for itself, or for its part of half the tail's."""
        part = self.tail / (2 * math.sqrt(len(self.values))) if self.tail else np.inf
        fine = self.errors + self.solver <= tolerance * np.minimum(self.values, part)
        return int(np.logical_and.accumulate(fine).sum())
