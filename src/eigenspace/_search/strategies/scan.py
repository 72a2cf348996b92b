"""The strategy that needs nothing built: every allowed point is read for every call.

Under Manhattan the filter sums differences of bytes, and otherwise it is one matrix product. For a
query `a` and a point `b` in the frame,

    ‖a - b‖² - ‖a‖²  =  ‖b‖² - 2·a·b.

The norms are summed in float64, before the rows are rounded. Rounding both rows to float32, and
summing `L` products there, moves a span's dot product by at most `(L + 2)·u·Σ|aⱼbⱼ|`. Spans are
added in float64, so by Cauchy-Schwarz the total is off by at most `(L + 2)·u·‖a‖·‖b‖`, however wide
the rows are. Twice that is taken off each bound. The frame's margins then cover only float64 steps.

Inside a cluster that is far from the origin, this margin hides every difference. Bytes do likewise
beside a large column. Queries that waste too many exact distances on either go on with sums of
float32 differences.
"""

from typing import Any

import numpy as np

from ..._base.execution import advance, checkpoint, unreported
from ..._base.threads import run_tasks, spans
from ..._base.types import Array
from ..._kernels.search import scan as kernel
from ..._kernels.search.ranking import Results
from ..._kernels.search.rerank import Reranker
from ..._kernels.search.rows import ABSOLUTES, SQUARES
from .. import costs
from ..frame import Frame, U
from ..jobs import Job, NearestJob
from ..query import Matches
from ..store import Points
from . import sentinels

# Queries that share one conversion of the points to float32.
_GROUP = 384
# Likewise, to bytes.
_BYTE_GROUP = 1024
# With fewer queries than this for each thread, the threads share out the points instead.
_QUERIES_PER_THREAD = 16
# Covers the float32 sum that measures a row's rounding errors as bytes, and its subtraction.
BYTE_MARGIN = 1.02
# Covers the products of small errors, and the float64 steps of a bound, in the margin of a product.
PRODUCT_MARGIN = 1.01
# Several roundings in float64.
_FINE_ROUNDING = 2.0**-49
# Queries switch to differences after wasting this share of what those would have cost more, unless
# the waste has fallen below that cost as their limits have tightened.
_WASTED_SHARE = 0.25
# The queries and points of the pilot run that tries pooling.
_PILOTS = 12
_PILOT_POINTS = 4096
# The fewest queries and columns for which it is run.
_POOLED_QUERIES = 100
_POOLED_COLUMNS = 128


class FullScan:
    """Exact distances to all points, or for more queries a filter in float32 or bytes first."""

    prunes = False
    nbytes = 0

    def __init__(self, points: Points) -> None:
        self._points = points
        self._frame: Frame | None = None
        self._pool: int | None = None  # columns to a byte, once that has been measured
        self._further = 0.0  # cycles for each pair that a count has shown the guess to leave out
        self._stands_for = 0  # the points of which these are a sample
        self._in_bytes = points.metric.term == ABSOLUTES

    def _costs(self, queries: int, n: int, k: int = 10) -> tuple[float, float]:
        """With no filter, and with one."""
        d = self._points.values.shape[1]
        exact = costs.exact(self._points.rerank_width())
        if self._in_bytes:
            pairs = -(-queries // 4) * 4 * costs.scanned_pair(d, True)
        else:
            pairs = queries * costs.multiplied_pair(d)
        filtered = n * (costs.centring(d) + costs.packing(d) + pairs)
        filtered += queries * costs.selection(k, self._points.rerank_width())
        return queries * n * exact, filtered + costs.FRAME_SETUP * (self._frame is None)

    def cost(self, queries: int, allowed: int | None = None) -> float:
        n = len(self._points) if allowed is None else allowed
        plain, filtered = self._costs(queries, n)
        cycles = min(plain, filtered + queries * n * self._further)
        if allowed is None:
            return cycles
        # Rows that are picked out do not follow each other in memory, so each is slow to arrive.
        width = self._points.rerank_width()
        return cycles + n * (costs.rerank(width) - costs.exact(width))

    def search(self, job: Job) -> Matches:
        if sentinels.may_pay(self._points, len(job)):
            job = sentinels.narrowed(job, self._points, self.frame().origin, self._search)
        return self._search(job)

    def _search(self, job: Job) -> Matches:
        return job.run(self._offer, len(self._points))

    def frame(self) -> Frame:
        self._frame = self._frame or Frame.fitted(self._points)
        return self._frame

    def state(self) -> dict[str, Any]:
        return {"kind": "scan"}

    def measure(self, job: Job) -> None:
        """Add to `cost` what this job's queries take beyond the guess. Ties pass any filter."""
        self._further = self._further_cost(job) / len(self._points)

    def _further_cost(self, job: Job) -> float:
        """The mean cycles of a query's exact distances, and of differences in place of products."""
        further: list[float] = []
        job.run(lambda job, results: self._offer(job, results, further), len(self._points))
        return sum(further) / len(job)

    def _best_pool(self, job: Job) -> int:
        """Where adjacent columns are alike, as in pictures and signals, their means bound well."""
        n, d = self._points.values.shape
        sample = FullScan(self._points.subset(slice(None, None, n // _PILOT_POINTS)))
        queries = job.queries.subset(slice(None, None, len(job) // _PILOTS))
        pilots = NearestJob(queries, np.full(len(queries), np.inf), None, 1)
        sample._frame, sample._stands_for = self._frame, n

        def cost(pool: int) -> float:
            sample._pool = pool
            # Each neighbour draws about twice as many among all the points as in the sample.
            exact = 2 * job.k * sample._further_cost(pilots)
            return float(n * costs.scanned_pair(-(-d // (32 * pool)) * 32, True) + exact)

        with unreported():
            return min((1, 2, 4, 8), key=cost)

    def _offer(self, job: Job, results: Results, further: list[float] | None = None) -> None:
        n, d = self._points.values.shape
        count = len(job)
        numbers = np.arange(n, dtype=np.uint32) if job.allowed is None else _rows(job)
        plain, filtered = self._costs(count, len(numbers), job.k)
        filters = filtered < plain and 4 * job.k < len(numbers)
        if filters:
            self.frame()
            large = count >= _POOLED_QUERIES and d >= _POOLED_COLUMNS and n >= 4 * _PILOT_POINTS
            if self._in_bytes and self._pool is None and large:
                self._pool = self._best_pool(job)

        def search(task: tuple[slice, slice]) -> None:
            queries, points = task
            reranker = Reranker(
                results, job.queries.rows, self._points.rows, None, None, checkpoint
            )
            rows = numbers[points]
            cycles = 0.0
            if not filters:
                reranker.measure_all(queries.start, queries.stop, rows)
            else:
                by_quickest = self._by_bytes if self._in_bytes else self._by_products
                done = by_quickest(reranker, queries, rows)
                if done < len(rows):
                    self._by_differences(reranker, queries, rows[done:])
                    cycles = (len(rows) - done) * (queries.stop - queries.start) * self._dearer()
            if further is not None:
                each = costs.rerank(self._points.rerank_width())
                further.append(cycles + reranker.measured * each)
            if not points.start:
                advance(queries.stop - queries.start)

        threads = costs.threads(filtered if filters else plain)
        if threads == 1 and not filters:
            search((slice(0, count), slice(0, len(numbers))))
            return
        most = _BYTE_GROUP if self._in_bytes else _GROUP
        is_few = count < _QUERIES_PER_THREAD * threads
        if filters and count <= most:
            # Threads that share out the points convert each once, but all seek first limits.
            seeking = costs.centring(d) + 2 * job.k * costs.rerank(self._points.rerank_width())
            is_few |= len(numbers) * costs.centring(d) > count * seeking
        results.shared = threads > 1 and is_few
        shares = threads if results.shared else 1
        groups = -(-count // most) if results.shared else -(-count // (most * threads)) * threads
        tasks = [
            (queries, points)
            for queries in spans(0, count, -(-count // groups))
            for points in spans(0, len(numbers), max(1, -(-len(numbers) // shares)))
        ]
        run_tasks(search, tasks, threads)

    def _dearer(self) -> float:
        """By how many cycles a pair's differences cost more than `cost` assumes."""
        d = self._points.values.shape[1]
        if self._in_bytes:
            return costs.scanned_pair(d, False) - costs.scanned_pair(d // (self._pool or 1), True)
        return costs.scanned_pair(d, False) - costs.multiplied_pair(d)

    def _by_products(self, reranker: Reranker, queries: slice, rows: Array) -> int:
        """Offer the first rows, for as long as the margin lets few through. Return how many."""
        assert self._frame is not None
        d = self._points.values.shape[1]
        term = self._points.metric.term
        # The offsets of inner products are float32, and their queries are never far.
        u = _FINE_ROUNDING if term == SQUARES else U
        frame = self._frame.kernel(term, 0, d * _FINE_ROUNDING, u)
        margin = PRODUCT_MARGIN * (min(d, kernel.SPAN_FLOATS) + 2) * U
        scan = kernel.ProductScan(reranker, frame, queries.start, queries.stop, 0, margin)
        return self._while_it_pays(scan, rows)

    def _by_bytes(self, reranker: Reranker, queries: slice, rows: Array) -> int:
        """The same under Manhattan."""
        assert self._frame is not None
        d = self._points.values.shape[1]
        frame = self._frame.byte_kernel(_sum_rounding(d))
        pool = self._pool or 1
        scan = kernel.Scan(reranker, frame, queries.start, queries.stop, pool, BYTE_MARGIN)
        return self._while_it_pays(scan, rows)

    def _while_it_pays(self, scan: kernel.Scan, rows: Array) -> int:
        rate = self._dearer() / costs.rerank(self._points.rerank_width())
        return scan.search(rows, _WASTED_SHARE * rate * max(len(rows), self._stands_for), rate)

    def _by_differences(self, reranker: Reranker, queries: slice, rows: Array) -> None:
        assert self._frame is not None
        d = self._points.values.shape[1]
        frame = self._frame.kernel(self._points.metric.term, 0, _sum_rounding(d))
        kernel.Scan(reranker, frame, queries.start, queries.stop, 0, 0).search(rows)


def _sum_rounding(d: int) -> float:
    """Each lane sums a span of the row, then come the lanes, and then the spans."""
    return float((kernel.SPAN_FLOATS / 4 + d / kernel.SPAN_FLOATS + 12) * U)


def _rows(job: Job) -> Array:
    assert job.allowed is not None
    return (np.flatnonzero(job.allowed) if job.listed is None else job.listed).astype(np.uint32)
