"""When segments are merged or rewritten, and what an eager engine builds on them."""

import contextlib
import math
from collections.abc import Iterable

import numpy as np

from .segment import Segment

# Kernels number a segment's points in 31 bits.
MOST_POINTS = 2**31 - 1
# Segments of one type are merged until each is this many times all the smaller ones together, so
# that they are few and a point moves log n times.
_GROWTH = 3
# Up to both of these a segment is *tiny*: it is copied to add a row, and read whole by a query, in
# less time than Python takes to handle one more segment.
_TINY_ROWS = 256
_TINY_BYTES = 2**17
# A segment is rewritten once this share of its rows have been removed. Until then they cost a
# search their share, and the rows that replaced them cost it about twice that.
_MOST_REMOVED = 1 / 12
# An eager engine builds what this many queries for each point would pay for. A segment lasts for a
# number of changes in proportion to its size, so a small one should not be planned at length.
_QUERIES_A_POINT = 8
# The bytes of points that one change of an eager engine may rewrite, which bounds its time.
MOST_REWRITTEN = 2**28
# A row counts as at least so many, as building on narrow rows takes longer than copying them.
_LEAST_ROW_BYTES = 512


def is_tiny(segment: Segment) -> bool:
    return len(segment.points) <= _TINY_ROWS and segment.points.nbytes <= _TINY_BYTES


def settle(segment: Segment) -> None:
    """Build all that will ever be built on a segment."""
    if is_tiny(segment):
        segment.planner.settled = True
    elif not segment.planner.settled:
        segment.planner.build(_QUERIES_A_POINT * len(segment.points))


def largest_first(segments: Iterable[Segment]) -> list[Segment]:
    return sorted((s for s in segments if s.count), key=lambda s: -s.count)


def tidied(segments: Iterable[Segment], trees: bool, limit: float = math.inf) -> list[Segment]:
    """The same live points, in few segments with few removed rows.

    At most `limit` bytes of each type are rewritten, and the rest is left for later calls.
    """
    return [segment for alike in _by_type(segments) for segment in _tidied(alike, trees, limit)]


def compacted(segments: Iterable[Segment], trees: bool) -> list[Segment]:
    """The same live points, with one segment for each type if they fit in one."""
    merged = []
    for alike in _by_type(segments):
        fits = sum(segment.count for segment in alike) <= MOST_POINTS
        merged += [Segment.joined(alike, trees)] if fits and len(alike) > 1 else alike
    return merged


def _by_type(segments: Iterable[Segment]) -> Iterable[list[Segment]]:
    by_type: dict[np.dtype[np.generic], list[Segment]] = {}
    for segment in largest_first(segments):
        by_type.setdefault(segment.points.values.dtype, []).append(segment)
    return by_type.values()


def _tidied(segments: list[Segment], trees: bool, limit: float) -> list[Segment]:
    """The largest segment that is due to be rewritten takes in all the smaller ones."""
    smaller = sum(segment.count for segment in segments)
    for at, segment in enumerate(segments):
        smaller -= segment.count
        outgrown = smaller > 0 and (segment.count <= _GROWTH * smaller or is_tiny(segment))
        wasteful = segment.count < (1 - _MOST_REMOVED) * len(segment.points)
        if not (outgrown or wasteful):
            continue
        size = sum(each.count * _row_bytes(each) for each in segments[at:])
        with contextlib.suppress(MemoryError):  # They work as they are, and smaller ones may fit.
            if size <= limit and segment.count + smaller <= MOST_POINTS:
                return [*segments[:at], Segment.joined(segments[at:], trees)]
            if wasteful:
                return [*segments[:at], *_drained(segment, trees, limit), *segments[at + 1 :]]
    return segments


def _drained(segment: Segment, trees: bool, limit: float) -> list[Segment]:
    """Move up to `limit` bytes of points to a new segment. The old one goes when it is empty."""
    most = max(1, int(min(segment.count, limit / _row_bytes(segment))))
    moved = segment.part(segment.live_rows()[:most], trees)
    return [segment.without(moved.live_ids()), moved]


def _row_bytes(segment: Segment) -> float:
    return max(_LEAST_ROW_BYTES, segment.points.nbytes / len(segment.points))
