"""Building the sketches of some points, and searching through them."""

import numpy as np

from ..._base.execution import checkpoint
from ..._base.memory import require_memory
from ..._base.threads import WORK_PER_STEP, run_tasks, spans, threads_for
from ..._base.types import Array, Tick
from ..._kernels import projection
from ..._kernels.ranking import Points, Ranking
from ..._kernels.search import GROUP_SIZE, Walk
from ..._kernels.sketch import FAN, LEAF, Probes, Sketches
from ..._kernels.split import split
from . import _costs, _margins
from ._layout import Arrays, Layout, box_levels, padded
from ._rows import Stored
from ._shares import search_shares, too_few

# Values in a block of rows on its way to being sketched: it stays in the second-level cache.
_BLOCK_CELLS = 2**17
# A range of points this small is ordered to the end in one call, in a few milliseconds.
_SPLIT_AT_ONCE = 2**14
# Tasks for each thread, so that one that is held up does not keep the others waiting.
_TASKS_PER_THREAD = 16


def rotate(centred: Array, axes: Array, width: int) -> Array:
    """Padded rows on the given axes, padded in turn to `width`."""
    out = np.zeros((len(centred), width), np.float32)
    rows = centred[:, : axes.shape[1]], None, None, None, None
    projection.project(rows, axes, out[:, : len(axes)], None, None)
    return out


def _blocks(count: int, d: int) -> list[slice]:
    return spans(0, count, max(1, _BLOCK_CELLS // (padded(d) * LEAF)) * LEAF)


def _tree_order(stored: Stored, axes: Array, threads: int) -> Array:
    """The points' numbers, ordered into leaves by their places on the axes."""
    n, d = stored.rows.shape
    places, order = np.empty((n, len(axes)), np.float32), np.arange(n, dtype=np.uint32)

    def place(span: slice) -> None:
        places[span] = rotate(stored.centred(stored.points, span), axes, len(axes))

    run_tasks(place, _blocks(n, d), threads)
    parts = [order]

    def divide(part: Array) -> None:
        finished = len(part) <= _SPLIT_AT_ONCE
        left = split(places, part, finished)
        if not finished:
            parts.extend([part[:left], part[left:]])

    while parts:
        level = parts.copy()
        parts.clear()
        run_tasks(divide, level, threads)
    return order


class Filter:
    """Sketches in the given layout. `axes`, orthonormal rows, are needed for a pruned one."""

    def __init__(self, stored: Stored, layout: Layout, axes: Array | None, n_jobs: int | None):
        n, d = stored.rows.shape
        require_memory(stored.rows.nbytes + n * layout.point_bytes, "The search index")
        self.stored, self.layout = stored, layout
        self.axes = None if axes is None else np.array(axes[: layout.axes], np.float32, order="C")
        threads = max(1, min(threads_for(_costs.build(layout, n), n_jobs), layout.builders(n)))
        order = None
        if self.axes is not None:
            order = _tree_order(stored, self.axes[: layout.box_axes], threads)
        margins = _margins.margins(layout, self.axes)
        self.sketches = Sketches(
            stored.points, *stored.frame, layout, margins, order, Arrays(layout, n)
        )
        lows, highs = np.empty((2, padded(n, LEAF) // LEAF, layout.box_axes), np.float32)

        def fill(span: slice) -> None:
            rows, leaf = self._prepared(stored.points, span, order), span.start // LEAF
            self.sketches.fill(span.start, *rows, lows[leaf:], highs[leaf:])

        run_tasks(fill, _blocks(n, d), threads)
        if layout.pruned:
            self.sketches.set_boxes(box_levels(lows, highs, FAN))

    def _prepared(self, points: Points, span: slice, order: Array | None) -> tuple[Array, Array]:
        centred = self.stored.centred(points, span, order)
        if self.axes is None:
            return centred, centred
        return centred, rotate(centred, self.axes, self.layout.coded)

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
        homes = np.empty(count, np.uint32)
        probes = Probes(self.sketches, homes)

        def fill(span: slice) -> None:
            probes.fill(span.start, *self._prepared(queries, span, None))

        def walk(numbers: Array) -> None:
            Walk(ranking, probes, len(numbers), alone, checkpoint).search(numbers)
            if tick:
                tick(len(numbers))

        alone = self.layout.pruned and self.layout.d <= _costs.LONE_COLUMNS
        if count == 1 and self.layout.pruned:
            fill(slice(0, 1))
            walk(_FIRST)
            return
        n, d = self.stored.rows.shape
        # How much a tree will prune is not known, so tasks are sized for little pruning.
        work = _costs.flat(n, self.layout.head, count) / count + _costs.selection(k, d)
        threads = threads_for(count * work, n_jobs)
        run_tasks(fill, _blocks(count, d), threads)
        if not self.layout.pruned and too_few(count, k, threads):

            def walk_run(own: Ranking, run: slice) -> None:
                walker = Walk(own, probes, count, False, checkpoint)
                walker.search(np.arange(count), run.start, run.stop)

            leaves = padded(n, LEAF) // LEAF
            search_shares(walk_run, leaves, count * work, ranking, queries, (count, k), threads)
            if tick:
                tick(count)
            return
        size = min(count // (threads * _TASKS_PER_THREAD), int(4 * WORK_PER_STEP // work))
        # Whole groups, unless that would leave threads idle or make a task last too long.
        most = min(-(-count // threads), max(4, int(16 * WORK_PER_STEP // work)))
        size = min(padded(max(size, 1), GROUP_SIZE), max(most, 1))
        order = np.argsort(homes, kind="stable")
        run_tasks(walk, [order[span] for span in spans(0, count, size)], threads)


_FIRST = np.zeros(1, np.intp)
