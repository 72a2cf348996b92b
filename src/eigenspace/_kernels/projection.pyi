from eigenspace._base.types import Array

LONGEST_SUM: int

def project(
    operand: tuple[Array | None, ...],
    w: Array,
    out: Array,
    scale: Array | None,
    offset: Array | None,
) -> bool: ...
def add_round_trip(
    operand: tuple[Array | None, ...], w: Array, left: Array, offset: Array, out: Array, sums: Array
) -> None: ...
def orient(rows: Array, tie: float) -> None: ...
