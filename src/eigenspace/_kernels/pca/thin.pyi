from typing import Any

from eigenspace._base.types import Array

MOST_ROWS: int
SUMMED_ROWS: int

class Sweep:
    def __init__(
        self,
        few: Array,
        parts: int,
        coefficients: Array | None,
        added: Array | None,
        against: Array | None,
    ) -> None: ...
    def run(self, part: int) -> None: ...
    def products(self, out: Array) -> None: ...

def add_round_trip(
    operand: tuple[Any, ...],
    start: int,
    stop: int,
    w: Array,
    left: Array,
    offset: Array,
    out: Array,
    sums: Array,
    squares: Array | None = None,
) -> None: ...
