"""Which strategy searches a set of points, and which finishes what that one gives up.

Points start with a scan. Each of the `CANDIDATES` is tried in turn, once the queries so far, with
those of the present call, have done as much work as it costs. Sparse points have only their lists.
"""

import os
import threading
import weakref

import numpy as np

from .._base.execution import unreported
from . import candidates, costs
from .candidates import CANDIDATES, CLOSED, MANY, Ledger
from .frame import Frame
from .jobs import Budget, Job, NearestJob, Strategy
from .query import Matches
from .store import Points

# Neighbours that a structure is laid out for when it is built before any query.
_USUAL_K = 10
# A job may overspend by a quarter of what this many queries cost on the flatter strategy, so that
# a few hard ones do not set that going.
_RESERVED_QUERIES = 16
_RESERVED_SHARE = 0.25

_planners: "weakref.WeakSet[Planner]" = weakref.WeakSet()


def _renew_locks() -> None:
    """A forked child has no thread to release a lock that was held."""
    for planner in _planners:
        planner._building = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


class Planner:
    """With `trees` false it builds nothing but flat codes."""

    def __init__(self, points: Points, trees: bool) -> None:
        self._ledger = Ledger(points, trees)
        self.settled = False  # whether there is nothing left to build
        self._waiting = CANDIDATES
        self._due = candidates.least_price(points.values.shape[1])
        self._building = threading.Lock()
        self._flatter: Planner | None = None  # for the queries that a tree gives up
        self._latest: tuple[int, Strategy, Budget] | None = None
        _planners.add(self)
        self._sole = points.sole_strategy()
        if self._sole is not None:
            self.adopt(self._sole)
            self.settled = True

    @property
    def strategy(self) -> Strategy:
        return self._ledger.strategy

    @property
    def nbytes(self) -> int:
        """Of all that has been built."""
        return self.strategy.nbytes + (0 if self._flatter is None else self._flatter.nbytes)

    def frame(self) -> Frame:
        """Of dense points: where they lie, and how widely."""
        return self._ledger.scan.frame()

    def adopt(self, strategy: Strategy) -> None:
        """Start from a strategy that an earlier planner built on these points."""
        self._ledger.strategy = strategy

    def choose(self, job: Job, allowed: int) -> Strategy:
        """The strategy for a job that allows so many points, which gets its budget. It waits for no
        other thread."""
        if self._sole is not None:
            return self._sole
        ledger = self._ledger
        count = len(job.bounds)
        if job.allowed is not None and ledger.scan.cost(count, allowed) < self._least(count):
            return ledger.scan
        if not self.settled and self._building.acquire(blocking=False):
            try:
                self._record(job)
            finally:
                self._building.release()
        strategy = ledger.strategy
        if strategy is not ledger.scan:
            latest = self._latest
            if latest is None or latest[0] != count or latest[1] is not strategy:
                latest = self._latest = count, strategy, self._budget(strategy, count)
            job.budget = latest[2]
        return strategy

    def build(self, queries: int = MANY) -> None:
        """Build now what so many queries like the points would, and nothing later."""
        ledger = self._ledger
        n = len(ledger.points)
        job = NearestJob(ledger.points, np.full(n, np.inf), None, min(n, _USUAL_K))
        with self._building:
            if not self.settled:
                ledger.queries = queries
                ledger.work = ledger.each() * queries
                self._improve(job)
            self.settled = True

    def _least(self, queries: int) -> float:
        """What so many queries would take on all the points, after any build."""
        ledger = self._ledger
        if ledger.strategy is not ledger.scan or self.settled:
            return ledger.strategy.cost(queries)
        return ledger.scan.cost(queries) / 8

    def _record(self, job: Job) -> None:
        ledger = self._ledger
        expected = 2 if ledger.queries else 1  # Whoever searches a second time is likely to go on.
        ledger.queries += expected * len(job)
        ledger.results += expected * len(job) * job.k
        ledger.work += expected * ledger.strategy.cost(len(job))
        if job.k > 10 * _USUAL_K:  # what passes a filter then outweighs the filter
            ledger.work += len(job) * costs.selection(job.k, ledger.shape[1])
        if ledger.work > self._due:
            self._improve(job)

    def _improve(self, job: Job) -> None:
        ledger = self._ledger
        self._latest = None  # it would keep a strategy that is being replaced in memory
        try:
            with unreported(), np.errstate(under="ignore"):
                while self._waiting:
                    candidate = self._waiting[0]
                    due = candidate.price(ledger) if candidate.suits(ledger) else CLOSED
                    if due <= ledger.work:
                        due = candidate.attempt(ledger, job)
                    if due != CLOSED:
                        self._due = due
                        return
                    self._waiting = self._waiting[1:]
        except MemoryError:  # what is there still works
            pass
        self.settled = True
        ledger.distinct = None

    def _budget(self, strategy: Strategy, count: int) -> Budget:
        """A tree falls back on flat codes, once its overruns pay for them; codes on the scan."""
        few = min(count, _RESERVED_QUERIES)
        if not strategy.prunes:
            scan = self._ledger.scan
            return Budget(scan.cost(count) / count, _RESERVED_SHARE * scan.cost(few), scan.search)
        flatter = self._flatter = self._flatter or Planner(self._ledger.points, trees=False)
        each = candidates.least_cost(flatter._ledger, count) / count
        reserve = _RESERVED_SHARE * candidates.least_cost(flatter._ledger, few)
        return Budget(each, reserve, flatter._finish)

    def _finish(self, job: Job) -> Matches:
        n = len(self._ledger.points)
        allowed = n if job.allowed is None else int(np.count_nonzero(job.allowed))
        return self.choose(job, allowed).search(job)
