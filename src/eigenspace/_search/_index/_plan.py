"""Choosing the layout of a tree from a sample of the points, and estimating what it would gain."""

from typing import NamedTuple

import numpy as np

from ..._base.execution import Execution
from ..._base.types import Array
from ..._kernels.ranking import Points
from ..._kernels.sketch import LEAF, STAGE
from ..._linalg.solvers import Request, finish, solve
from ..._matrix.dense import DenseMatrix
from ..._matrix.operand import Operand
from ..._matrix.product import times
from . import _costs
from ._filter import rotate
from ._layout import Layout, padded
from ._rows import Stored

# Rows that axes are found from: for a first look, and for the tree itself.
GLANCE, SAMPLE = 256, 3072
# Queries whose results show how far searches reach, and points that bounds are tried on.
PILOTS, _TRIED = 16, 1024
_HEADS = 16, 32, 48, 64, 96, 128
# Coordinates in a sketch, and columns of a row with an int8 copy, whose sums must fit in int32.
_MOST_AXES, _MOST_COLUMNS = 256, 65536
# Axes that are found however little memory there is: more than the shortest head.
_LEAST_AXES = 24
# Up to this many columns, a sample's eigenproblem is the size of a row and its memory is slight.
_NARROW = 1024
# Bytes that planning holds for each value of its sample, and for each value of its axes.
_SAMPLE_BYTES, _AXIS_BYTES = 16, 48
# The width of a box along an axis that is never split, in standard deviations.
_UNSPLIT_WIDTH = 4
# While a search runs its reach is looser than at the end, and this many times more pairs pass.
_LOOSENESS = 1.3
# Pairs that pass besides, while a search has hardly any reach yet.
_FIRST_PAIRS = 150


class Pilot(NamedTuple):
    """Some queries, and the squared distance that each one's search had to cover."""

    queries: Points
    reaches: Array


class Plan(NamedTuple):
    layout: Layout
    axes: Array
    cost: float  # of one query


def _affordable(n: int, d: int, size: int) -> int:
    """How many rows, at `size` bytes a value, fit beside a flat filter; narrow rows always do."""
    return SAMPLE if d <= _NARROW else max(_LEAST_AXES, int(Layout.flat(d).room(n) // (size * d)))


def sample_size(stored: Stored, most: int) -> int:
    """Wide rows take fewer, as their eigenproblem is the size of the sample."""
    n, d = stored.rows.shape
    return min(n, most if d <= _NARROW else min(most, _NARROW), _affordable(n, d, _SAMPLE_BYTES))


def can_prune(d: int) -> bool:
    return d <= _MOST_COLUMNS


def _sample(stored: Stored, count: int, seed: int) -> Array:
    n = len(stored.rows)
    rows = np.sort(np.random.default_rng(seed).choice(n, min(count, n), replace=False))
    return stored.centred(stored.points, slice(0, len(rows)), rows.astype(np.uint32))


def _principal_axes(stored: Stored, rows: int, n_jobs: int | None) -> Array:
    """Any orthonormal axes give right results; these put the most variance first."""
    n, d = stored.rows.shape
    sample = _sample(stored, rows, 0)[:, :d]
    # Far-off rows would take the leading axes for themselves.
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample, dtype=float))
    longest = 4 * np.median(lengths) or lengths.max() or 1
    count = min(d, _MOST_AXES if rows > GLANCE else _MOST_AXES // 2, _affordable(n, d, _AXIS_BYTES))
    scaled = np.zeros((max(count + 1, len(sample)), d))
    np.divide(sample, np.maximum(lengths, longest)[:, None], out=scaled[: len(sample)])
    del sample
    with Execution(n_jobs):
        components = finish.components(solve(DenseMatrix(scaled), Request(count)), count)
    return np.array(components, np.float32)


def _layouts(d: int, axes: int, spare_bytes: float) -> list[Layout]:
    layouts = [Layout(d, padded(d, 2), 0, True)] if d <= axes else []
    for head in _HEADS:
        for stages in range(-(-(axes - head) // STAGE) + 1 if head < axes else 0):
            layout = Layout(d, head, stages, True)
            if layout.axes <= axes and layout.point_bytes <= 4 * d + spare_bytes:
                layouts.append(layout)
    return layouts


def _share_visited(points: Array, queries: Array, reaches: Array, n: int) -> float:
    """The share of leaves in reach, taking each point as the centre of a typical box."""
    widths = _UNSPLIT_WIDTH * points.std(axis=0)
    for _ in range((n // LEAF).bit_length() - 1):
        widths[widths.argmax()] /= 2
    gaps = np.maximum(np.abs(points[:, None] - queries) - widths / 2, 0)
    return float(np.mean(~(np.square(gaps).sum(axis=2) > reaches)))


def plan(stored: Stored, pilot: Pilot, rows: int, n_jobs: int | None) -> Plan:
    """The cheapest tree for queries like the pilot's, with axes from that many rows."""
    n, d = stored.rows.shape
    axes = _principal_axes(stored, rows, n_jobs)
    points = rotate(_sample(stored, sample_size(stored, _TRIED), 1), axes, len(axes)).astype(float)
    queries = stored.centred(pilot.queries, slice(0, len(pilot.reaches)))
    queries = rotate(queries, axes, len(axes)).astype(float)
    layouts = _layouts(d, len(axes), 32e6 / n)
    widths = {
        min(layout.head + stage * STAGE, d)
        for layout in layouts
        for stage in range(layout.stages + 1)
    }
    passing, distances, start = {}, np.zeros((len(points), len(queries))), 0
    with np.errstate(all="ignore"):  # a far-off query only spoils the estimate
        reaches = pilot.reaches * stored.frame[1] ** 2
        for width in sorted(widths):
            a, b = points[:, start:width], queries[:, start:width]
            distances += np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b)
            distances -= 2 * times(Operand(a), b)
            share = _LOOSENESS * np.mean(~(distances > reaches)) + _FIRST_PAIRS / n
            passing[width], start = min(1, share), width
        boxed = slice(layouts[0].box_axes)
        visited = _share_visited(points[:, boxed], queries[:, boxed], reaches, n)

    def cost(layout: Layout) -> float:
        shares = [passing[min(layout.head + i * STAGE, d)] for i in range(layout.stages + 1)]
        pair = visited * _costs.head(layout.head) + _costs.STAGE_COST * sum(shares[:-1])
        pair += shares[0] * _costs.CANDIDATE_COST
        if layout.coarse:
            pair += shares[-1] * _costs.coarse(d)
        return float(n * pair + 2 * d * layout.axes)

    best = min(layouts, key=cost)
    return Plan(best, axes, cost(best))
