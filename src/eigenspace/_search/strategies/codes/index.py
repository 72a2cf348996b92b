"""Searching a quantised index."""

from typing import Any, Self

import numpy as np

from ...._base.execution import advance, checkpoint, unreported
from ...._base.threads import run_tasks, spans
from ...._base.types import Array
from ...._kernels.search.cells import BLOCK, HOMES, Cells, Probes, queries_per_tile
from ...._kernels.search.ranking import Results
from ...._kernels.search.rerank import Reranker
from ...._kernels.search.rows import SQUARES
from ...._kernels.search.walk import ALONE, Walk
from ... import costs
from ...frame import Frame
from ...jobs import Job
from ...query import Matches
from ...store import Points
from . import build
from .layout import Layout, padded
from .margins import code_margins, rotation_margin

# Bytes of prepared queries at a time. The more there are, the more alike a group's are.
_BATCH_BYTES = 12 * 2**20
# Queries that share a cell while it is in the cache, and the bytes that they may keep there.
_GROUP, _GROUP_BYTES = 512, 2**19
# A thread takes this many times longer to start on a group of queries than on other work.
_BATCH_WAKING = 8
# With fewer queries than this for each thread, the threads share out the cells instead.
_QUERIES_PER_THREAD = 6
# Taking each pair once forgoes the boxes, so it pays when they spare fewer pairs than this.
_VISITED_FOR_PAIRS = 0.6
# The fewest homes of a query that wants more neighbours than one cell gives well.
_MODULES_FOR_MANY = 3
# Points whose searches show how much the boxes spare.
_PILOTS = 48
# Besides a tree's usual cost, a query starts with this many times what its own results cost.
_SELECTIONS = 2
# Cycles for each byte of codes when few queries read them, and so wait on memory.
_STREAMED_BYTE = 0.2
_FIRST = np.zeros(1, np.uint32)


def flat_cost(n: int, d: int, width: int) -> float:
    """The cycles of a query that meets every point at that width, if few pass."""
    return n * (width * costs.product() + costs.PAIR) + costs.selection(10, d)


class QuantisedIndex:
    """The `arrays` of `build.encode`. `next_copy` chains each encoded row to its equals."""

    def __init__(
        self,
        points: Points,
        frame: Frame,
        layout: Layout,
        arrays: dict[str, Array],
        next_copy: Array | None,
    ) -> None:
        self.points, self.frame, self.layout = points, frame, layout
        self.arrays, self.next_copy = arrays, next_copy
        self._order, self._axes = arrays["order"], arrays.get("axes")
        self._frame = frame.kernel(points.metric.term, rotation_margin(self._axes))
        self._cells = Cells(layout, len(self._order), arrays, code_margins(layout))
        self._cell_count = len(arrays["centres"])
        self.prunes = layout.rotated
        self._prices = (  # as in _kernels/search/sieve.pxd
            costs.product(),
            costs.PAIR,
            costs.tail(layout.tail) * bool(layout.tail),
            costs.whole_row(layout.d) * layout.whole_rows,
            costs.rerank(points.rerank_width()),
        )
        if layout.rotated:
            centres = arrays["centres"][:, : layout.centre_axes]
            self._cells.set_tree(*build.tree_levels(arrays["boxes"], centres))
        # A guess until searches have been counted: the cycles of a query, and the share of the
        # points that it meets.
        self.query_cost = flat_cost(len(self._order), layout.d, layout.widths[layout.first])
        self.visited = 1.0
        self._streaming = len(self._order) * layout.widths[layout.first] * _STREAMED_BYTE

    @classmethod
    def built(
        cls,
        points: Points,
        distinct: tuple[Array, Array | None],
        frame: Frame,
        layout: Layout,
        axes: Array | None = None,
    ) -> Self:
        numbers, next_copy = distinct
        arrays = build.encode(points, numbers, frame.kernel(points.metric.term), layout, axes)
        return cls(points, frame, layout, arrays, next_copy)

    def cost(self, queries: int) -> float:
        return max(queries * self.query_cost, self.visited * self._streaming)

    @property
    def nbytes(self) -> int:
        copies = 0 if self.next_copy is None else self.next_copy.nbytes
        return copies + sum(array.nbytes for array in self.arrays.values())

    def state(self) -> dict[str, Any]:
        part = {
            "layout": {name: _plain(value) for name, value in self.layout._asdict().items()},
            "frame": {name: _plain(value) for name, value in self.frame._asdict().items()},
            "arrays": dict(self.arrays),
            "next_copy": self.next_copy,
            "cost": float(self.query_cost),
            "visited": float(self.visited),
        }
        return {"kind": "codes", "parts": [part], "balls": []}

    def measure(self, job: Job) -> Matches:
        """Search, and set `query_cost` and `visited` from what these queries took."""
        matches, self.query_cost, self.visited = self._counted(job)
        return matches

    def _counted(self, job: Job) -> tuple[Matches, float, float]:
        """The matches; and for the mean query, its cycles and the share of points that it met."""
        counts: list[tuple[int, ...]] = []

        def offer(job: Job, results: Results) -> None:
            def search(group: slice) -> None:
                numbers = np.arange(group.start, group.stop, dtype=np.uint32)
                probes = self._probes(job, numbers, self._home_table(job, len(numbers)), 1)
                walk, reranker = self._walk(job, results, probes)
                walk.visit_homes()
                walk.visit_others()
                steps = walk.products, walk.pairs, walk.refined, walk.passed, reranker.measured
                counts.append((*steps, walk.entries))

            # The groups do not depend on the threads, so nor do the counts.
            threads = costs.threads(self.cost(len(job)))
            counts.clear()  # of a radius job's own pilot run
            run_tasks(search, spans(0, len(job), queries_per_tile()), threads)

        with unreported():
            matches = job.run(offer, len(self.points))
        layout = self.layout
        products, pairs, refined, passed, measured, entries = map(sum, zip(*counts, strict=True))
        steps = products, pairs, refined, passed, measured
        cycles = sum(count * price for count, price in zip(steps, self._prices, strict=True))
        cycles += entries * (costs.ENTRY + costs.ENTRY_COLUMN * layout.widths[layout.first])
        preparing = costs.QUERY + costs.projection(layout.d, layout.axes * layout.rotated)
        visited = pairs / len(job) / padded(len(self._order), BLOCK)
        return matches, cycles / len(job) + preparing, visited

    def search(self, job: Job) -> Matches:
        return job.run(self.offer, len(self.points))

    def offer(self, job: Job, results: Results, numbers: Array | None = None) -> None:
        """Give `results` every point that can matter to the job's queries, or to those numbered."""
        if numbers is None and len(job.bounds) == 1:
            self._offer_one(job, results)
            return
        if numbers is None and job.queries is self.points:
            numbers = self._order  # alike queries are then together
            if self._takes_pairs_once(job):
                self._offer_pairs(job, results)
                numbers = numbers[:0]
            if len(self._order) < len(job):
                copies = np.ones(len(job), bool)
                copies[self._order] = False
                numbers = np.concatenate([numbers, np.flatnonzero(copies).astype(np.uint32)])
        elif numbers is None:
            numbers = np.arange(len(job), dtype=np.uint32)
        layout = self.layout
        size = 4 * layout.head + 2 * layout.padded * layout.whole_rows + 1024
        for batch in spans(0, len(numbers), _BATCH_BYTES // size + 1):
            self._offer_batch(job, results, numbers[batch])

    def _offer_one(self, job: Job, results: Results) -> None:
        """As `_offer_batch`, with as little Python as can be."""
        probes = Probes(self._cells, _FIRST, self._home_table(job, 1))
        probes.fill(self._frame, job.queries.rows, 0, 1, True)
        self._share_cells(job, results, probes, 1, costs.threads(self.cost(1)))

    def _offer_batch(self, job: Job, results: Results, numbers: Array) -> None:
        count = len(numbers)
        cycles = max(self.cost(count), count * costs.selection(job.k, self.layout.d))
        threads = costs.threads(cycles / _BATCH_WAKING)
        homes = self._home_table(job, count)
        probes = self._probes(job, numbers, homes, threads)
        if count < _QUERIES_PER_THREAD * threads:
            self._share_cells(job, results, probes, count, threads)
            return
        positions = np.argsort(homes[:, 0]) if homes.shape[1] else np.arange(count)

        def search(group: slice) -> None:
            at = positions[group].astype(np.uint32)
            own = Probes(self._cells, numbers[at], homes[at])
            own.take(probes, at)  # Side by side, they take fewer pages and cache lines.
            walk = self._budgeted_walk(job, results, own, len(at))
            walk.visit_homes()
            walk.visit_others()
            advance(len(at))

        groups = padded(-(-count // self._group_size()), threads)
        size = -(-count // groups)
        if size > 2 * queries_per_tile():
            size = padded(size, queries_per_tile())
        run_tasks(search, spans(0, count, size), threads)

    def _share_cells(
        self, job: Job, results: Results, probes: Probes, count: int, threads: int
    ) -> None:
        """For queries too few to keep the threads busy."""
        if threads == 1:
            walk = self._budgeted_walk(job, results, probes, count)
            walk.visit_homes()
            walk.visit_others()
        else:
            claimed, results.shared = np.zeros(self._cell_count, np.uint8), True

            def visit(thread: int) -> None:
                """The homes have set a first limit by the time that the other threads are awake."""
                walk = self._budgeted_walk(job, results, probes, count)
                if not thread:
                    walk.visit_homes()
                walk.visit_others(claimed)

            run_tasks(visit, range(threads), threads)
            results.shared = False
        advance(count)

    def _takes_pairs_once(self, job: Job) -> bool:
        if self.points.metric.term != SQUARES or job.allowed is not None or self._cell_count < 2:
            return False
        visited = 1.0
        if self.layout.rotated:
            visited = self._counted(job.subset(self._order[:: len(self._order) // _PILOTS + 1]))[2]
        return visited > _VISITED_FOR_PAIRS

    def _offer_pairs(self, job: Job, results: Results) -> None:
        """The queries are the points. Each finds a first limit in its homes, its own cell among
        them. Then each cell meets every later one, for the sake of both."""
        count, cell = len(self._order), self.layout.cell
        homes = np.empty((count, max(1, self._home_table(job, 0).shape[1])), np.uint32)
        reaches, limits = np.empty((count, 2)), np.zeros(padded(count, BLOCK), np.float32)
        size = min(cell, 1 << self._group_size().bit_length() - 1)

        def settle(group: slice) -> None:
            own, found = group.start // cell, homes[group]
            found[:] = own
            probes = self._probes(job, self._order[group], found, 1)
            found[(found != own).all(axis=1), -1] = own
            walk, _ = self._walk(job, results, probes)
            walk.visit_homes()
            walk.limits(limits[group], reaches[group])

        def meet(group: slice) -> None:
            probes = self._probes(job, self._order[group], homes[group], 1, False)
            walk, _ = self._walk(job, results, probes)
            walk.visit_later(group.start // cell, limits, reaches, homes)
            advance(group.stop - group.start)

        threads = costs.threads(self.cost(count) / 2)
        run_tasks(settle, spans(0, count, cell), threads)
        results.shared = threads > 1
        run_tasks(meet, spans(0, count, size), threads)
        results.shared = False

    def _group_size(self) -> int:
        size = 4 * self.layout.widths[self.layout.first]
        size += self.layout.tail
        return max(24, min(_GROUP, _GROUP_BYTES // size))

    def _home_table(self, job: Job, count: int) -> Array:
        """Room for the homes of so many queries. They hold several times `k` points."""
        homes, cell = self.layout.homes, self.layout.cell
        if homes and ALONE * job.k >= cell:
            homes = max(homes, _MODULES_FOR_MANY) + 4 * job.k // cell
        return np.empty((count, min(homes, HOMES, self._cell_count)), np.uint32)

    def _probes(
        self, job: Job, numbers: Array, homes: Array, threads: int, find_homes: bool = True
    ) -> Probes:
        """Those queries made ready."""
        probes = Probes(self._cells, numbers, homes)

        def fill(span: slice) -> None:
            probes.fill(self._frame, job.queries.rows, span.start, span.stop, find_homes)

        run_tasks(fill, spans(0, len(numbers), build.rows_at_once(self.layout.d, 48)), threads)
        return probes

    def _walk(self, job: Job, results: Results, probes: Probes) -> tuple[Walk, Reranker]:
        reranker = Reranker(
            results, job.queries.rows, self.points.rows, job.allowed, self.next_copy, checkpoint
        )
        return Walk(reranker, self._frame, probes), reranker

    def _budgeted_walk(self, job: Job, results: Results, probes: Probes, count: int) -> Walk:
        """With each point that it meets, a query earns what the flatter strategy would have spent
        on it. A tree's first points are its dearest, so there it starts with its usual cost."""
        walk = self._walk(job, results, probes)[0]
        budget = job.budget
        if budget is not None:
            allowance = _SELECTIONS * costs.selection(job.k, self.layout.d)
            allowance += self.query_cost * self.prunes
            income = max(budget.each, self.query_cost) / len(self._order)
            reserve = budget.reserve * count / len(job.bounds)
            walk.set_budget(self._prices, income, allowance, reserve)
        return walk


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value
