"""Queries with one value, such as -9999, that outweighs all their others.

Codes and products are too coarse for them, but that column alone rules out most points. A distance
is a sum of terms that are not negative, so even as rounded it is no less than any one of them.
"""

import copy
from collections.abc import Callable

import numpy as np

from ..._base.execution import unreported
from ..._base.threads import spans
from ..._base.types import Array
from ..._input.containers import widened
from ..._kernels.search.rows import PRODUCTS, SQUARES
from .. import costs
from ..jobs import Job, NearestJob
from ..query import Matches
from ..store import Points

# A value outweighs the others of its row if it is this many times their norm.
_OUTWEIGHS = 8
# Reading a column, and Python's part in using it, in cycles; and the share of a scan that they may
# take, with all the columns and signs that the queries have.
_POINT_CYCLES, _COLUMN_CYCLES, _SHARE = 60, 2e6, 0.1
# Points that are measured for a first limit, besides `k`.
_SPARE_POINTS = 64
# Values of queries that are held in float64 at a time.
_BLOCK_VALUES = 2**18
# Covers the rounding of a difference, its square and its root; and squares that underflow.
_ROUNDING, _FLOOR = 2.0**-50, 1e-150


def _most_columns(points: Points, queries: int) -> int:
    n, d = points.values.shape
    scan = n * (costs.exact(d) + queries * costs.multiplied_pair(d))
    return int(_SHARE * scan / (_COLUMN_CYCLES + n * _POINT_CYCLES))


def may_pay(points: Points, queries: int) -> bool:
    metric = points.metric
    return metric.term != PRODUCTS and not metric.normalised and _most_columns(points, queries) > 0


def _sides(queries: Array, origin: Array) -> Array | None:
    """For each query, twice the column that outweighs the others, plus 1 if it is above `origin`.

    None if any query has no such column.
    """
    gaps = widened(queries) - origin
    columns = np.abs(gaps).argmax(axis=1)
    largest = gaps[np.arange(len(gaps)), columns]
    with np.errstate(all="ignore"):
        gaps /= largest[:, None]
        others = np.einsum("ij,ij->i", gaps, gaps) - 1
    return 2 * columns + (largest > 0) if (others <= _OUTWEIGHS**-2).all() else None


def narrowed(job: Job, points: Points, origin: Array, search: Callable[[Job], Matches]) -> Job:
    """The job with only the points allowed that such columns leave, if all its queries have one."""
    queries = job.queries.values
    if job.queries is points or _sides(queries[:1], origin) is None:
        return job
    sides = np.empty(len(queries), np.intp)
    for span in spans(0, len(queries), 1 + _BLOCK_VALUES // len(origin)):
        if (found := _sides(queries[span], origin)) is None:
            return job
        sides[span] = found
    distinct = np.unique(sides)
    if len(distinct) > _most_columns(points, len(job)):
        return job
    is_near = np.zeros(len(points), bool)
    for side in distinct:
        own = job.subset(sides == side)
        column = widened(points.values[:, side // 2]).astype(np.float64)
        if isinstance(own, NearestJob):
            own.bounds = _first_limits(own, -column if side % 2 else column, search)
        is_near |= _within_reach(own, column, side // 2)
    return _among(job, is_near if job.allowed is None else is_near & job.allowed.astype(bool))


def _among(job: Job, allowed: Array) -> Job:
    other = copy.copy(job)
    other.allowed, other.listed = allowed, None
    return other


def _first_limits(job: NearestJob, column: Array, search: Callable[[Job], Matches]) -> Array:
    """From the allowed points that are least in this column."""
    rows = np.arange(len(column)) if job.allowed is None else np.flatnonzero(job.allowed)
    count = min(job.k + _SPARE_POINTS, len(rows))
    is_least = np.zeros(len(column), bool)
    is_least[rows[np.argpartition(column[rows], count - 1)[:count]]] = True
    with unreported():
        return np.minimum(job.bounds, search(_among(job, is_least)).table()[0][:, -1])


def _within_reach(job: Job, column: Array, number: int) -> Array:
    """A mask that has every point whose value there is within some query's bound."""
    values = widened(job.queries.values[:, number]).astype(np.float64)
    bounds = np.maximum(job.bounds, 0)
    reach = np.sqrt(bounds) if job.queries.metric.term == SQUARES else bounds
    with np.errstate(all="ignore"):
        reach = reach + _ROUNDING * (reach + np.abs(values)) + _FLOOR
        return np.asarray((column >= (values - reach).min()) & (column <= (values + reach).max()))
