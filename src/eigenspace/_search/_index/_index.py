"""An exact index that grows: a few segments of points, searched in turn."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._base.memory import memory_limit, require_memory
from ..._base.threads import run_tasks, spans, threads_for
from ..._base.types import Array, Tick
from ..._kernels import ranking as kernel
from . import _costs
from ._layout import padded
from ._rows import Stored, stored_type
from ._segment import Job, Segment, read_queries

# Sketches number their points in 32 bits.
_MOST_POINTS = 2**31
# Bytes of sketched queries at a time. The more there are, the more leaves a group shares.
_BATCH_BYTES = 24 * 2**20
# A match is held as a 24-byte record, and as 16 bytes of the result; callers copy that once more.
_RECORD_BYTES, _MATCH_BYTES = 24, 56
# Queries whose matches show whether those of all can fit in memory.
_FORETASTE = 64
# Results that one task sorts.
_SORTED_AT_ONCE = 2**14


class Index:
    """Exact search among a copy of some points. Distances are squared, or cosine distances.

    `algorithm` is "auto", "brute" or "tree". An index never changes what it holds, so any number
    of threads may search it.
    """

    def __init__(
        self,
        points: Array,
        *,
        cosine: bool = False,
        algorithm: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_features: int = points.shape[1]
        self.cosine, self._algorithm = cosine, algorithm
        self._segments: tuple[Segment, ...] = ()
        self._count = 0
        self._add(points, n_jobs)

    def __len__(self) -> int:
        return self._count

    def __copy__(self) -> "Index":
        other = object.__new__(Index)
        other.__dict__.update(self.__dict__)
        return other

    def __getstate__(self) -> dict[str, Any]:
        return {"points": self.points(), "cosine": self.cosine, "algorithm": self._algorithm}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Index.__init__(self, **state)

    def _add(self, points: Array, n_jobs: int | None) -> None:
        """Each segment is kept over twice the size of the next, so a point moves log n times."""
        require_memory(points.size * stored_type(points.dtype).itemsize, "A copy of the points")
        segments = list(self._segments)
        for span in spans(0, len(points), _MOST_POINTS):
            stored = Stored.copy(points[span], self.cosine, self._count, n_jobs)
            self._count += len(stored.rows)
            while segments and len(segments[-1].stored.rows) <= min(
                2 * len(stored.rows), _MOST_POINTS - len(stored.rows)
            ):
                stored = segments.pop().stored.joined(stored)
            # Only the first points get a tree at once; small additions would not earn one.
            lazy = self._algorithm == "tree" and bool(segments)
            segments.append(Segment(stored, "auto" if lazy else self._algorithm, n_jobs))
        self._segments = tuple(segments)

    def extended(self, points: Array, n_jobs: int | None = None) -> "Index":
        """A new index of these points after the old, which shares what it can with this one."""
        other = copy.copy(self)
        other._add(points, n_jobs)
        return other

    def points(self) -> Array:
        """All the points, in order and read-only."""
        parts = [segment.stored.rows for segment in self._segments]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _batches(self, job: Job) -> list[slice]:
        for segment in self._segments:
            if not segment.settled:
                segment.expect(job)
        size = (
            _BATCH_BYTES // (2 * padded(self.n_features) + min(4 * self.n_features, 512) + 160) + 1
        )
        return spans(0, len(job.queries), size)

    def _search(
        self,
        job: Job,
        batch: slice,
        start: Callable[[kernel.Points], kernel.Ranking],
        tick: Tick | None,
    ) -> kernel.Ranking:
        queries = read_queries(job.queries[batch], self.cosine, job.queries)
        ranking, count = start(queries), batch.stop - batch.start
        for segment in self._segments:
            segment.search(ranking, queries, count, job.k, job.n_jobs, tick)
            tick = None  # the first segment is most of the work
        return ranking

    def nearest(
        self, queries: Array, k: int, *, n_jobs: int | None = None, tick: Tick | None = None
    ) -> tuple[Array, Array]:
        """Distances and indices, (m, k), nearest first and ties to the lowest index."""
        count = len(queries)
        if not 1 <= k <= self._count:
            raise ValueError(f"Cannot find {k} neighbours among {self._count} points.")
        require_memory(16 * count * k, "The result", "Search in batches, or for fewer neighbours.")
        distances, indices = np.empty((count, k)), np.empty((count, k), np.int64)
        job = Job(queries, k, 0, n_jobs)

        def search(batch: slice) -> None:
            size = batch.stop - batch.start
            ranking = self._search(
                job,
                batch,
                lambda rows: kernel.Ranking(rows, distances[batch], indices[batch]),
                tick,
            )
            run_tasks(
                lambda span: ranking.sort(span.start, span.stop),
                spans(0, size, 1 + _SORTED_AT_ONCE // k),
                threads_for(size * k * _costs.SORT_COST, n_jobs),
            )

        for batch in self._batches(job):
            search(batch)
        if self.cosine:
            distances /= 2
        return distances, indices

    def within(
        self, queries: Array, bound: float, *, n_jobs: int | None = None, tick: Tick | None = None
    ) -> tuple[Array, Array, Array]:
        """Distances, indices and row starts of the points at most `bound` away, in that order."""
        count, factor = len(queries), 2 if self.cosine else 1
        job = Job(queries, 0, factor * bound, n_jobs)
        batches = self._batches(job)
        if count > _FORETASTE and count * self._count * _MATCH_BYTES > memory_limit():
            some = queries[:: count // _FORETASTE + 1]
            read_queries(some, self.cosine, queries)  # so that an error names the right row
            found = self.within(some, bound, n_jobs=n_jobs)[2][-1]
            _require_room(found * count / len(some) / 2)  # halved, as it is only an estimate

        records: list[tuple[int, bytes]] = []
        starts = np.zeros(count + 1, np.int64)
        total = 0

        def search(batch: slice) -> None:
            def report(matches: bytes) -> None:
                nonlocal total
                total += len(matches) // _RECORD_BYTES
                _require_room(total)
                records.append((batch.start, matches))
                kernel.count_matches(matches, starts[batch.start + 1 :])

            self._search(
                job, batch, lambda rows: kernel.Ranking(rows, None, None, job.bound, report), tick
            )

        for batch in batches:
            search(batch)
        np.cumsum(starts, out=starts)
        cursors, total = starts.copy(), int(starts[-1])
        distances, indices = np.empty(total), np.empty(total, np.int64)
        while records:
            first, matches = records.pop()
            kernel.place_matches(matches, cursors[first:], distances, indices)
        run_tasks(
            lambda span: kernel.sort_rows(starts, span.start, span.stop, distances, indices),
            spans(0, count, 1 + _SORTED_AT_ONCE * count // (total + 1)),
            threads_for(total * _costs.SORT_COST, n_jobs),
        )
        distances /= factor
        return distances, indices, starts


def _require_room(matches: float) -> None:
    require_memory(
        matches * _MATCH_BYTES,
        "Holding the points within that radius",
        "Use a smaller radius, or search in batches.",
    )
