"""Some points, and the best way to search them that their use so far has paid for.

A segment starts with nothing built and takes exact distances to every point. It builds a flat
filter, and then a tree, once the work asked of it would have covered the cost.
"""

import os
import threading
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._base.threads import WORK_PER_STEP, run_tasks, spans, threads_for
from ..._base.types import Array, Tick
from ..._kernels.ranking import Points, Ranking
from . import _costs, _plan
from ._filter import Filter
from ._layout import Layout
from ._rows import Stored, measure, stored_type
from ._shares import search_shares, too_few

# Finding that a tree would not help may take this share of the work done without one.
_PLANNING_SHARE = 0.07
# A tree must promise this much less time than a flat filter, as the estimates are rough.
_LEAST_GAIN = 1.3
# After a tree was found not to help, the work must grow this many times before another look.
_PATIENCE = 8
# Rows wider than this would let a code's norm pass 2¹⁵.
_WIDEST_SKETCH = 2_000_000
# Neighbours that a tree is laid out for when it is built before any query.
_USUAL_K = 10
# Neighbours that the pilots hold between them, so that a huge k takes fewer pilots.
_PILOT_RESULTS = 2**20

_segments: "weakref.WeakSet[Segment]" = weakref.WeakSet()


def _renew_locks() -> None:
    """A forked child has no thread to release a lock that was held."""
    for segment in _segments:
        segment.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


class Job(NamedTuple):
    """A call's queries, and either `k` or the squared distance `bound`."""

    queries: Array
    k: int
    bound: float
    n_jobs: int | None


def read_queries(rows: Array, cosine: bool, whole: Array) -> Points:
    """Part of the queries `whole`, checked."""
    rows, norms = np.asarray(rows, stored_type(rows.dtype)), np.empty(len(rows))
    measure(rows, norms, cosine, whole)
    return Points(rows, norms if cosine else None)


class Segment:
    """`algorithm` is "auto", "brute" (never a tree) or "tree" (one at once)."""

    def __init__(self, stored: Stored, algorithm: str, n_jobs: int | None) -> None:
        self.stored, self.lock = stored, threading.Lock()
        self.filter: Filter | None = None
        n, d = stored.rows.shape
        # Whether there is nothing left to build. A few very wide rows leave no room for sketches.
        self.settled = not _plan.can_prune(d) and (
            d > _WIDEST_SKETCH or Layout.flat(d).builders(n) < 1
        )
        self._may_prune = algorithm != "brute" and _plan.can_prune(d)
        self._queries = 0  # answered, or about to be
        self._work = 0.0  # that a flat filter would have taken over them
        self._next_look = 0.0
        _segments.add(self)
        if algorithm == "tree" and self._may_prune:
            self._grow_tree(self._pilot(Job(stored.rows, min(n, _USUAL_K), 0, n_jobs)), n_jobs)

    def expect(self, job: Job) -> None:
        """Build whatever this job, with the earlier ones, pays for."""
        with self.lock:
            if self.settled:
                return
            (n, d), count = self.stored.rows.shape, len(job.queries)
            self._queries += count
            self._work += _costs.flat(n, d, count)
            if self.filter is None:
                flat = Layout.flat(d)
                saved = _costs.direct(n, d, self._queries) - self._work
                if saved < _costs.build(flat, n) + self._queries * _costs.selection(0, d):
                    return
                self.filter = Filter(self.stored, flat, None, job.n_jobs)
                self.settled = not self._may_prune
                self._next_look = self._planning_cost() / _PLANNING_SHARE
            if not self.settled and self._work >= self._next_look:
                self._consider_tree(job)

    def _planning_cost(self) -> float:
        n, d = self.stored.rows.shape
        glance = _plan.sample_size(self.stored, _plan.GLANCE)
        return _costs.flat(n, d, _plan.PILOTS) + _costs.principal_axes(glance, d)

    def _consider_tree(self, job: Job) -> None:
        n, d = self.stored.rows.shape
        pilot = self._pilot(job)
        glance = _plan.plan(
            self.stored, pilot, _plan.sample_size(self.stored, _plan.GLANCE), job.n_jobs
        )
        scanning = n * _costs.head(d)
        price = _costs.build(glance.layout, n)
        price += _costs.principal_axes(_plan.sample_size(self.stored, _plan.SAMPLE), d)
        if glance.cost * _LEAST_GAIN > scanning:
            self._next_look = self._work * _PATIENCE
        elif (needed := price / (1 - glance.cost / scanning)) > self._work:
            self._next_look = max(needed, 1.5 * self._work)
        else:
            self._grow_tree(pilot, job.n_jobs)

    def _grow_tree(self, pilot: _plan.Pilot, n_jobs: int | None) -> None:
        plan = _plan.plan(self.stored, pilot, _plan.sample_size(self.stored, _plan.SAMPLE), n_jobs)
        self.filter = None  # memory need not hold both
        self.filter, self.settled = Filter(self.stored, plan.layout, plan.axes, n_jobs), True

    def _pilot(self, job: Job) -> _plan.Pilot:
        """A spread of the job's queries; if it has too few, of the points in their place."""
        own = len(job.queries) < _plan.PILOTS or job.queries is self.stored.rows
        source = self.stored.rows if own else job.queries
        count = min(_plan.PILOTS, 1 + _PILOT_RESULTS // (job.k + 1))
        rows = source[:: max(1, len(source) // count)][:count]
        queries = read_queries(rows, self.stored.norms is not None, source)
        if not job.k:
            return _plan.Pilot(queries, np.full(len(rows), job.bound))
        k = min(job.k + own, len(self.stored.rows))
        distances, indices = np.empty((len(rows), k)), np.empty((len(rows), k), np.int64)
        self.search(Ranking(queries, distances, indices), queries, len(rows), k, job.n_jobs, None)
        return _plan.Pilot(queries, distances[:, 0])

    def search(
        self,
        ranking: Ranking,
        queries: Points,
        count: int,
        k: int,
        n_jobs: int | None,
        tick: Tick | None,
    ) -> None:
        """Give `ranking` every point that can matter to its `count` queries."""
        if (built := self.filter) is not None:
            built.search(ranking, queries, count, k, n_jobs, tick)
            return
        n, d = self.stored.rows.shape
        points, work = self.stored.points, _costs.direct(n, d, count)
        threads = threads_for(work, n_jobs)
        if too_few(count, k, threads):

            def scan_run(own: Ranking, run: slice) -> None:
                own.scan(points, 0, count, run.start, run.stop)

            search_shares(scan_run, n, work, ranking, queries, (count, k), threads)
            if tick:
                tick(count)
            return

        def scan(span: slice) -> Iterator[None]:
            run = 1 + int(WORK_PER_STEP // _costs.direct(1, d, span.stop - span.start))
            for part in spans(0, n, run):
                ranking.scan(points, span.start, span.stop, part.start, part.stop)
                yield
            if tick:
                tick(span.stop - span.start)

        run_tasks(scan, spans(0, count, -(-count // threads)), threads)
