from typing import Any

from eigenspace._base.types import Array

PADDING: int
SAMPLE_SIZE: int
BLOCK_ROWS: int
NARROW_SLACK: int

def byte_group() -> int: ...
def takes_digits(columns: int) -> bool: ...
def add_products(
    left: tuple[Any, ...],
    right: tuple[Any, ...] | None,
    size: int,
    out: Array,
    sums: Array | None,
    squares: Array | None = None,
    limits: tuple[Array, Array] | None = None,
) -> int: ...
def add_whole_products(
    left: tuple[Any, ...],
    right: tuple[Any, ...] | None,
    largest: int,
    out: Array,
    sums: Array | None,
) -> None: ...
def narrow(values: Array, scale: float, offsets: Array, out: Array) -> int: ...
def add_sums(operand: tuple[Any, ...], sums: Array, squares: Array) -> None: ...
def sample_medians(values: Array, out: Array) -> None: ...
