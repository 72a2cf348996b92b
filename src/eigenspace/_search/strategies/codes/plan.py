"""Principal axes, and the layout of a tree that a sample of pairs shows to be quickest."""

from bisect import bisect_left
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import numpy as np

from ...._base.sampling import fixed_generator
from ...._base.threads import run_tasks, shares, spans
from ...._base.types import Array
from ...._kernels.pca import projection
from ...._kernels.search.cells import LARGEST_CELL, PREFIXES, RUN
from ...._kernels.search.rows import LINE_FLOATS, SQUARES
from ...._linalg.eigensystem import Eigensystem
from ...._linalg.orthogonal import cholesky_qr
from ...._matrix.operand import FLOAT64, Operand
from ...._matrix.product import combine, multiply
from ...._matrix.scatter import scatter
from ... import costs
from ...frame import Frame
from ...store import Points
from .layout import SPARE_BYTES, Layout, padded
from .margins import usual_error

_WIDTHS = 16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 192, 224, 256, 320, 384, 448, 512
# Rows that axes are found from, for the tree and for a first look. A flat spectrum shows only in
# several rows a column, but wider rows than any head are first looked at in a few.
_FEWEST_ROWS, _MOST_ROWS, _ROWS_PER_COLUMN, _ROUGH_PER_COLUMN = 384, 8192, 24, 6
# Beyond this many columns a sample's eigenproblem is the size of the sample, so that stays small.
_WIDE = 1536
# An axis with less than this share of the first one's variance is lost in a Gram matrix's rounding.
_LEAST_VARIANCE = 1e-13
# Bytes that planning holds for each value of its sample.
_SAMPLE_BYTES = 16
# Points that bounds are tried on.
_TRIED = 2048
# Those that one task tries, in the second-level cache; and the cycles for a pair at each width.
_TRIED_AT_ONCE, _PASSING_CYCLES = 256, 8
# The width of a box along an axis that is never split, in standard deviations.
_UNSPLIT_WIDTH = 5
# While a search runs its limit is looser than at the end, and this many times more pairs pass.
_LOOSENESS = 1.5
# Blocks get boxes if fewer than this share of them would be in reach. Queries that share a tile
# also meet each other's blocks, which is as if a box held this many points.
_FEW_VISITED, _BOXED_POINTS = 0.6, 128
# In that case, a query enters cells that hold this many times the points that it meets.
_ENTERED = 2
# Where boxes spare few, a query's homes hold this share of the points, in at most so many cells.
_HOME_SHARE, _MOST_MODULES = 1 / 32, 8
# Up to this many columns, a candidate's exact distance is as quick as its int8 row.
_NARROW = 64
# Of plans within this factor of the quickest, the longest head best serves other queries.
_AS_QUICK = 1.01


class Pilot(NamedTuple):
    """Some queries, and the sum that each one's search had to cover."""

    queries: Points
    worst: Array


class Plan(NamedTuple):
    layout: Layout
    axes: Array
    cost: float  # of one query, in cycles


class _Option(NamedTuple):
    """A length of head, with or without tails."""

    sifting: float  # the cycles of a query in the cells
    depth: int
    is_partial: bool  # whether it leaves out so much of a row that an int8 row may pay
    prefixes: slice  # of the widths
    has_tail: bool
    cycles: Array  # of a point, for each of those widths and each query
    candidate: Array  # the cycles of a point that passes each


def sample_size(n: int, d: int, rough: bool) -> int:
    rows = min(_ROWS_PER_COLUMN * d + _FEWEST_ROWS, _MOST_ROWS if d <= _WIDE else 1024)
    if rough:
        rows = max(_FEWEST_ROWS, _ROUGH_PER_COLUMN * d * (d <= _WIDTHS[-1]))
    return min(n, rows, max(32, int((2 * n * d + SPARE_BYTES) // (_SAMPLE_BYTES * d))))


def cost(n: int, d: int, rough: bool) -> float:
    """Of making a plan, in cycles."""
    rows = sample_size(n, d, rough)
    return costs.principal_axes(rows, d) + min(_TRIED, 2 * rows, n) * 200 * min(d, _WIDTHS[-1])


def _by_rows(task: Callable[[slice], None], rows: int, cycles: float) -> None:
    """Share out rows that cost so many cycles each."""
    threads = costs.threads(rows * cycles)
    run_tasks(task, shares(rows, threads), threads)


def _sample(
    points: Points, numbers: Array, frame: Frame, count: int, stream: int
) -> tuple[Array, Array]:
    """Rows in the frame, and their offsets."""
    chosen = np.sort(fixed_generator(stream).choice(numbers, count, replace=False))
    rows = np.empty((count, padded(points.values.shape[1], LINE_FLOATS)), np.float32)
    offsets = np.empty(count, np.float32)
    kernel = frame.kernel(points.metric.term)

    def place(share: slice) -> None:
        kernel.points(points.rows, chosen[share], rows[share], offsets[share])

    _by_rows(place, count, costs.centring(rows.shape[1]))
    return rows, offsets


def _shorten_far_rows(sample: Array) -> None:
    """Scale the rows to a length of 1 at most, or far-off ones would take the leading axes."""
    lengths = np.empty(len(sample), sample.dtype)

    def measure(share: slice) -> None:
        np.einsum("ij,ij->i", sample[share], sample[share], out=lengths[share])

    def scale(share: slice) -> None:
        sample[share] /= lengths[share, None]

    _by_rows(measure, *sample.shape)
    np.sqrt(lengths, out=lengths)
    np.maximum(lengths, 4 * np.median(lengths) or lengths.max() or 1, out=lengths)
    _by_rows(scale, *sample.shape)


def _rotated(rows: Array, axes: Array, width: int) -> Array:
    """Padded rows on the axes, padded in turn to `width`."""
    out = np.zeros((len(rows), width), np.float32)
    multiply(Operand(rows[:, : axes.shape[1]]), axes, out[:, : len(axes)])
    return out


def principal_axes(points: Points, numbers: Array, frame: Frame, rows: int, count: int) -> Array:
    """Any orthonormal axes give right results; these put the most variance first.

    If the sample has too few directions, the last axes are zero.
    """
    d = points.values.shape[1]
    sample = _sample(points, numbers, frame, rows, 0)[0][:, :d]
    _shorten_far_rows(sample)
    if rows >= d:
        found = Eigensystem(scatter(Operand(sample), sample.dtype)).leading(count)[1]
    else:
        values, left = Eigensystem(scatter(Operand(sample.T), FLOAT64)).leading(count)
        real = values > _LEAST_VARIANCE * values.max(initial=0)
        found = cholesky_qr(combine(left[real] / np.sqrt(values[real, None]), Operand(sample)))
    return np.pad(found.astype(np.float32, order="C"), ((0, count - len(found)), (0, 0)))


def _share_visited(points: Array, queries: Array, limits: Array, cells: int) -> float:
    """The share of cells in reach, taking each point as the centre of a typical box."""
    low, high = np.percentile(points, [16, 84], axis=0)
    widths = _UNSPLIT_WIDTH * (high - low) / 2
    for _ in range(cells.bit_length() - 1):
        widths[widths.argmax()] /= 2
    gaps = np.maximum(np.abs(points[:, None] - queries) - widths / 2, 0)
    return float(np.mean(np.square(gaps).sum(axis=2) <= limits))


def _passing(
    points: Array, offsets: Array, queries: Array, limits: Array, widths: list[int]
) -> Array:
    """For each width and each query, the share of the points that pass."""
    starts = [0, *widths[:-1]]
    # A pair passes if `kept * (‖x‖² + ‖q‖² - 2 x·q) + offset <= limit`, over that many columns.
    kept = 1 - 2 * np.array([usual_error(width) for width in widths])

    def halved_squares(rows: Array) -> Array:
        parts = np.add.reduceat(np.square(rows), starts, axis=1)
        return np.asarray(parts.cumsum(axis=1, dtype=float).T / 2)

    allowances = limits / (2 * kept[:, None]) - halved_squares(queries)
    counts = []

    def count(share: slice) -> None:
        own = points[share]
        needs = halved_squares(own) + offsets[share] / (2 * kept[:, None])
        products = np.empty((len(widths), len(queries), len(own)))
        for at, columns in enumerate(map(slice, starts, widths)):
            projection.project(
                Operand(own[:, columns]), queries[:, columns], products[at].T, None, None
            )
            if at:
                products[at] += products[at - 1]
        excess = np.subtract(needs[:, None], products, out=products)
        counts.append(np.count_nonzero(excess <= allowances[:, :, None], axis=2))

    threads = costs.threads(len(points) * len(queries) * _PASSING_CYCLES * len(widths))
    run_tasks(count, spans(0, len(points), _TRIED_AT_ONCE), threads)
    return np.asarray(np.minimum(_LOOSENESS * sum(counts) / len(points), 1))


def plan(points: Points, numbers: Array, frame: Frame, pilot: Pilot, *, rough: bool) -> Plan:
    """The quickest tree of the numbered points, for queries like the pilot's."""
    n, d = len(numbers), points.values.shape[1]
    rows = sample_size(n, d, rough)
    most = min(_WIDTHS[-1], max(_WIDTHS[0], rows // 2)) if rows < 2 * d else _WIDTHS[-1]
    widths = [width for width in _WIDTHS if width < d and width <= most]
    widths += [padded(d, 4)] if d <= most else []
    axes = principal_axes(points, numbers, frame, rows, min(d, widths[-1]))

    sample, offsets = _sample(points, numbers, frame, min(_TRIED, 2 * rows, n), 1)
    kernel = frame.kernel(points.metric.term)
    count = len(pilot.worst)
    queries = np.empty((count, sample.shape[1]), np.float32)
    reaches = np.empty((count, 2))
    kernel.queries(pilot.queries.rows, np.arange(count, dtype=np.uint32), queries, reaches)
    limits = np.array(kernel.limits(reaches, pilot.worst))
    sample = _rotated(sample, axes, widths[-1])
    queries = _rotated(queries, axes, widths[-1])
    passing = _passing(sample, offsets, queries, limits, widths)
    visited = 1.0
    if points.metric.term == SQUARES:
        visited = _share_visited(sample[:512, :16], queries[:, :16], limits, n // _BOXED_POINTS)
    cell = LARGEST_CELL
    boxed = visited < _FEW_VISITED
    homes = 1 if boxed else int(np.clip(_HOME_SHARE * n / cell, 2, _MOST_MODULES))
    # For each point: the cells entered, and what each prefix costs there and in the tile.
    entries = min(1, _ENTERED * visited) / cell
    rates = passing.mean(axis=1)
    heads = visited * (np.array(widths) * costs.product() + costs.PAIR)
    heads += entries * (np.array(widths) * costs.ENTRY_COLUMN + costs.ENTRY)

    options: list[_Option] = []
    for last, depth in enumerate(widths):
        wide = d > max(depth, _NARROW)
        beyond = costs.whole_row(d) if wide else costs.rerank(d) + costs.CANDIDATE
        ways = [(slice(last + 1), np.full(last + 1, beyond), 0.0)]
        shorter = [i for i in range(last) if depth - widths[i] <= RUN]
        if shorter:
            tails = np.array([costs.tail(depth - widths[i]) for i in shorter])
            later = beyond * rates[last] + entries * costs.TAIL_ENTRY
            ways.append((slice(shorter[0], last), tails, later))
        for own, candidate, later in ways:
            cycles = heads[own, None] + passing[own] * candidate[:, None]
            sifting = n * (np.add.reduce(np.minimum.reduce(cycles)) / count + later)
            options.append(_Option(sifting, depth, wide, own, own.stop == last, cycles, candidate))

    def laid_out(option: _Option) -> Plan:
        own = option.prefixes
        prefixes = _prefixes(
            widths[own], option.cycles, rates[own] + 1 / n, option.candidate, option.has_tail
        )
        tail = option.depth - prefixes[0][0] if option.has_tail else 0
        whole_rows = option.is_partial and points.values.dtype != np.uint8
        layout = Layout(d, *prefixes, tail, cell, homes, whole_rows, boxed)
        cost = option.sifting + costs.projection(d, layout.axes) + costs.selection(10, d)
        cost += homes * cell * layout.widths[-1] * costs.product()
        return Plan(layout, axes[: layout.axes], float(cost))

    return _quickest(options, laid_out, 3 * d + SPARE_BYTES / 2 / n)


def _quickest(options: list[_Option], laid_out: Callable[[_Option], Plan], room: float) -> Plan:
    """Of the first option and those with `room` for a point's bytes. Laying one out takes time."""
    plans = {0: laid_out(options[0])}
    least = plans[0].cost
    for number in sorted(range(1, len(options)), key=lambda number: options[number].sifting):
        if options[number].sifting > _AS_QUICK * least:
            break
        if (plan := laid_out(options[number])).layout.point_bytes <= room:
            plans[number] = plan
            least = min(least, plan.cost)
    return plans[max(number for number, plan in plans.items() if plan.cost <= _AS_QUICK * least)]


def _prefixes(
    widths: list[int], cycles: Array, passing: Array, candidate: Array, trim: bool
) -> tuple[tuple[int, ...], int, tuple[float, ...], tuple[float, ...]]:
    """The fields of a layout from `widths` to `shorten`, given what each width costs each query.

    The longest width is kept unless `trim`.
    """
    best = cycles.argmin(axis=0)
    stop = min(len(widths), int(best.max()) + 2) if trim else len(widths)
    chosen = list(range(max(0, int(best.min()) - (not trim)), stop))
    if not trim:  # one that is nearly the whole head saves less than its looser bound costs
        chosen = [i for i in chosen if not 0 < widths[-1] - widths[i] < LINE_FLOATS]
    while len(chosen) > PREFIXES:  # drop the one whose neighbours are closest
        gaps = [widths[b] / widths[a] for a, b in zip(chosen, chosen[2:], strict=False)]
        del chosen[1 + int(np.argmin(gaps))]
    # A step to the next prefix costs its extra products, and divides the candidates by `fall`.
    extra = np.diff([widths[i] for i in chosen]) * costs.product() / candidate[chosen[:-1]]
    fall = np.maximum(passing[chosen[:-1]] / passing[chosen[1:]], 1.25)
    lengthen = (*(extra / (1 - 1 / fall)).tolist(), 1.0)
    shorten = (0.0, *(0.8 * extra / (fall - 1)).tolist())
    first = bisect_left(chosen, median(best.tolist()))
    return tuple(widths[i] for i in chosen), first, lengthen, shorten
