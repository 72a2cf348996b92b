"""The first two moments of some rows: of each column alone, or with the whole scatter matrix."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._base.threads import run_tasks, spans, threads_for
from .._base.types import Array
from .._kernels.pca import triangles as kernel
from .arithmetic import Rounding
from .scatter import READ_COST

# Weights that are counted and then summed while they are in the cache.
_WEIGHTS_AT_ONCE = 2**17


def count_rows(n: int, weights: Array | None) -> tuple[int, float]:
    """The number of rows of positive weight, and the sum of the weights."""
    if weights is None:
        return n, n
    blocks = spans(0, n, _WEIGHTS_AT_ONCE)
    totals = np.zeros((len(blocks), 2))

    def add_up(number: int) -> None:
        block = weights[blocks[number]]
        totals[number] = np.count_nonzero(block > 0), block.sum()

    run_tasks(add_up, range(len(blocks)), threads_for(n * READ_COST))
    count, weight = totals.sum(axis=0)
    return int(count), float(weight)


def divisor(weight: float, ddof: float, count: int) -> float:
    """What sums of squares are divided by, or an error that says what to change."""
    if weight - ddof >= 1e-6 * weight:
        return weight - ddof
    if weight == count:
        raise ValueError(
            f"A variance with ddof={ddof:g} needs more than {ddof:g} row(s), but "
            f"n_samples={count}. Give more rows, or use ddof=0."
        )
    raise ValueError(
        f"The weights sum to {weight:.6g}, which leaves nothing to divide by with ddof={ddof:g}. "
        "A weight counts as that many rows; if they are probabilities, use ddof=0."
    )


def add_outer(matrix: Array, factor: float, vector: Array, other: Array | None = None) -> Array:
    """A lower triangle `matrix + other + factor * v vᴴ`, in place unless `other` is given."""
    if matrix.dtype.kind == "c" or vector.dtype.kind == "c":
        base = matrix if other is None else matrix + other
        return np.asarray(base + np.outer(factor * vector, vector.conj()))
    out = matrix if other is None else np.zeros(matrix.shape)
    kernel.add_outer(matrix, other, factor, np.ascontiguousarray(vector), out)
    return out


def scaled_both_ways(matrix: Array, factors: Array) -> Array:
    """A new lower triangle, with its rows and its columns times the real `factors`."""
    if matrix.dtype.kind == "c" or matrix.strides[1] != matrix.itemsize:
        return np.asarray(matrix * factors * factors[:, None])
    out = np.zeros(matrix.shape)
    kernel.scale_both_ways(matrix, np.ascontiguousarray(factors), out)
    return out


class ColumnMoments(NamedTuple):
    """The mean and spread of each column, without the products between columns."""

    count: int  # type: ignore[assignment]  # rows of positive weight
    weight: float
    mean: Array
    squares: Array  # weighted sums of squared deviations from the mean
    mean_low: Array | float = 0  # what rounding took off the mean; it shows far from zero

    def merge(self, other: "ColumnMoments") -> tuple["ColumnMoments", Array]:
        """Those of both sets of rows, by the update of Chan, Golub and LeVeque.

        With them comes the gap between the means, as one more row for the two scatters' sum.
        """
        if other.weight > self.weight:  # the shorter step is rounded less
            return other.merge(self)
        weight = self.weight + other.weight
        share = other.weight / weight
        with np.errstate(all="ignore"):
            gap = (other.mean - self.mean) + (other.mean_low - self.mean_low)
            row = gap * (self.weight * share) ** 0.5
            squares = self.squares + other.squares + np.abs(row) ** 2
            if not np.isfinite(squares.sum()):
                raise ValueError("The squares of the values overflow float64. Rescale them.")
        step = self.mean_low + share * gap
        mean = self.mean + step
        low = (self.mean - mean) + step
        return ColumnMoments(self.count + other.count, weight, mean, squares, low), row


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """All that PCA needs of some rows."""

    count: int  # rows of positive weight
    weight: float
    mean: Array
    scatter: Array  # Σ w (x - mean)(x - mean)ᴴ; only the lower triangle is meaningful
    input_epsilon: float
    mean_low: Array | float = 0  # see `ColumnMoments`
    rounding: Rounding | None = None  # None for float64 products, or exact ones

    def columns(self) -> ColumnMoments:
        squares = self.scatter.diagonal().real
        return ColumnMoments(self.count, self.weight, self.mean, squares, self.mean_low)

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows."""
        both, gap = self.columns().merge(other.columns())
        return Moments(
            both.count,
            both.weight,
            both.mean,
            add_outer(self.scatter, 1, gap, other.scatter),
            max(self.input_epsilon, other.input_epsilon),
            both.mean_low,
            Rounding.of_sum(self.rounding, other.rounding),
        )

    def covariance(self, ddof: float) -> Array:
        """With both triangles."""
        lower = np.tril(self.scatter, -1)
        matrix: Array = lower + lower.conj().T
        np.fill_diagonal(matrix, self.scatter.diagonal().real)
        matrix /= divisor(self.weight, ddof, self.count)
        return matrix
