"""Search results as graphs, and a point's place among its own neighbours."""

import itertools
import sys
from typing import Any, NamedTuple

import numpy as np

from .._base.types import Array

MODES = ("connectivity", "distance")


class Matches(NamedTuple):
    """The neighbours of query `i`, nearest first, are at `indptr[i]:indptr[i + 1]`."""

    distances: Array
    indices: Array
    indptr: Array

    @classmethod
    def from_table(cls, distances: Array, indices: Array) -> "Matches":
        """From `(m, k)` arrays."""
        indptr = np.arange(0, indices.size + 1, indices.shape[1])
        return cls(distances.ravel(), indices.ravel(), indptr)

    @classmethod
    def from_rows(cls, rows: list["Matches"]) -> "Matches":
        """From the matches of one query each."""
        distances, indices, _ = zip(*rows, strict=True)
        indptr = np.cumsum([0, *map(len, indices)])
        return cls(np.concatenate(distances), np.concatenate(indices), indptr)

    def without_self(self) -> "Matches":
        """Leave point `i` out of row `i`. It may be absent: a zero row under cosine."""
        starts = np.arange(len(self.indptr) - 1)
        own = np.flatnonzero(self.indices == np.repeat(starts, np.diff(self.indptr)))
        indptr = self.indptr - np.searchsorted(own, self.indptr)
        return Matches(np.delete(self.distances, own), np.delete(self.indices, own), indptr)

    def by_query(self, values: Array) -> Array:
        """`distances` or `indices` as an object array with one array for each query."""
        rows = (values[start:stop] for start, stop in itertools.pairwise(self.indptr.tolist()))
        return np.fromiter(rows, dtype=object, count=len(self.indptr) - 1)

    def graph(self, n_points: int, mode: str) -> Any:
        """A CSR matrix that keeps the order of each row, and stores distances of zero."""
        from scipy import sparse

        get_config = getattr(sys.modules.get("sklearn"), "get_config", None)
        as_array = get_config and get_config().get("sparse_interface") == "sparray"
        values = self.distances if mode == "distance" else np.ones(len(self.indices))
        return (sparse.csr_array if as_array else sparse.csr_matrix)(
            (values, self.indices, self.indptr), shape=(len(self.indptr) - 1, n_points)
        )


def put_self_first(indices: Array) -> None:
    """Make `i` the first of row `i`, where the points were their own queries.

    Nothing is nearer to a point than itself, so whatever stood before it was a tie and the
    distances stay as they are. Where ties had crowded it out, the last of them gives way.
    """
    rows = np.flatnonzero(indices[:, 0] != np.arange(len(indices)))
    tied = indices[rows]
    dropped = tied == rows[:, None]
    dropped[~dropped.any(axis=1), -1] = True
    indices[rows, 1:] = tied[~dropped].reshape(len(rows), indices.shape[1] - 1)
    indices[rows, 0] = rows
