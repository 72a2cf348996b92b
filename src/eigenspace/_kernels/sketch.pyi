from collections.abc import Sequence
from typing import Any

from eigenspace._base.types import Array
from eigenspace._kernels.ranking import Points

LEAF: int
FAN: int
STAGE: int
CODE_NORM: float
LEAST_STEP: float
WIDE_BYTES: int

def centre(
    points: Points, start: int, order: Array | None, origin: Array, unit: float, out: Array
) -> None: ...

class Sketches:
    def __init__(
        self,
        points: Points,
        origin: Array,
        unit: float,
        layout: Any,
        margins: Any,
        order: Array | None,
        arrays: Any,
    ) -> None: ...
    def fill(
        self, start: int, centred: Array, rotated: Array, lows: Array, highs: Array
    ) -> None: ...
    def set_boxes(self, levels: Sequence[Array]) -> None: ...

class Probes:
    def __init__(self, sketches: Sketches, homes: Array) -> None: ...
    def fill(self, start: int, centred: Array, rotated: Array) -> None: ...
