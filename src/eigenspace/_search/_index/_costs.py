"""Rough costs of building and searching, which decide what is worth building.

The unit is one float32 multiply-add in a tile: a sixteenth of a cycle with AVX2.
"""

import math

from ..._kernels.sketch import LEAF
from ._layout import Layout, padded

CYCLE = 16
# Up to this many columns a tree prunes so well that queries have no leaves to share.
LONE_COLUMNS = 12
# A candidate through one stage; and being listed in the first place.
STAGE_COST, CANDIDATE_COST = 40 * CYCLE, 15 * CYCLE
# Putting one result in order.
SORT_COST = 50 * CYCLE
# Python's part in building a flat filter, and in planning or building a tree.
_FLAT_SETUP, TREE_SETUP = 3e5 * CYCLE, 5e6 * CYCLE


def direct(n: int, d: int, count: int) -> float:
    """The exact distance of every pair."""
    return count * n * (0.45 * d + 25) * CYCLE


def head(columns: int) -> float:
    """One pair in the first tile."""
    return 0.7 * columns + 8


def flat(n: int, d: int, count: int) -> float:
    """Every pair through the first tile; a few queries wait on reading the codes."""
    return n * max(count * head(d), d * CYCLE / 5)


def coarse(d: int) -> float:
    """One candidate against its int8 row."""
    return (50 + padded(d) / 4) * CYCLE


def selection(k: int, d: int) -> float:
    """What any filter spends on one query's own results."""
    return (1500 + k * (d + 300)) * CYCLE


def build(layout: Layout, n: int) -> float:
    d = padded(layout.d)
    if not layout.pruned:
        return _FLAT_SETUP + n * (2 * d + 60) * CYCLE
    rotating = 1.2 * layout.d * (layout.axes + layout.box_axes)
    return TREE_SETUP + n * (rotating + (4 * d + 25 * math.log2(n / LEAF + 2) + 100) * CYCLE)


def principal_axes(rows: int, d: int) -> float:
    """PCA of a sample."""
    size = min(rows, d)
    return TREE_SETUP + rows * d * size / 2 + 12 * size**3 + 6000 * size**2
