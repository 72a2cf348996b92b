"""The engine for dense rows."""

import copy
from typing import Self

import numpy as np

from .._base.execution import current
from .._base.types import Array
from ._index import Index
from .metrics import index_bound, reported
from .query import Matches, Nearest, Query


class DenseEngine:
    """`metric` is a key of `metrics.METRICS`; `algorithm` is "auto", "brute" or "tree"."""

    def __init__(self, points: Array, metric: str = "euclidean", algorithm: str = "auto") -> None:
        self.metric, self.n_features = metric, points.shape[1]
        self._index = Index(
            points, cosine=metric == "cosine", algorithm=algorithm, n_jobs=current().n_jobs
        )

    def __len__(self) -> int:
        return len(self._index)

    def points(self) -> Array:
        return self._index.points()

    def extended(self, points: Array) -> Self:
        other = copy.copy(self)
        other._index = self._index.extended(points, current().n_jobs)
        return other

    def search(self, queries: Array | None, query: Query) -> Matches:
        rows = self.points() if queries is None else queries
        n_jobs, tick = current().n_jobs, current().on_progress
        if isinstance(query, Nearest):
            k = min(query.k, len(self))
            found = Matches.from_table(*self._index.nearest(rows, k, n_jobs=n_jobs, tick=tick))
        else:
            radii = np.asarray(query.radius, float)
            jobs = zip(rows[:, None], radii, strict=True) if radii.ndim else [(rows, radii)]
            parts = [
                self._index.within(
                    some, index_bound(float(radius), self.metric), n_jobs=n_jobs, tick=tick
                )
                for some, radius in jobs
            ]
            distances, ids, starts = zip(*parts, strict=True)
            indptr = np.cumsum(np.concatenate([[0], *map(np.diff, starts)]))
            found = Matches(np.concatenate(distances), np.concatenate(ids), indptr)
        reported(found.distances, self.metric)
        return found
