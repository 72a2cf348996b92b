"""The shape of a filter, and the arrays that hold it."""

import math
from typing import NamedTuple

import numpy as np

from ..._base.memory import aligned_zeros
from ..._base.types import Array
from ..._kernels.sketch import LEAF, STAGE, WIDE_BYTES

# Axes that the tree splits and boxes. Later ones are too narrow ever to be split.
_BOX_AXES = 16
# What an index may take beyond its points and a float32 copy of them.
_SPARE_BYTES = 32e6


def padded(count: int, unit: int = STAGE) -> int:
    return -(-count // unit) * unit


class Layout(NamedTuple):
    """How much of a row of `d` columns each filter sees."""

    d: int
    head: int  # even
    stages: int
    pruned: bool  # rotated and in a tree; otherwise the head is the row as it is

    @classmethod
    def flat(cls, d: int) -> "Layout":
        return cls(d, padded(d, 2), 0, False)

    @property
    def axes(self) -> int:
        """The coordinates in a sketch."""
        return min(self.d, self.head + self.stages * STAGE)

    @property
    def coded(self) -> int:
        """The same, padded as the kernels need."""
        return padded(self.head + self.stages * STAGE)

    @property
    def coarse(self) -> bool:
        """Whether a copy of each row in int8 follows, as the sketch does not hold all of it."""
        return self.axes < self.d

    @property
    def box_axes(self) -> int:
        return min(self.axes, _BOX_AXES) if self.pruned else 0

    @property
    def point_bytes(self) -> int:
        wide = padded(self.d) + WIDE_BYTES if self.coarse else 0
        return 2 * self.head + self.stages * (2 * STAGE + 8) + wide + 12

    def room(self, n: int) -> float:
        """Bytes of an index's allowance that the sketches of `n` points leave for work space."""
        return 4 * n * self.d + _SPARE_BYTES - padded(n, LEAF) * self.point_bytes

    def builders(self, n: int) -> int:
        """How many threads that room can give a leaf of rows in float32."""
        return int(self.room(n) // (4 * min(n, LEAF) * padded(self.d)))


class Arrays:
    """Room for the sketches of `n` points; _kernels/sketch.pxd gives each array's order."""

    def __init__(self, layout: Layout, n: int) -> None:
        slots, stages = padded(n, LEAF), layout.stages
        self.heads = aligned_zeros(slots * layout.head, np.int16)
        self.steps, self.norms = aligned_zeros(slots, np.float32), aligned_zeros(slots, np.float32)
        self.codes = aligned_zeros(stages * slots * STAGE, np.int16) if stages else None
        self.tails = aligned_zeros((stages + 1) * slots, np.float32) if stages else None
        self.coarse = aligned_zeros(slots * padded(layout.d), np.int8) if layout.coarse else None
        self.wides = aligned_zeros(slots * WIDE_BYTES, np.uint8) if layout.coarse else None


def box_levels(lows: Array, highs: Array, fan: int) -> list[Array]:
    """From the leaves' boxes, those of each node's children, level by level up to the root."""
    nodes, axes = math.ceil(len(lows) / fan), lows.shape[1]
    missing = (0, nodes * fan - len(lows)), (0, 0)
    low, high = (np.pad(side, missing, "edge").reshape(nodes, fan, axes) for side in (lows, highs))
    level = aligned_zeros(2 * low.size, np.float32).reshape(nodes, axes, 2, fan)
    level[:, :, 0], level[:, :, 1] = low.transpose(0, 2, 1), high.transpose(0, 2, 1)
    return [level] + (box_levels(low.min(axis=1), high.max(axis=1), fan) if nodes > 1 else [])
