"""Centred, scaled and weighted data as an operator, without a copy of the data."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._base.cached import cached
from .._base.execution import Execution
from .._base.memory import aligned_empty
from .._base.threads import run_tasks, shares, spans, threads_for
from .._base.types import Array
from .._kernels.pca.thin import MOST_ROWS, add_round_trip
from . import thin
from .arithmetic import Rounding, quickest
from .moments import add_outer
from .operand import Operand, working_type
from .product import combine
from .scatter import READ_COST, SUM_COST, accounted_scatter, padded_count, scatter, team_size
from .whole import Grid

# Values in a block that `normal` multiplies twice while it is in the last-level cache, and the
# fewest rows, so that adding up the blocks' results costs little.
_BLOCK_CELLS, _BLOCK_ROWS = 2**19, 480
# A score counts as this many values, so that the scores stay in the cache before that one.
_SCORE_CELLS = 8
# Where its columns lie along memory, long runs of them gain more than the cache does.
_COLUMN_RUN = 8 * _BLOCK_ROWS
# A product errs by about this many roundings of the size of its terms.
_ROUNDINGS = 4


def _dot(W: Array, vector: Array) -> Array:
    """`conj(W) @ vector`, without waking BLAS's threads."""
    return np.asarray(np.einsum("kj,j->k", W.conj(), vector))


def _subtract_outer(rows: Array, sizes: Array, vector: Array) -> None:
    """`rows -= outer(sizes, vector)`."""
    if not thin.suits(rows, 1):
        rows -= np.outer(sizes, vector)
        return
    added = np.ascontiguousarray(vector, rows.dtype)[None]
    for some in spans(0, len(rows), MOST_ROWS):
        thin.add_combinations(-sizes[some, None], added, rows[some])


def _thin_product(operand: Operand, W: Array) -> Array:
    """`operand @ Wᴴ` for a few rows of `W`."""
    values = np.asarray(operand.values)
    plain = values.dtype == W.dtype and all(part is None for part in operand[1:])
    if plain and thin.suits(values, len(W)):
        return thin.inner_products(values, W)
    if plain and thin.suits(values.T, len(W)):
        return thin.combinations(W, values.T).T
    return combine(W.conj(), operand.T).T


def _has_plain_rows(operand: Operand) -> bool:
    """Whether kernels can read each row in place, as one run of memory."""
    values = operand.values
    return operand.in_place and np.asarray(values).strides[1] == values.dtype.itemsize


def _add_up(totals: Array) -> Array:
    """The sum of the rows."""
    if len(totals) == 1:
        return np.asarray(totals[0])
    total = np.empty(totals.shape[1], totals.dtype)
    threads = threads_for(SUM_COST * totals[1:].size)

    def add_band(band: slice) -> None:
        np.add.reduce(totals[:, band], out=total[band])

    run_tasks(add_band, shares(len(total), threads), threads)
    return total


@dataclass(frozen=True, eq=False, repr=False)
class Centred:
    """The matrix `A = operand - outer(left, right)`.

    The operand's shift is the mean rounded to the working type, if any, and the outer product takes
    off what remains. Arguments and results are in double precision.
    """

    operand: Operand
    left: Array
    right: Array
    single: bool  # whether products are formed in float32
    grid: Grid | None = field(default=None, kw_only=True)  # of the values, and of the shift

    @classmethod
    def of(
        cls, operand: Operand, mean: Array, weights: Array | None, scale: Array | None, single: bool
    ) -> Self:
        """`√weights · (operand - mean) / scale`, for an operand that has no scales yet."""
        factors = None if scale is None else 1 / scale
        roots = None if weights is None else np.sqrt(weights)
        return cls(
            operand._replace(column_scale=factors, row_scale=roots),
            np.broadcast_to(1.0, operand.values.shape[0]) if roots is None else roots,
            mean if factors is None else mean * factors,
            single,
        )

    @classmethod
    def of_rows(cls, rows: Array) -> Self:
        """An array as it is."""
        return cls.of(Operand(rows), np.zeros(rows.shape[1]), None, None, single=False)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.left), len(self.right)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the products."""
        return working_type(self.operand.values.dtype, self.single)

    @property
    def T(self) -> Self:
        """The plain transpose, not conjugated."""
        return replace(self, operand=self._transposed(), left=self.right, right=self.left)

    @cached
    def _is_shifted(self) -> bool:
        return bool(self.right.any())

    def doubled(self) -> Self:
        """The same matrix with products in float64."""
        return replace(self, single=False, grid=self.grid and self.grid.if_exact())

    def times(self, W: Array) -> Array:
        """`(A Wᴴ)ᵀ`: a row of scores for each row of `W`."""
        out = self._times(W)
        sizes = _dot(W, self.right)
        # Eigenvectors of a Gram matrix are orthogonal to `right`, but for the products' rounding.
        rounding = np.finfo(self.dtype).eps * _dot(np.abs(W), np.abs(self.right))
        if (np.abs(sizes) > _ROUNDINGS * rounding).any() and self.left.any():
            _subtract_outer(out, sizes, self.left)
        return out

    def gram(self) -> tuple[Array, Rounding | None]:
        """The lower triangle of `A Aᴴ`, and its rounding."""
        products, rounding = self._gram()
        left = self.left
        if self._is_shifted:
            # What is taken off is the mean, so A = P B with P the projection that removes `left`,
            # and P G P = G - u vᴴ - v uᴴ, which is a difference of two squares.
            u = left / np.sqrt(np.square(left).sum())
            lower = np.tril(products, -1)
            v = np.einsum("ij,j->i", lower, u) + np.einsum("ji,j->i", lower, u).conj()
            v += products.diagonal() * u
            v -= (u * v).sum().real / 2 * u
            size = np.abs(v).max()
            if size:
                v = v / size
                products = add_outer(add_outer(products, size / 2, u - v), -size / 2, u + v)
        return products, rounding

    def normal(self, W: Array, *, with_scores: bool = False) -> tuple[Array, Array]:
        """With `S = A Wᴴ`, `Sᴴ A`: each row of `W` times the matrix of sums of products.

        With `with_scores` the second result is the lower triangle of `Sᵀ conj(S)`.
        """
        offset = _dot(W, self.right) if self._is_shifted else np.zeros(len(W))
        back, left_sums, squares = self._normal(W, offset, with_scores)
        if self._is_shifted:
            _subtract_outer(back, left_sums, self.right)
        return back, squares

    def scatter_of_scores(self, W: Array) -> Array:
        """That lower triangle alone, for dense rows. It too has products in the working type."""
        return self._normal(W, _dot(W, self.right), with_scores=True, with_back=False)[2]

    # The products of the operand alone, which `SparseCentred` replaces.

    def _transposed(self) -> Operand:
        return self.operand.T

    def _times(self, W: Array) -> Array:
        return combine(W.conj().astype(self.dtype), self.operand.T)

    def _gram(self) -> tuple[Array, Rounding | None]:
        return accounted_scatter(quickest(self.operand.T, self.single, self.grid))

    def _normal(
        self, W: Array, offset: Array, with_scores: bool, with_back: bool = True
    ) -> list[Array]:
        """`Sᴴ operand` and `Sᴴ left`, and the products of the scores, as they are asked for."""
        n, d = self.shape
        k = len(W)
        threads = threads_for(2 * n * d * (k + READ_COST))
        team = team_size(threads, 8 * k * (d + k))
        threads //= team
        rows = max(1, _BLOCK_CELLS // ((d + _SCORE_CELLS * k) * _BLOCK_ROWS)) * _BLOCK_ROWS
        if self.operand.in_place and np.isfortran(np.asarray(self.operand.values)):
            rows = max(rows, _COLUMN_RUN)
        blocks = shares(n, threads * -(-n // (threads * rows)))
        narrow = np.ascontiguousarray(W, self.dtype)
        kind = working_type(self.dtype, single=False)
        # Each strand has a row, which holds its three totals and starts on a cache line.
        back_end = k * d * with_back
        sums_end = back_end + k
        end = sums_end + k * k * with_scores
        totals = aligned_empty(threads * padded_count(end), kind).reshape(threads, -1)[:, :end]
        fused = team == 1 and 0 < k <= MOST_ROWS and kind.kind == "f" and with_back
        whole = self.operand.ready(self.dtype) if fused and _has_plain_rows(self.operand) else None
        column = self.left[:, None]

        def parts(total: Array) -> list[Array]:
            return [
                total[:back_end].reshape(k * with_back, d),
                total[back_end:sums_end],
                total[sums_end:].reshape(k * with_scores, k),
            ]

        def add_block(span: slice, back: Array, left_sums: Array, squares: Array) -> None:
            block = self.operand.block(span)
            left = column[span]
            if fused and _has_plain_rows(block):
                ready = block.ready(self.dtype)
                outputs = back, left_sums, squares if with_scores else None
                add_round_trip(ready, 0, len(left), narrow, left, offset, *outputs)
                return
            with Execution(team):
                scores = np.ascontiguousarray(_thin_product(block, narrow).T)
                if self._is_shifted:
                    _subtract_outer(scores, offset, left[:, 0])
                transposed = scores.astype(self.dtype, copy=False)
                if with_back:
                    back += _thin_product(block.T, transposed).T
                    left_sums += _dot(scores, left[:, 0])
                if with_scores:
                    squares += scatter(Operand(transposed.T), self.dtype)

        def add_strand(number: int) -> Iterator[None]:
            total = totals[number]
            total.fill(0)
            outputs = total, total[back_end:], total[sums_end:] if with_scores else None
            for span in blocks[number::threads]:
                if whole is None:
                    add_block(span, *parts(total))
                else:
                    add_round_trip(whole, span.start, span.stop, narrow, column, offset, *outputs)
                yield

        run_tasks(add_strand, range(threads), threads)
        return parts(_add_up(totals))
