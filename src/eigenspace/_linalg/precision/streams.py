"""When the rows of a stream may be squared, which cannot be undone.

Rounding changes entry (i, j) of a scatter by about `ε σᵢ σⱼ`, so each eigenvalue by a share
`ε / τ`, where `τ` is the least eigenvalue once the columns are scaled to unit length. Any
may be asked for later, so a Cholesky factorisation must prove that `τ` is large enough. The
quickest form that passes is kept:

1. float32 products, if they are within the tolerance of the batch's own scatter in every direction,
   which no later batch can undo;
2. float64 products, proven together with the earlier batches;
3. none, and the caller keeps a square root of the scatter.

In the first two, columns that nearly depend on others are replaced by their residuals.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from ..._base.execution import unreported
from ..._base.types import Array
from ..._matrix.base import Matrix
from ..._matrix.moments import ColumnMoments, Moments, add_outer
from ..._matrix.operand import EPSILON64, is_single
from ..cholesky import is_definite, pivoted_cholesky, semidefinite_factor
from ..lapack import both_triangles
from ..orthogonal import combinations, inner_products
from .choice import single_will_do
from .estimate import SINGLE_TOLERANCE, column_errors, errors_along, sharper_errors
from .nulls import least_rounding

# The least τ at which float64 products may be kept: their eigenvalues then keep about 8 digits.
LEAST_SHARE = 1e-7
# A τ that most data has. Proving it lets a thousand times as many rows follow with no more proof.
_USUAL_SHARE = 1e-4
# A column is far from dependent while the earlier ones leave this share of its squares.
_LEAST_PIVOT = 1e-3
# With fewer rows than this for each column, a batch's τ is too small for float32 by chance alone.
_SINGLE_ROWS = 8


class Dependence(NamedTuple):
    """Some `columns`, and the rows `W` on which the scores are their residuals."""

    columns: Array
    W: Array

    @classmethod
    def of(cls, X: Matrix, weights: Array | None, moments: Moments) -> Self | None:
        """The columns that the others nearly explain, if there are any."""
        upper, order = pivoted_cholesky(moments.scatter, _LEAST_PIVOT)
        rank = len(upper)
        dependent = rank + np.flatnonzero(moments.scatter.diagonal().real[order[rank:]] > 0)
        if not len(dependent):
            return None
        good, columns, triangle = order[:rank], order[dependent], upper[:, :rank]
        W = np.zeros((len(columns), X.shape[1]), upper.dtype)
        W[:, columns] = np.eye(len(columns))
        W[:, good] = -solve_triangular(triangle, upper[:, dependent]).conj().T
        # The slopes come from squares, so they are refined once against the rows.
        leak = X.centred(weights, moments.columns(), None).normal(W)[0][:, good]
        W[:, good] -= cho_solve((triangle, False), leak.conj().T).conj().T
        return cls(columns, W)

    def inverse(self) -> Self:
        """The same for the way back, from residuals to the columns."""
        W = -self.W
        W[:, self.columns] *= -1
        return self._replace(W=W)

    def of_rows(self, rows: Array) -> Array:
        """The rows with their residuals in place of the columns."""
        result = rows.astype(np.result_type(rows, self.W))
        result[:, self.columns] = inner_products(result, self.W.astype(result.dtype))
        return result

    def of_scatter(self, matrix: Array, back: Array, squares: Array) -> Array:
        """The same for a lower triangle, given what `Centred.normal` gives for `W`."""
        result = matrix.astype(np.result_type(matrix, back))
        result[self.columns] = back.conj()
        result[:, self.columns] = back.T
        result[np.ix_(self.columns, self.columns)] = both_triangles(squares)
        return result


@dataclass(frozen=True, eq=False, repr=False)
class Squared:
    """A scatter that is well conditioned, once any `dependence` has been taken out of it.

    Adding to it needs no new proof while `floor`, the diagonal of a matrix known to be below it, is
    a large enough share of its own diagonal. An infinite floor says that no eigenvalue is wanted.
    """

    matrix: Array  # a lower triangle
    floor: Array | float = 0
    dependence: Dependence | None = None
    single: bool = True  # whether float32 is still worth trying on the next batch

    def _covers(self, squares: Array | float) -> bool:
        """Whether a scatter with that diagonal may join it, whatever its own condition."""
        return bool((LEAST_SHARE * (self.matrix.diagonal().real + squares) <= self.floor).all())

    def joined(self, other: "Squared | None", row: Array) -> tuple["Squared", list[Array]]:
        """With `other` and the square of `row`; and square roots of those that could not join."""
        rows = []
        if other and other.dependence is not self.dependence:
            rows.append(other.root())
            other = None
        both = self
        if other:
            both = replace(
                self, floor=self.floor + other.floor, single=self.single and other.single
            )
        own = row if self.dependence is None else self.dependence.of_rows(row[None])[0]
        more = 0 if other is None else other.matrix.diagonal().real
        # It is not covered between batches in order of time, whose clocks all move together.
        if not both._covers(more + np.abs(own) ** 2):
            rows.append(row[None])
            own = np.zeros_like(own)
        if other is None:
            return replace(both, matrix=add_outer(self.matrix.copy(), 1, own)), rows
        return replace(both, matrix=add_outer(self.matrix, 1, own, other.matrix)), rows

    def scatter(self) -> Array:
        """The lower triangle of the columns' own scatter."""
        if self.dependence is None:
            return self.matrix
        inverse = self.dependence.inverse()
        matrix = both_triangles(self.matrix).conj()
        back = combinations(inverse.W, matrix.astype(np.result_type(matrix, inverse.W)))
        return inverse.of_scatter(
            self.matrix, back, inner_products(back, inverse.W.astype(back.dtype)).conj()
        )

    def root(self) -> Array:
        """Rows that have that scatter, and are as accurate as it is here."""
        rows = semidefinite_factor(self.matrix, EPSILON64)
        return rows if self.dependence is None else self.dependence.inverse().of_rows(rows)


def proven_floor(
    matrix: Array, allowance: Array | float = 0, least: Array | float = 0
) -> Array | None:
    """The diagonal, at `least` that, of a matrix below this scatter; None if it is ill-conditioned.

    The `allowance` is added to the scatter's diagonal first.
    """
    squares = matrix.diagonal().real
    for share in (_USUAL_SHARE, 2 * LEAST_SHARE):
        floor: Array = np.maximum(share * squares, least)
        shifted = matrix.copy()
        np.fill_diagonal(shifted, np.where(squares > 0, squares + allowance - floor, 1))
        if is_definite(shifted):
            return floor + allowance
        if np.any(least):
            break
    return None


def _proven(
    X: Matrix,
    weights: Array | None,
    moments: Moments,
    dependence: Dependence | None,
    earlier: Squared | None,
) -> Squared | None:
    """The batch with that dependence taken out, if it may be added to `earlier` or stand alone."""
    matrix, rounding = moments.scatter, moments.rounding
    allowance = np.zeros(len(matrix))
    least = allowance.copy()
    if rounding is not None:
        least = column_errors(matrix, rounding, SINGLE_TOLERANCE) / SINGLE_TOLERANCE
    if dependence:
        columns, W = dependence
        # An error that is small beside the variance of a null direction can do no harm.
        allowance[columns] = least_rounding(moments.input_epsilon) * errors_along(
            W, matrix.diagonal().real
        )
        least[columns] = 0
        products = X.centred(weights, moments.columns(), None).normal(W, with_scores=True)
        matrix = dependence.of_scatter(matrix, *products)
    batch = Squared(matrix, 0, dependence)
    if rounding is None and earlier and earlier.dependence is dependence:
        if earlier._covers(matrix.diagonal().real):
            return batch
        floor = proven_floor(matrix + earlier.matrix, allowance)
        # The proof is of the sum, so it replaces the earlier one.
        return None if floor is None else replace(batch, floor=floor - earlier.floor)
    floor = proven_floor(matrix, allowance, least)
    if floor is None and rounding is not None and dependence is None:
        errors = sharper_errors(matrix, rounding, SINGLE_TOLERANCE)
        floor = None if errors is None else errors / SINGLE_TOLERANCE
    return None if floor is None else replace(batch, floor=floor)


def square(
    X: Matrix, weights: Array | None, earlier: Squared | None
) -> tuple[ColumnMoments, Squared | None]:
    """The moments of a batch's columns, and its scatter if that may be kept, to join `earlier`."""
    n, d = X.shape
    worth_trying = earlier is None or earlier.single
    single = worth_trying and is_single(X.dtype) and n >= _SINGLE_ROWS * d
    if single and earlier is None:
        single = worth_trying = single_will_do(X, None)
    moments = X.moments(weights, single=single)
    columns, batch = _square(X, weights, moments, earlier)
    if batch is None and moments.rounding is not None:
        with unreported():
            columns, batch = _square(X, weights, X.moments(weights), earlier)
        worth_trying = False
    return columns, batch and replace(batch, single=worth_trying)


def _square(
    X: Matrix, weights: Array | None, moments: Moments, earlier: Squared | None
) -> tuple[ColumnMoments, Squared | None]:
    """With the dependence that is known already, or else with the batch's own."""
    known = earlier and earlier.dependence
    if known is None and (batch := _proven(X, weights, moments, None, earlier)):
        return moments.columns(), batch
    if moments.rounding is not None:  # its mean is too coarse for residuals
        exact = X.column_moments(weights)
        moments = replace(moments, mean=exact.mean, mean_low=exact.mean_low)
    batch = known and _proven(X, weights, moments, known, earlier)
    if batch is None and (own := Dependence.of(X, weights, moments)):
        batch = _proven(X, weights, moments, own, earlier)
    return moments.columns(), batch
