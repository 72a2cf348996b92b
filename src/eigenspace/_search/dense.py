"""The engine for dense rows: a few segments, searched in turn."""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np

from .._base.execution import advance, unreported
from .._base.memory import require_memory
from .._base.threads import spans
from .._base.types import Array
from .._input.containers import widened
from .jobs import merged_lists, merged_tables, stacked
from .metrics import METRICS
from .query import Matches, Nearest, Query, Within
from .segment import Segment
from .store import Points

# Kernels number a segment's points in 31 bits.
_MOST_POINTS = 2**31 - 1
# Segments of one type are merged until each is this many times the next, so that they are few and
# a point moves log n times; and whenever that copies no more than this many bytes.
_GROWTH, _CHEAP_BYTES = 3, 2**17
# A segment is rewritten once this share of its rows have been removed.
_MOST_REMOVED = 0.125
# Values of queries that are converted at a time, if kernels cannot read them in place.
_CONVERTED_AT_ONCE = 2**22


class DenseEngine:
    """`metric` is a key of `metrics.METRICS`. Ids count up from 0 unless they are given.

    `algorithm` says what is built, and when: "auto" (whatever the queries pay for), "brute" (the
    same, but no tree), "tree" (at once for the first points) or "eager" (at once for all).
    """

    def __init__(
        self,
        points: Array,
        metric: str = "euclidean",
        algorithm: str = "auto",
        ids: Array | None = None,
    ) -> None:
        self.metric, self.algorithm, self.n_features = metric, algorithm, points.shape[1]
        self._metric = METRICS[metric]
        self._segments: tuple[Segment, ...] = ()
        self._count = 0
        self._add(points, ids)

    def __len__(self) -> int:
        return self._count

    def ids(self) -> Array:
        """Of all the points, ascending."""
        parts = [segment.live_ids() for segment in self._segments]
        return np.sort(np.concatenate([np.empty(0, np.int64), *parts]), kind="stable")

    def holds(self, ids: Array) -> Array:
        """Whether each of these int64 ids is that of a point."""
        found = np.zeros(len(ids), bool)
        for segment in self._segments:
            found |= segment.rows_of(ids)[0]
        return found

    def points(self, ids: Array | None = None) -> Array:
        """The points with these ids, which it must hold, or all in order of id. Not to be written to."""
        if ids is None and len(self._segments) == 1 and self._segments[0].live is None:
            return self._segments[0].points.values
        ids = self.ids() if ids is None else ids
        types = {segment.points.values.dtype for segment in self._segments}
        mixed = len(types) != 1
        if mixed:  # the common type of any two holds both exactly
            types = {np.result_type(np.uint8, *(widened(np.empty(0, t)) for t in types))}
        out = np.empty((len(ids), self.n_features), types.pop())
        for segment in self._segments:
            here, rows = segment.rows_of(ids)
            values = segment.points.values[rows]
            out[here] = widened(values) if mixed else values
        return out

    def extended(self, points: Array, ids: Array | None = None) -> Self:
        """With these points too. `ids` are int64, distinct and new; by default they follow `len`."""
        other = copy.copy(self)
        other._add(points, ids)
        return other

    def without(self, ids: Array) -> Self:
        """Less the points with these distinct ids."""
        other, segments = copy.copy(self), []
        for segment in self._segments:
            if len(rows := segment.rows_of(ids)[1]):
                segment = segment.without(rows)
            if 0 < segment.count < (1 - _MOST_REMOVED) * len(segment.points):
                segment = self._joined([segment])
            segments.append(segment)
        other._hold(segments)
        return other

    def _add(self, X: Array, ids: Array | None) -> None:
        whole, segments, first = X, list(self._segments), not self._segments
        if ids is not None and (ids[1:] < ids[:-1]).any():
            order = np.argsort(ids)
            X, ids = X[order], ids[order]
        for span in spans(0, len(X), _MOST_POINTS):
            points = Points.checked(X[span], self._metric, copy=X is whole, whole=whole)
            if first:
                points.refuse_if_all_tiny()
            numbers = self._count + span.start if ids is None else ids[span].copy()
            merging = [Segment(points, numbers, self.algorithm != "brute")]
            for older in [s for s in segments if s.points.values.dtype == points.values.dtype][
                ::-1
            ]:
                size = sum(segment.count for segment in merging)
                large = older.count > _GROWTH * size and older.points.values.nbytes > _CHEAP_BYTES
                if large or older.count + size > _MOST_POINTS:
                    break
                merging.insert(0, older)
                segments.remove(older)
            segments.append(self._joined(merging) if len(merging) > 1 else merging[0])
        self._hold(segments, build=first and self.algorithm == "tree")

    def _joined(self, segments: Sequence[Segment]) -> Segment:
        return Segment.joined(segments, self.algorithm != "brute")

    def _hold(self, segments: Sequence[Segment], build: bool = False) -> None:
        """Keep them largest first, as that one sets limits for the others."""
        self._segments = tuple(sorted((s for s in segments if s.count), key=lambda s: -s.count))
        self._count = sum(segment.count for segment in segments)
        for segment in self._segments if build or self.algorithm == "eager" else ():
            segment.planner.build()

    def search(self, queries: Array | None, query: Query) -> Matches:
        """With no `queries` the points ask, in order of id, and each can match itself."""
        if len(self._segments) == 1 and self._are_the_points(queries):
            return self._search(self._segments[0].points, query)
        X = self.points() if queries is None else queries
        if X.size <= _CONVERTED_AT_ONCE or not Points.needs_copy(X):
            return self._search(Points.checked(X, self._metric, copy=False), query)
        parts = []
        for span in spans(0, len(X), max(256, _CONVERTED_AT_ONCE // self.n_features)):
            own = query
            if isinstance(query, Within) and np.ndim(query.radius):
                own = query._replace(radius=np.asarray(query.radius)[span])
            parts.append(
                self._search(Points.checked(X[span], self._metric, copy=False, whole=X), own)
            )
        return stacked(parts)

    def _are_the_points(self, queries: Array | None) -> bool:
        """Then a strategy can take each pair once."""
        values = self._segments[0].points.values
        if self._segments[0].live is not None or queries is None:
            return self._segments[0].live is None
        if queries.shape != values.shape or queries.dtype != values.dtype:
            return False
        blocks = spans(0, len(values), 1 + 2**16 // self.n_features)
        return all((queries[block] == values[block]).all() for block in blocks)

    def _search(self, queries: Points, query: Query) -> Matches:
        parts = [(s, allowed) for s in self._segments if (allowed := s.allowed(query.among))[1]]
        count = len(queries)
        if not (parts and count):
            advance(count)
            return Matches(np.empty(0), np.empty(0, np.int64), np.zeros(count + 1, np.int64))
        (largest, allowed), *others = parts
        if isinstance(query, Nearest):
            size = 16 * count * min(query.k, self._count)
            require_memory(size, "The result", "Search in batches, or for fewer neighbours.")
            bounds = np.full(count, np.inf)
            found = largest.nearest(queries, bounds, query.k, allowed)
            for segment, allowed in others:
                if found.indptr[1] == query.k:
                    bounds = found.distances[query.k - 1 :: query.k]
                with unreported():
                    more = segment.nearest(queries, bounds, query.k, allowed)
                found = merged_tables(found, more, query.k)
        else:
            bounds = np.broadcast_to(self._metric.bounds(np.asarray(query.radius, float)), count)
            found = largest.within(queries, bounds, allowed)
            if others:
                with unreported():
                    lists = [s.within(queries, bounds, allowed) for s, allowed in others]
                found = merged_lists([found, *lists])
        self._metric.reported(found.distances)
        return found
