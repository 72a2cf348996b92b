"""What the steps of a search cost, in cycles of one core.

The planner multiplies these by counts that it measures. Only the product tiles differ enough
between processors to change a choice, and their rates come from the instruction set's table.
"""

import math

from .._base.threads import threads_for
from .._kernels.search import cells, scan

# The multiply-adds that `threads_for` takes a cycle to hold.
_WORK_PER_CYCLE = 16
# Python's part in fitting a frame, in building codes, in planning or building a tree of them,
# and in building a k-d tree.
FRAME_SETUP, CODES_SETUP, TREE_SETUP, KD_SETUP = 2.5e5, 3e5, 3e6, 1e5
# And in a run of pilot queries.
PILOT_SETUP = 1e6
# The comparison that ends a pair's turn in the 8-bit tile.
PAIR = 0.5
# Encoding a query for a cell, and reading its marks: for a query's first coordinates, and for each.
ENTRY, ENTRY_COLUMN = 180, 1.2
# Listing a cell's marks for their tails; and queueing a candidate, with its mispredicted branches.
TAIL_ENTRY, CANDIDATE = 200, 120
# Preparing a query, finding its first limit, and sorting its results.
QUERY = 5000


def threads(cycles: float) -> int:
    return threads_for(cycles * _WORK_PER_CYCLE)


def product() -> float:
    """One multiply-add in the 8-bit tile."""
    return 1 / cells.products_per_cycle()


def exact(d: int) -> float:
    """An exact distance to the next row in memory."""
    return 30 + 0.45 * d


def rerank(d: int) -> float:
    """An exact distance to a row from anywhere."""
    return 110 + d


def tail(width: int) -> float:
    """A candidate against the code of its tail."""
    return 28 + 2 * width * product()


def whole_row(d: int) -> float:
    """A candidate against its int8 row."""
    return 70 + d / 5


def rounding_row(d: int) -> float:
    """Making that row."""
    return 3 * d


def centring(d: int) -> float:
    """Putting a row in the frame."""
    return 30 + 0.6 * d


def scanned_pair(d: int, in_bytes: bool) -> float:
    """A sum of differences. In float32 each takes two steps, and more loads than a product."""
    return 4 + d / (24 if in_bytes else min(8, scan.products_per_cycle() / 2))


def multiplied_pair(d: int) -> float:
    """A dot product in a float32 matrix product, and the bound that is made of it."""
    return 1.5 + d / scan.products_per_cycle()


def packing(d: int) -> float:
    """Laying a centred row out for a scan's tile, or rounding it to bytes."""
    return 15 + 0.7 * d


def column_spreads(d: int) -> float:
    """Finding which columns of a sample are wide."""
    return 1e5 + 800 * d


def selection(k: int, d: int) -> float:
    """What any filter spends on one query's own results."""
    return QUERY + 4 * k * rerank(d)


def projection(d: int, axes: int) -> float:
    return d * axes / 11


def principal_axes(rows: int, d: int) -> float:
    """PCA of a sample."""
    size = min(rows, d)
    return TREE_SETUP + rows * d * (2 + size / 22) + 0.75 * size**3 + 400 * size**2


def sparse_query(entries: int) -> float:
    """Among sparse rows of text with so many entries, most of whose lists are not read."""
    return 1250 + entries / 64


def kd_tree(n: int, d: int) -> float:
    return KD_SETUP + n * (6 + 1.5 * d) * math.log2(n + 1)


def kd_point(d: int, itemsize: int) -> float:
    """A point that a k-d tree measures, with its share of the boxes. float32 is filtered first."""
    return max(6, 0.4 * d) if itemsize <= 4 else 1.4 * d
