"""Centred, scaled and weighted data as an operator, without a copy of the data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base.memory import aligned_zeros
from .._base.threads import run_tasks, spans, threads_for
from .._base.types import Array, Rows
from .._input.frames import is_sparse
from .._kernels.projection import add_round_trip, project
from . import sparse
from .columns import Columns, bring_near
from .moments import add_outer
from .operand import FLOAT32, Operand, working_type
from .product import combine, multiply
from .scatter import READ_COST, padded_count, scatter, team_size

# Values in a block that `normal` multiplies twice while it is in the last-level cache, and the
# fewest rows, so that adding up the blocks' results costs little.
_BLOCK_CELLS, _BLOCK_ROWS = 2**19, 480
# Up to this many vectors take less time to multiply than the data takes to read.
_THIN = 24


def _dot(W: Array, vector: Array) -> Array:
    """`conj(W) @ vector`, without waking BLAS's threads."""
    return np.asarray(np.einsum("kj,j->k", W.conj(), vector))


def _thin_product(operand: Operand, W: Array, n_jobs: int) -> Array:
    """`operand @ Wᴴ` for a few rows of `W`."""
    values = operand.values
    shape = len(W), len(values)
    out = np.empty(shape, working_type(W.dtype, single=False))
    if (
        values.dtype == W.dtype
        and W.dtype.kind == "f"
        and all(part is None for part in operand[1:])
        and values.strides[1] == values.itemsize
        and len(W) <= _THIN
    ):  # Packing would be a third of the time; with nothing to apply, the data can be broadcast.
        project(Operand(W), values, out, None, None)
    else:
        multiply(operand, W, out.T, n_jobs=n_jobs)
    return out.T


@dataclass(frozen=True)
class Centred:
    """The matrix `A = operand - outer(left, right)`.

    The operand's shift is the mean rounded to the working type, or absent for sparse data, and the
    outer product takes off the rest. Arguments and results are in double precision.
    """

    operand: Operand
    left: Array
    right: Array
    single: bool  # whether products are formed in float32
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        X: Rows,
        weights: Array | None,
        columns: Columns | None,
        scale: Array | None,
        *,
        single: bool = False,
        implicit: bool = False,
        n_jobs: int | None = None,
    ) -> "Centred":
        """`√weights · (X - mean) / scale`, with the mean of `columns`, or none.

        With `implicit` the products are those of the uncentred data, as for sparse data.
        """
        n, d = X.shape
        shift, rest = None, np.zeros(d)
        if is_sparse(X):
            X, single = sparse.as_csr(X), False
            if columns is not None:
                X, rest = bring_near(X, columns)
        elif columns is not None and implicit:
            rest = columns.mean
        elif columns is not None:
            mean = columns.mean
            shift = np.rint(mean) if X.dtype.char == "B" else mean
            shift = shift.astype(working_type(X.dtype, single))
            rest = (mean - shift) + columns.rest
        factors = None if scale is None else 1 / scale
        roots = None if weights is None else np.sqrt(weights)
        return cls(
            Operand(X, shift, factors, None, roots),
            np.broadcast_to(1.0, n) if roots is None else roots,
            rest if factors is None else rest * factors,
            single,
            n_jobs,
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.left), len(self.right)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the products."""
        return working_type(self.operand.values.dtype, self.single)

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.operand.values)

    @property
    def T(self) -> "Centred":
        """The plain transpose, not conjugated."""
        operand = self.operand.T
        if self.is_sparse:
            operand = operand._replace(values=self.operand.values.T.tocsr())
        return replace(self, operand=operand, left=self.right, right=self.left)

    def doubled(self) -> "Centred":
        """The same matrix with products in float64."""
        return replace(self, single=False)

    def times(self, W: Array) -> Array:
        """`(A Wᴴ)ᵀ`: a row of scores for each row of `W`."""
        operand = self.operand
        if self.is_sparse:
            out = np.empty((len(W), self.shape[0]))
            sparse.multiply(operand.values, self._scaled(W), 0, out.T, self.n_jobs)
            if operand.row_scale is not None:
                out *= operand.row_scale
        else:
            out = combine(W.conj().astype(self.dtype), operand.T, self.n_jobs)
        for row, size in zip(out, _dot(W, self.right), strict=True):
            row -= size * self.left
        return out

    def _scaled(self, W: Array) -> Array:
        factors = self.operand.column_scale
        return W if factors is None else W * factors

    def gram(self) -> tuple[Array, bool]:
        """The lower triangle of `A Aᴴ`, and whether it is from float32 products."""
        operand, left = self.operand, self.left
        plain = operand.row_scale is None and operand.column_scale is None
        whole = plain and operand.values.dtype.char == "B"
        if self.is_sparse:
            squares = None if operand.column_scale is None else operand.column_scale**2
            products = sparse.scatter(operand.values.T.tocsr(), squares, self.n_jobs)
            if operand.row_scale is not None:
                products *= left
                products *= left[:, None]
        else:
            dtype = FLOAT32 if whole else self.dtype
            products = scatter(operand.T, dtype, whole=whole, n_jobs=self.n_jobs)
        if self.right.any():
            # What is taken off is the mean, so A = P B with P the projection that removes `left`,
            # and P G P = G - u vᴴ - v uᴴ, which is a difference of two squares.
            u, lower = left / np.sqrt(np.square(left).sum()), np.tril(products, -1)
            v = np.einsum("ij,j->i", lower, u) + np.einsum("ji,j->i", lower, u).conj()
            v += products.diagonal() * u
            v -= (u * v).sum().real / 2 * u
            if size := np.abs(v).max():
                v = v / size
                products = add_outer(add_outer(products, size / 2, u - v), -size / 2, u + v)
        return products, self.single and not whole

    def normal(self, W: Array, *, with_scores: bool = False) -> tuple[Array, Array]:
        """With `S = A Wᴴ`, `Sᴴ A`: each row of `W` times the matrix of sums of products.

        With `with_scores` the second result is the lower triangle of `Sᵀ conj(S)`.
        """
        offset = _dot(W, self.right)
        if self.is_sparse:
            roots = self.operand.row_scale
            # The kernels weight rows last, so `left` goes in without its own row scale.
            lift = self.left if roots is None else self.left / np.where(roots > 0, roots, 1)
            weights = None if roots is None else roots**2
            back, lifted = sparse.there_and_back(
                self.operand.values, self._scaled(W), offset, lift, weights, self.n_jobs
            )
            back, squares = self._scaled(back), np.empty(0)
            if with_scores:
                squares = scatter(Operand(self.times(W).T), W.dtype, n_jobs=self.n_jobs)
        else:
            back, lifted, squares = self._normal_dense(W, offset, with_scores)
        back -= np.outer(lifted, self.right)
        return back, squares

    def _normal_dense(self, W: Array, offset: Array, with_scores: bool) -> list[Array]:
        (n, d), k = self.shape, len(W)
        threads = threads_for(2 * n * d * (k + READ_COST), self.n_jobs)
        team = team_size(threads, 8 * k * (d + k))
        threads //= team
        rows = max(1, _BLOCK_CELLS // (d * _BLOCK_ROWS)) * _BLOCK_ROWS
        blocks = spans(0, n, -(-n // (threads * -(-n // (threads * rows)))))
        narrow, kind = W.astype(self.dtype), working_type(self.dtype, single=False)
        shapes = (k, padded_count(d)), (k,), (k, k) if with_scores else (0,)
        totals = [
            [aligned_zeros(math.prod(shape), kind).reshape(shape) for shape in shapes]
            for _ in range(threads)
        ]
        fused = team == 1 and k <= _THIN and kind.kind == "f" and not with_scores

        def add_strand(number: int) -> Iterator[None]:
            back, lifted, squares = totals[number]
            for span in blocks[number::threads]:
                block, left = self.operand.block(span), self.left[span]
                if fused and block.in_place and block.values.strides[1] == block.values.itemsize:
                    left = np.ascontiguousarray(left)
                    add_round_trip(block.ready(self.dtype), narrow, left, offset, back, lifted)
                else:
                    scores = _thin_product(block, narrow, team)
                    scores -= left[:, None] * offset
                    turned = scores.T.astype(self.dtype, order="C")
                    back[:, :d] += _thin_product(block.T, turned, team).T
                    lifted += _dot(scores.T, left)
                    if with_scores:
                        squares += scatter(Operand(scores), kind, n_jobs=team)
                yield

        run_tasks(add_strand, range(threads), threads)
        back, *rest = (sum(parts[1:], parts[0]) for parts in zip(*totals, strict=True))
        return [back[:, :d], *rest]
