"""Some points of one type, in order of id, and which of them have not been removed."""

import copy
from collections.abc import Sequence

import numpy as np

from .._base.memory import require_memory
from .._base.types import Array
from .._kernels.ranking import NO_ROW
from .jobs import Job, NearestJob, RadiusJob
from .planner import Planner
from .query import Matches
from .store import Points


class Segment:
    """It never changes. Ties go to the lowest row, which is then the lowest id.

    `ids` is the first id if they are consecutive, and else an ascending int64 array.
    """

    def __init__(self, points: Points, ids: Array | int, trees: bool) -> None:
        if not isinstance(ids, int) and ids[-1] - ids[0] == len(ids) - 1:
            ids = int(ids[0])
        points.values.flags.writeable = False
        self.points, self._ids, self.planner = points, ids, Planner(points, trees)
        self.live: Array | None = None
        self.count = len(points)  # of those that are live

    @classmethod
    def joined(cls, segments: Sequence["Segment"], trees: bool) -> "Segment":
        """The live points of segments of one type."""
        first = segments[0].points
        ids = np.concatenate([segment.live_ids() for segment in segments])
        require_memory(len(ids) * first.values[0].nbytes, "Merging the points")
        values = np.empty((len(ids), first.values.shape[1]), first.values.dtype)
        norms = None if first.norms is None else np.empty(len(ids))
        order = np.argsort(ids, kind="stable")
        places = np.empty_like(order)
        places[order] = np.arange(len(ids))
        for segment, start in zip(
            segments, np.cumsum([0] + [s.count for s in segments]), strict=False
        ):
            own, live = places[start : start + segment.count], segment.live_rows()
            values[own] = segment.points.values[live]
            if norms is not None and segment.points.norms is not None:
                norms[own] = segment.points.norms[live]
        return cls(Points(values, first.metric, norms), ids[order], trees)

    def live_rows(self) -> Array | slice:
        return slice(None) if self.live is None else self.live

    def live_ids(self) -> Array:
        return self.ids_of(np.arange(len(self.points), dtype=np.int64)[self.live_rows()])

    def ids_of(self, rows: Array) -> Array:
        if isinstance(self._ids, int):
            return rows + self._ids if self._ids else rows
        return np.asarray(self._ids.take(rows, mode="clip"))

    def rows_of(self, ids: Array) -> tuple[Array, Array]:
        """Which of the ids are of live points here, as a mask, and the rows of those."""
        n = len(self.points)
        if isinstance(self._ids, int):
            rows, here = ids - self._ids, (ids >= self._ids) & (ids <= self._ids + (n - 1))
        else:
            rows = np.minimum(np.searchsorted(self._ids, ids), n - 1)
            here = self._ids[rows] == ids
        if self.live is not None:
            here &= self.live.take(rows, mode="clip")
        return here, rows[here]

    def without(self, rows: Array) -> "Segment":
        """Less these distinct live rows. It shares the points and whatever is built on them."""
        other = copy.copy(self)
        other.live = np.ones(len(self.points), bool) if self.live is None else self.live.copy()
        other.live[rows] = False
        other.count -= len(rows)
        return other

    def allowed(self, among: Array | None) -> tuple[Array | None, int]:
        """A mask of the live points with those ids, or None for all points; and their number."""
        if among is None:
            return self.live, self.count
        mask = np.zeros(len(self.points), bool)
        mask[self.rows_of(among)[1]] = True
        return mask, int(np.count_nonzero(mask))

    def nearest(
        self, queries: Points, bounds: Array, k: int, allowed: tuple[Array | None, int]
    ) -> Matches:
        """Sums and ids, in a table of up to `k` columns. Points beyond `bounds` may be left out."""
        return self._search(NearestJob(queries, bounds, allowed[0], min(k, allowed[1])), allowed[1])

    def within(self, queries: Points, bounds: Array, allowed: tuple[Array | None, int]) -> Matches:
        return self._search(RadiusJob(queries, bounds, allowed[0]), allowed[1])

    def _search(self, job: Job, allowed: int) -> Matches:
        found = self.planner.choose(job, allowed).search(job)
        if isinstance(self._ids, int) and not self._ids:
            return found
        return found._replace(ids=np.where(found.ids == NO_ROW, NO_ROW, self.ids_of(found.ids)))
