from typing import Any

from eigenspace._base.types import Array

LONGEST_SUM: int

def project(
    operand: tuple[Any, ...],
    w: Array,
    out: Array,
    scale: Array | None,
    offset: Array | None,
    same_bits: bool = False,
) -> bool: ...
