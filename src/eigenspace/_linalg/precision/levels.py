"""A matrix of sums of products, with its largest eigenpairs taken out one group after another."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._base.types import Array
from ..._matrix.centred import Centred
from ..._matrix.operand import EPSILON64
from ..lapack import both_triangles
from ..orthogonal import DOUBLE_SKEW, combinations, inner_products, mended, normalise
from ..problem import Eigenpairs, Problem, all_pairs
from ..reflection import Reflection, axes
from .estimate import Estimate, double_error, eigensolver_error, errors_along, largest_error
from .nulls import arithmetic_floor


def _in(basis: Array | None, coordinates: Array) -> Array:
    return coordinates if basis is None else combinations(coordinates, basis)


def _shares(rows: Array) -> Array:
    """The share of each axis that lies in the span of these orthonormal rows."""
    return np.asarray(np.einsum("kj,kj->j", rows, rows.conj()).real)


def _products_of_scores(data: Centred, basis: Array, settled: Array) -> tuple[Array, Array]:
    """Of the scores on the `basis`: with those on the `settled` rows, and with themselves.

    If many are settled, it is cheaper to multiply by the columns than to score them.
    """
    count = len(settled)
    if 2 * count > len(basis):
        back, squares = data.normal(basis, with_scores=True)
        return inner_products(back, settled), squares
    both = data.scatter_of_scores(np.concatenate([settled, basis]))
    return both[count:, :count].conj(), both[count:, count:]


@dataclass(frozen=True, eq=False, repr=False)
class Level:
    """The pairs that are settled, and the problem in an orthonormal basis of what is left.

    The data was last read along the rows of `frame`, and `basis` is in those coordinates. Either is
    None for the axes.
    """

    values: Array
    errors: Array  # of the values
    vectors: Array
    frame: Array | None
    frame_errors: Array  # what that reading left; see `column_errors`
    basis: Array | None
    matrix: Array  # a lower triangle, in the basis
    sizes: Array  # changing the basis has left an error of `ε * sizes[i] * sizes[j]` in it

    @classmethod
    def first(cls, matrix: Array, errors: Array) -> Self:
        none, no_vectors = np.empty(0), np.empty((0, len(matrix)), matrix.dtype)
        return cls(none, none, no_vectors, None, errors, None, matrix, np.zeros(len(matrix)))

    def directions(self) -> Array:
        """The basis, in the data's own coordinates."""
        if self.basis is None:
            assert self.frame is not None
            return self.frame
        return _in(self.frame, self.basis)

    def diagonal_errors(self) -> Array:
        basis, errors = self.basis, self.frame_errors
        read = errors if basis is None else errors_along(basis, errors)
        return np.asarray(read + EPSILON64 * self.sizes**2)

    def _beside(self, vectors: Array) -> Array:
        """The share of each row of the frame that lies in the level, but not along `vectors`."""
        inside = 1 if self.basis is None else _shares(self.basis)
        return np.asarray(np.maximum(inside - _shares(vectors), 0))

    def largest_error_beside(self, vectors: Array) -> float:
        """The most that reading can have left along any direction but these, given in the frame."""
        return largest_error(self.frame_errors, self._beside(vectors))

    def estimate(self, pairs: Eigenpairs, drift: Array | None = None) -> Estimate:
        """The errors of these leading pairs of the matrix. `drift` is that of its diagonal."""
        turning = EPSILON64 * self.sizes**2
        read = _in(self.basis, pairs.vectors)
        errors = errors_along(read, self.frame_errors) + errors_along(pairs.vectors, turning)
        solver = eigensolver_error(pairs.values)
        if not pairs.tail:
            return Estimate(pairs.values, errors, solver)
        beside = self._beside(read)
        return Estimate(
            pairs.values,
            errors,
            solver,
            pairs.tail,
            beyond=largest_error(self.frame_errors, beside) + float(turning.max()),
            outside=float((self.frame_errors * beside).sum() + turning.sum()),
            trace_error=np.inf
            if drift is None
            else float(abs(drift.sum()) + np.hypot.reduce(drift)),
        )

    def settled(self, values: Array, vectors: Array, errors: Array) -> Self:
        """With these pairs of the matrix among the settled ones."""
        return replace(
            self,
            values=np.append(self.values, values),
            errors=np.append(self.errors, errors),
            vectors=np.concatenate([self.vectors, _in(self.frame, _in(self.basis, vectors))]),
        )

    def pairs(self, problem: Problem) -> Eigenpairs:
        """The settled ones, orthonormal even after the rotations of `measured`.

        The least is taken first, as a trace of any larger direction would swamp its variance.
        """
        pairs = all_pairs(self.values, self.vectors, problem)
        if self.frame is None or not len(pairs.values):
            return pairs
        rising = pairs.vectors[::-1].copy()
        normalise(rising)
        return pairs._replace(vectors=mended(rising, DOUBLE_SKEW)[::-1].copy())

    def split(self, values: Array, vectors: Array, errors: Array, solver: float) -> Self:
        """The next level from all the pairs of the first: those with `errors` are trusted."""
        count = len(errors)
        return replace(
            self.settled(values[:count], vectors[:count], errors),
            basis=vectors[count:],
            matrix=np.diag(values[count:]).astype(vectors.dtype),
            sizes=np.full(len(values) - count, (solver / EPSILON64) ** 0.5),
        )

    def deflated(self, values: Array, vectors: Array, errors: Array) -> Self:
        """The next level after these trusted pairs, in a basis that no large column leaks into."""
        matrix = both_triangles(self.matrix).conj()  # as it acts on rows
        # One step of the power method makes each small entry right to its own size.
        turn = Reflection(combinations(vectors / values[:, None], matrix))
        d, others = len(matrix), turn.others
        basis = turn.expand(axes(others, d, matrix.dtype))
        half = np.ascontiguousarray(turn.reduce(matrix)[:, others].conj().T)
        sizes = np.maximum(self.sizes, np.sqrt(np.abs(matrix.diagonal())))
        return replace(
            self.settled(values, turn.expand(axes(turn.pivots, d, matrix.dtype)), errors),
            basis=_in(self.basis, basis),
            matrix=np.ascontiguousarray(turn.reduce(half)[:, others].T),
            sizes=turn.sizes(sizes)[others],
        )

    def measured(self, data: Centred) -> Self:
        """The same level, from one float64 pass over the data.

        Scores on the basis are small, so their products carry none of the rounding of the large
        eigenvalues. They do carry a trace of the settled directions, which the scores' products
        with those measure and the Schur complement removes.
        """
        basis = self.directions()
        cross, squares = _products_of_scores(data, basis, self.vectors)
        leak = cross / self.values
        errors = double_error(len(basis)) * squares.diagonal().real
        # `leak` is below the tolerance, so this rotation is orthogonal but for its square.
        return replace(
            self,
            vectors=self.vectors + combinations(leak.conj().T, basis),
            frame=basis - combinations(leak, self.vectors),
            frame_errors=errors + errors_along(leak, self.errors),
            basis=None,
            matrix=np.tril(squares) - inner_products(cross, leak).conj(),
            sizes=np.zeros(len(basis)),
        )

    def without_rounding(self, spreads: Array) -> Self:
        """Less the basis vectors that hold only the solver's rounding, before it can mix in."""
        errors = self.diagonal_errors()
        squares = np.maximum(self.matrix.diagonal().real, EPSILON64 * errors)
        real = squares + errors > arithmetic_floor(self.directions(), spreads)
        matrix = self.matrix[np.ix_(real, real)]
        np.fill_diagonal(matrix, squares[real])
        if self.basis is None:
            frame, frame_errors = self.directions()[real], self.frame_errors[real]
            kept = replace(self, frame=frame, frame_errors=frame_errors)
        else:
            kept = replace(self, basis=self.basis[real])
        return replace(kept, matrix=matrix, sizes=self.sizes[real])
