"""The mean and scatter of rows that are gone, as accurate as the rows were."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._base.execution import advance
from ..._base.types import Array
from ..._linalg.lapack import semidefinite_factor
from ..._matrix.base import Matrix
from ..._matrix.moments import ColumnMoments, Moments, add_outer
from ..._matrix.operand import EPSILON64, Operand, input_epsilon
from ..._matrix.scatter import require_square, scatter
from . import square_root
from .square_root import LEAST_SHARE

# Rows of a factor, for each column, past which QR shortens it. Two triangles fit, to share one QR.
_MOST_ROWS = 2.25


@dataclass(frozen=True)
class Fold:
    """The scatter is `squared` plus that of the rows of `factor`; see `square_root`.

    `squared` is quick to add to, and takes whatever leaves it well conditioned. That needs no new
    proof while `floor`, the diagonal of a matrix known to be below it, is a large enough share of
    its own diagonal. An infinite floor says that no eigenvalue will be asked for.
    """

    columns: ColumnMoments
    input_epsilon: float
    factor: Array
    squared: Array | None = None  # a lower triangle
    floor: Array | float = 0
    rotations: int = 0  # that the oldest rows of `factor` have been through; each one rounds them

    @classmethod
    def of_moments(cls, moments: Moments, floor: Array | float = 0) -> Self:
        no_rows = np.empty((0, len(moments.mean)), moments.scatter.dtype)
        columns = moments.columns()._replace(squares=moments.scatter.diagonal().real.copy())
        return cls(columns, moments.input_epsilon, no_rows, moments.scatter, floor)

    def _covers(self, squares: Array) -> bool:
        """Whether a scatter with that diagonal may join `squared`, whatever its own condition."""
        if self.squared is None:
            return False
        return bool((LEAST_SHARE * (self.squared.diagonal().real + squares) <= self.floor).all())

    def merge(self, other: "Fold") -> "Fold":
        """The fold of the rows of both."""
        columns, gap = self.columns.merge(other.columns)
        first, second = (other, self) if self.squared is None else (self, other)
        both = replace(first, floor=self.floor + other.floor)
        squared, rows = first.squared, [self.factor, other.factor]
        more = 0 if second.squared is None else second.squared.diagonal().real
        if squared is not None and both._covers(more + np.abs(gap) ** 2):
            if second.squared is None:
                squared = add_outer(squared.copy(), 1, gap)
            else:
                squared = add_outer(squared, 1, gap, second.squared)
        else:  # as between batches in order of time, whose clocks all move together
            rows.append(gap[None])
            if squared is not None and second.squared is not None:
                squared = squared + second.squared
        tall = sum(map(len, rows)) > _MOST_ROWS * len(gap)
        factor = square_root.triangular(*rows) if tall else np.vstack(rows)
        epsilon = max(self.input_epsilon, other.input_epsilon)
        rotations = max(self.rotations, other.rotations) + tall
        return Fold(columns, epsilon, factor, squared, both.floor, rotations)

    def moments(self) -> Moments:
        """With the whole scatter squared."""
        matrix = self.squared
        if matrix is None or len(self.factor):
            require_square(len(self.columns.mean))
            rows = self.factor if len(self.factor) else np.zeros_like(self.columns.mean)[None]
            products = scatter(Operand(rows), rows.dtype)
            matrix = products if matrix is None else matrix + products
        count, weight, mean, _, low = self.columns
        return Moments(count, weight, mean, matrix, EPSILON64, self.input_epsilon, low)

    def root(self) -> Array:
        """A factor of the whole scatter."""
        if self.squared is None:
            return self.factor
        return np.vstack([semidefinite_factor(self.squared, EPSILON64), self.factor])


def fold_in(fold: Fold | None, X: Matrix, weights: Array | None, *, entries_only: bool) -> Fold:
    """`fold` with the rows of `X`. With `entries_only`, no eigenvalue will be asked for."""
    n, d = X.shape
    if n <= d and not entries_only and (fold is None or fold.squared is None):
        columns = X.column_moments(weights)
        rows = square_root.centred_rows(X, weights, columns)
        part = Fold(columns, input_epsilon(X.dtype), rows)
        advance(n)
    else:
        moments = X.moments(weights, double=True)
        part = Fold.of_moments(moments, np.inf if entries_only else 0)
        if not (entries_only or (fold and fold._covers(part.columns.squares))):
            earlier = None if fold is None else fold.squared
            total = moments.scatter if earlier is None else moments.scatter + earlier
            if (floor := square_root.proven_floor(total)) is None:
                rows = square_root.factor_of_rows(X, weights, moments)
                part = replace(part, factor=rows, squared=None)
            else:  # The proof is of the sum, so it replaces the earlier one.
                part, fold = replace(part, floor=floor), fold and replace(fold, floor=0)
    return fold.merge(part) if fold else part
