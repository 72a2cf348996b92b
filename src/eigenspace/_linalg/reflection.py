"""Householder reflections that set some directions apart, accurately in every coordinate."""

import numpy as np

from .._base.types import Array
from .lapack import routine
from .orthogonal import combinations, inner_products


class Reflection:
    """A unitary `Q` whose rows at the `pivots` are the given rows, orthonormalised in order.

    Its other rows are a basis of what is left. Each row's pivot is its largest entry, as in
    Powell and Reid's row-pivoted QR, so that basis keeps near the other axes. Its small entries at
    the pivots are then products and not differences, and are right to their own size: none of a
    huge column leaks into it, as it would through a projection.
    """

    def __init__(self, rows: Array) -> None:
        count, d = rows.shape
        order = np.arange(d)
        for i, j in enumerate(routine(rows, "getrf", "getrf")(rows.T)[1]):
            order[i], order[j] = order[j], order[i]
        packed, triangle, _ = routine(rows, "geqrt", "geqrt")(count, rows.T[order])
        self.pivots, self.others = order[:count], np.sort(order[count:])
        self.normals = np.empty((count, d), rows.dtype)
        self.normals[:, order] = np.triu(packed.T, 1) + np.eye(count, d)
        # Q = I - normalsᴴ steps, and Qᴴ = I - normalsᴴ back.
        self.steps = combinations(np.triu(triangle).T, self.normals)
        self._back = combinations(np.triu(triangle).conj(), self.normals)

    def expand(self, W: Array) -> Array:
        """`W Q`: from the new coordinates to the old."""
        return W - combinations(inner_products(W, self.normals), self.steps)

    def reduce(self, W: Array) -> Array:
        """`W Qᴴ`: from the old coordinates to the new."""
        return W - combinations(inner_products(W, self.normals), self._back)

    def sizes(self, old: Array) -> Array:
        """A bound on the terms that make up each new coordinate, from those of the old."""
        reach = np.einsum("kj,j->k", np.abs(self.steps), old)
        return np.asarray(old + np.einsum("kj,k->j", np.abs(self.normals), reach))


def axes(positions: Array, d: int, dtype: np.dtype[np.generic]) -> Array:
    """Those rows of the identity matrix."""
    rows = np.zeros((len(positions), d), dtype)
    rows[np.arange(len(positions)), positions] = 1
    return rows
