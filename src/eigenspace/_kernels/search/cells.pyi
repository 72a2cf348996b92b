from typing import Any

from eigenspace._base.types import Array
from eigenspace._kernels.search.rows import Frame, Rows

BIAS: int
BLOCK: int
FAN: int
RUN: int
STRIP: int
LARGEST_CELL: int
PREFIXES: int
HOMES: int

def queries_per_tile() -> int: ...
def products_per_cycle() -> int: ...

class Cells:
    def __init__(self, layout: Any, count: int, arrays: dict[str, Array], margins: Any) -> None: ...
    def set_tree(self, boxes: list[Array], middles: list[Array]) -> None: ...
    def fill_flat(self, frame: Frame, points: Rows, start: int, stop: int) -> None: ...
    def fill(
        self, start: int, centred: Array, rotated: Array, offsets: Array, bounds: Array
    ) -> None: ...

class Probes:
    def __init__(self, cells: Cells, numbers: Array, homes: Array) -> None: ...
    def fill(
        self, frame: Frame, queries: Rows, start: int, stop: int, find_homes: bool
    ) -> None: ...
    def take(self, source: Probes, positions: Array) -> None: ...
