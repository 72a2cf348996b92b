"""Ordering points into cells, and encoding them."""

import math

import numpy as np

from ...._base.memory import aligned_zeros
from ...._base.threads import run_tasks, spans
from ...._base.types import Array
from ...._kernels.pca import projection
from ...._kernels.search.cells import BLOCK, FAN, Cells
from ...._kernels.search.rows import Frame
from ...._kernels.search.split import split
from ...._matrix.operand import Operand
from ... import costs
from ...store import Points
from .layout import SPARE_BYTES, Layout, padded
from .margins import code_margins

# Values in a block of rows on its way to being encoded: it stays in the second-level cache.
_BLOCK_VALUES = 2**16
# Blocks that one task places on the leading axes, in about a millisecond.
_BLOCKS_A_TASK = 12
# And that one task encodes as they are.
_FLAT_BLOCKS = 4
# A range of points this small is ordered to the end in one call, in under a millisecond.
_SPLIT_AT_ONCE = 2**12


def cost(layout: Layout, n: int) -> float:
    """Of a build, in cycles."""
    d = layout.d
    point = costs.centring(d) + 200 + 2.5 * layout.head + costs.rounding_row(d) * layout.whole_rows
    if not layout.rotated:
        return costs.CODES_SETUP + costs.FRAME_SETUP + n * point
    point += costs.centring(d) + costs.projection(d, layout.axes + layout.box_axes)
    return costs.TREE_SETUP + n * (point + 10 * layout.head + 100 * math.log2(n / layout.cell + 2))


def rows_at_once(d: int, unit: int = 1) -> int:
    return padded(max(1, _BLOCK_VALUES // d), unit)


def rotate(centred: Array, axes: Array, width: int) -> Array:
    """Padded rows on the given axes, padded in turn to `width`."""
    out = np.empty((len(centred), width), np.float32)
    out[:, len(axes) :] = 0
    rows = centred[:, : axes.shape[1]], None, None, None, None
    projection.project(rows, axes, out[:, : len(axes)], None, None)
    return out


def _tree_order(
    points: Points, numbers: Array, frame: Frame, layout: Layout, axes: Array, threads: int
) -> Array:
    """The numbers, ordered into cells by the points' places on the leading axes."""
    places = np.empty((len(numbers), layout.box_axes), np.float32)
    rows = points.rows
    leading = axes[: layout.box_axes]
    size = rows_at_once(layout.d, 48)

    def place(share: slice) -> None:
        centred = np.empty((size, layout.padded), np.float32)
        operand = Operand(centred[:, : layout.d])
        for start in range(share.start, share.stop, size):
            stop = min(start + size, share.stop)
            if stop - start < size:
                operand = Operand(centred[: stop - start, : layout.d])
            frame.points(rows, numbers[start:stop], centred)
            projection.project(operand, leading, places[start:stop], None, None)

    run_tasks(place, spans(0, len(numbers), _BLOCKS_A_TASK * size), threads)
    order = np.arange(len(numbers), dtype=np.uint32)
    parts = [order]

    def divide(part: Array) -> None:
        finished = len(part) <= _SPLIT_AT_ONCE
        left = split(places, part, BLOCK if layout.block_boxes else layout.cell, finished)
        if not finished:
            parts.extend([part[:left], part[left:]])

    while parts:
        level = parts.copy()
        parts.clear()
        run_tasks(divide, level, threads)
    return np.asarray(numbers[order])


def encode(
    points: Points, numbers: Array, frame: Frame, layout: Layout, axes: Array | None
) -> dict[str, Array]:
    """The arrays of `layout.shapes`, for the points with these numbers."""
    n = len(numbers)
    size = rows_at_once(layout.d, layout.cell if layout.rotated else BLOCK)
    room = n * (4 * layout.d - layout.point_bytes) + SPARE_BYTES
    threads = min(costs.threads(cost(layout, n)), max(1, int(room // (4 * size * layout.padded))))
    order = numbers if axes is None else _tree_order(points, numbers, frame, layout, axes, threads)
    arrays = {
        name: aligned_zeros(math.prod(shape), dtype).reshape(shape)
        for name, (shape, dtype) in layout.shapes(n).items()
    }
    arrays["order"] = order
    if axes is not None:
        arrays["axes"][:] = axes
    cells = Cells(layout, n, arrays, code_margins(layout))

    def fill(span: slice) -> None:
        if axes is None:
            cells.fill_flat(frame, points.rows, span.start, span.stop)
            return
        centred = np.empty((span.stop - span.start, layout.padded), np.float32)
        offsets = np.empty(len(centred), np.float32)
        frame.points(points.rows, order[span], centred, offsets)
        heads = rotate(centred, axes, layout.head)
        cells.fill(span.start, centred, heads, offsets, arrays["boxes"])

    run_tasks(fill, spans(0, n, _FLAT_BLOCKS * size if axes is None else size), threads)
    return arrays


def tree_levels(boxes: Array, centres: Array) -> tuple[list[Array], list[Array]]:
    """From the cells' boxes and centres, those of each node's children, level by level."""
    nodes = math.ceil(len(boxes) / FAN)
    children = np.minimum(np.arange(nodes * FAN), len(boxes) - 1).reshape(nodes, FAN)
    boxes = boxes[children]
    centres = centres[children]
    levels = [np.ascontiguousarray(boxes.transpose(0, 3, 2, 1))]
    middles = [np.ascontiguousarray(centres.transpose(0, 2, 1))]
    if nodes > 1:
        around = np.stack([boxes[:, :, 0].min(axis=1), boxes[:, :, 1].max(axis=1)], axis=1)
        higher = tree_levels(around, centres.mean(axis=1))
        return levels + higher[0], middles + higher[1]
    return levels, middles
